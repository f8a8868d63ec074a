"""Runs a program as an ordinary user, from tests that run as root."""

import os
import sys
from pathlib import Path

from potluck.images.build import build
from potluck.images.recipe import Recipe
from potluck.images.store import PREFIX
from support.environment import ROOT, need
from support.images import SHARED_STORE


def as_user(uid, *needed):
    """The start of a command line.

    Python or the checkout may lie in a folder that only root can enter. The program then gets a
    mount namespace in which that folder holds just what it needs.
    """
    need(os.geteuid() == 0, "root, to become another user")
    given = [Path(path) for path in (ROOT, sys.prefix, sys.base_prefix, *needed)]
    paths = sorted({*given, *map(Path.resolve, given)})
    closed = {
        path: [folder for folder in path.parents if not folder.stat().st_mode & 0o001]
        for path in paths
    }
    tool = build(Recipe.named("bubblewrap"), SHARED_STORE).rootfs
    command = [f"{tool}{PREFIX}/bin/bwrap", "--die-with-parent", "--dev-bind", "/", "/"]
    for folder in {folders[-1] for folders in closed.values() if folders}:
        command += ["--tmpfs", folder]
    for path in filter(closed.get, paths):
        command += ["--dir", path.parent, "--bind", path, path]
    return [*map(str, command), "setpriv", f"--reuid={uid}", f"--regid={uid}", "--clear-groups"]

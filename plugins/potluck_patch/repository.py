"""Reads the operator's files. All that it takes, hidden tests aside, goes to strangers."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

lazy from dulwich.ignore import IgnoreFilterManager

from potluck.errors import InputError
from potluck.text import read_bytes, read_text
from potluck.workunit import WorkContract
from potluck_patch import scope
from potluck_patch.terms import unit_id

MAX_WORKSPACE_BYTES = 4 * 2**20
HIDDEN_TESTS = ".hidden-tests"
"""A dot folder, which no unit can name as an input."""

_DOCUMENT = re.compile(rb'"failure_semantics"|"(idkmeshW|w)orkUnitDigest"')


def is_document(file: Path) -> bool:
    """Whether it looks like a contract or an envelope, even a broken one."""
    with suppress(InputError):
        return file.suffix.lower() == ".json" and bool(_DOCUMENT.search(read_bytes(file)))
    return False


def root_for(added: Path) -> Path:
    if not (chosen := os.environ.get("POTLUCK_PATCH_ROOT", "").strip()):
        return added if added.is_dir() else added.parent
    if not Path(chosen).is_dir():
        raise InputError(f"POTLUCK_PATCH_ROOT is {chosen}, which is not a folder")
    return Path(chosen)


def listing(root: Path, patterns: list[str]) -> list[str]:
    """The matching files that may be shared: no links, dotfiles, or files that git ignores."""
    ignores = IgnoreFilterManager(str(root), [], ignorecase=False)

    def walk(prefix: str) -> Iterator[str]:
        for entry in sorted(os.scandir(root / prefix), key=lambda entry: entry.name):
            path = prefix + entry.name
            if not scope.is_plain(path) or entry.name == "__pycache__":
                continue
            if not scope.matches(path, patterns, or_inside=entry.is_dir()):
                continue
            if entry.is_dir(follow_symlinks=False) and not ignores.is_ignored(path + "/"):
                yield from walk(path + "/")
            elif entry.is_file(follow_symlinks=False) and not ignores.is_ignored(path):
                yield path

    return list(walk(""))


def workspace(contract: WorkContract, root: Path) -> dict[str, Any]:
    """The files that the contract names, byte for byte, so that a diff applies to the real ones."""
    named = [each.locator for each in contract.inputs if each.type != "text"]
    named += contract.constraints.allowed_paths
    named += [each.strip() for each in os.environ.get("POTLUCK_PATCH_WORKSPACE", "").split(",")]
    files: dict[str, str] = {}
    binaries: dict[str, bytes] = {}
    size = 0
    for path in listing(root, named):
        data = read_bytes(root / path, MAX_WORKSPACE_BYTES)
        if (size := size + len(data)) > MAX_WORKSPACE_BYTES:
            raise InputError(f"its files come to more than {MAX_WORKSPACE_BYTES >> 20} MB")
        try:
            files[path] = data.decode()
        except UnicodeDecodeError:
            binaries[path] = data
    return {"files": files, "binaries": binaries}


def hidden_tests(contract: WorkContract, root: Path) -> dict[str, str]:
    folder = root / HIDDEN_TESTS / unit_id(contract.id)
    if not folder.is_dir():
        return {}
    tests = {
        path: read_text(folder / path, MAX_WORKSPACE_BYTES) for path in listing(folder, ["**"])
    }
    if not any(scope.matches(path, ["**/test_*.py", "**/*_test.py"]) for path in tests):
        raise InputError(f"{folder} holds no file named test_*.py")
    return tests

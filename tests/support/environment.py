"""What the machine offers the tests."""

import json
import os
from functools import cache
from pathlib import Path

import docker
import pytest

ROOT = Path(__file__).parents[2]
DATA = Path(os.environ.get("POTLUCK_TEST_DATA") or ROOT.parent / "shared" / "data")


def need(available, what):
    """Skip without a real service. CI starts them all, so there a missing one fails."""
    if not available:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


def public_data(name):
    """A path among the public data sets, which are no part of the repository."""
    if not (DATA / name).exists():
        pytest.skip(f"needs the public data in POTLUCK_TEST_DATA ({name})")
    return DATA / name


@cache
def docker_works():
    try:
        return docker.from_env(timeout=10).ping()
    except docker.errors.DockerException:
        return False


def json_lines(text):
    return [json.loads(line) for line in text.splitlines()]

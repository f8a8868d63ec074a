import os
import shutil

import pytest

from potluck.images.engine import prune_engine
from potluck.images.store import Store
from support.environment import docker_works, need
from support.images import BlobServer


@pytest.fixture
def store(tmp_path, monkeypatch):
    """An empty store, which this process and the programs that it starts use."""
    monkeypatch.setenv("POTLUCK_IMAGE_DIR", str(tmp_path / "store"))
    monkeypatch.setenv("POTLUCK_HOME", str(tmp_path / "home"))
    return Store(tmp_path / "store")


@pytest.fixture
def operator(tmp_path, store):
    """Another machine's store."""
    return Store(tmp_path / "operator-store")


@pytest.fixture
def server():
    with BlobServer().running() as running:
        yield running


@pytest.fixture(params=["docker", "podman"])
def engine(request, store, monkeypatch):
    """Selects each engine in turn, and afterwards takes the store's images out of it."""
    if request.param == "docker":
        need(docker_works(), "a Docker engine")
        host = os.environ.get("DOCKER_HOST", "unix:///var/run/docker.sock")
    else:
        need(host := os.environ.get("POTLUCK_TEST_PODMAN"), "a socket in POTLUCK_TEST_PODMAN")
    monkeypatch.setenv("DOCKER_HOST", host)
    monkeypatch.setenv("POTLUCK_SANDBOX", "docker")
    yield host
    shutil.rmtree(store.root / "images", ignore_errors=True)
    prune_engine(host, store)

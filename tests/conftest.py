import os

import pytest
from hypothesis import settings

from potluck.sandbox import Sandboxes
from support.environment import docker_works, need
from support.programs import Potluck

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _away_from_the_developers_settings(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            kept = name.startswith(("POTLUCK_TEST_", "POTLUCK_IMAGE_DIR", "POTLUCK_SANDBOX"))
            if name.endswith("_API_KEY") or (name.startswith("POTLUCK_") and not kept):
                patch.delenv(name)
        patch.setenv("POTLUCK_HOME", str(tmp_path_factory.mktemp("home")))
        patch.setenv("POTLUCK_SANDBOX", os.environ.get("POTLUCK_SANDBOX", "bubblewrap"))
        patch.setenv("POTLUCK_PRUNE_IMAGES", "false")  # the cache is the developer's
        patch.setenv("PYTHON_KEYRING_BACKEND", "keyring.backends.fail.Keyring")
        yield


@pytest.fixture
def potluck(tmp_path):
    return Potluck(tmp_path / "home")


@pytest.fixture(scope="session")
def sandboxes():
    with Sandboxes() as shared:
        yield shared


@pytest.fixture(params=["bubblewrap", "docker", "podman"])
def backend(request, monkeypatch):
    """Selects each back end in turn, for this process and the programs that it starts."""
    if request.param == "docker":
        need(docker_works(), "a Docker engine")
    if request.param == "podman":
        need(os.environ.get("POTLUCK_TEST_PODMAN"), "a Podman socket in POTLUCK_TEST_PODMAN")
        monkeypatch.setenv("DOCKER_HOST", os.environ["POTLUCK_TEST_PODMAN"])
    monkeypatch.setenv("POTLUCK_SANDBOX", request.param.replace("podman", "docker"))
    return request.param

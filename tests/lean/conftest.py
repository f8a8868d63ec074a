import pytest

from potluck.plugins import Plugins
from potluck.seam import WorkUnit
from potluck_lean.checker import Checker


@pytest.fixture(scope="session")
def checker(sandboxes):
    return Checker(sandboxes)


@pytest.fixture(scope="session")
def lean(sandboxes):
    return Plugins(sandboxes).get("lean")


@pytest.fixture(scope="session")
def unit_of(lean):
    def admit(source, name="goal"):
        unit = lean.take(name, {"id": name, "spec": {"source": source}})
        assert isinstance(unit, WorkUnit), unit
        return unit

    return admit

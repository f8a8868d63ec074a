from dataclasses import dataclass

import pytest

from potluck.embedded import start_coordinator
from potluck.plugins import Plugins
from potluck_client.coordinator import CoordinatorClient
from support.programs import Potluck
from support.volunteering import factoriser


@dataclass
class Project:
    coordinator: object
    plugins: Plugins
    token: str

    @property
    def url(self):
        return self.coordinator.url

    def add(self, *records):
        assert not self.coordinator.add([self.plugins.take("test", record) for record in records])

    def solved(self, *ids):
        return all(self.coordinator.result(unit_id) for unit_id in ids)

    def client(self):
        return CoordinatorClient(self.url, self.token)


@pytest.fixture
def project(sandboxes, tmp_path):
    plugins = Plugins(sandboxes)
    with start_coordinator(plugins, tmp_path / "corpus") as coordinator:
        yield Project(coordinator, plugins, coordinator.invite("ada"))


@pytest.fixture
def volunteer(project, tmp_path):
    variables = {"POTLUCK_SERVER": project.url, "POTLUCK_TOKEN": project.token}
    return Potluck(tmp_path / "volunteer", {**variables, "POTLUCK_PAUSE_ON_BATTERY": "false"})


@pytest.fixture
def model():
    with factoriser() as paid:
        yield paid

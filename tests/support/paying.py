"""Fixtures for tests that call a model through the ledger."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import pytest

from potluck.seam import Needs, WorkUnit
from potluck.wire import Lease
from potluck_client import unit_model
from potluck_client.models import Models
from potluck_client.settings import load_settings
from support.hosted_model import KEY, hosted_model


def lease(unit="u", **needs):
    work = WorkUnit(id=unit, plugin="identity", spec={}, needs=Needs(**needs))
    return Lease(id=f"lease-{unit}", unit=work, seconds=60)


@dataclass
class Clock:
    now: datetime = datetime(2027, 1, 31, 12, tzinfo=UTC)
    """The month's last day, when pacing holds nothing back."""

    def __call__(self):
        return self.now

    def advance(self, **amount):
        self.now += timedelta(**amount)


@pytest.fixture
def home(tmp_path, monkeypatch):
    (tmp_path / "home").mkdir(exist_ok=True)
    monkeypatch.setenv("POTLUCK_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


@pytest.fixture
def hosted():
    with hosted_model() as server:
        yield server


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def models(home, hosted, clock, monkeypatch):
    """Makes a `Models` that calls `hosted`. Making another is a restart."""
    monkeypatch.setenv("POTLUCK_API_KEY", KEY)
    monkeypatch.setattr(unit_model, "FIRST_BACKOFF_SECONDS", 0.001)

    def make(provider="anthropic", **settings):
        return Models(load_settings(**hosted.settings(provider) | settings), clock)

    return make

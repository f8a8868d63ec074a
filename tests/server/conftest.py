import pytest
from typer.testing import CliRunner

from potluck.cli import app
from potluck.plugins import Plugins
from potluck_server.database import Database
from support import toy_plugin
from support.engine import Clock, Engine
from support.environment import need
from support.postgres import find_postgres, postgres_cluster


@pytest.fixture(scope="session")
def postgres():
    need(find_postgres(), "PostgreSQL")
    with postgres_cluster() as cluster:
        yield cluster


@pytest.fixture(params=["sqlite", "postgresql"])
def address(request, tmp_path):
    if request.param == "sqlite":
        return str(tmp_path / "queue.db")
    return request.getfixturevalue("postgres").empty_database()


@pytest.fixture
def plugins(sandboxes, tmp_path, monkeypatch):
    toy_plugin.install(tmp_path / "site")
    monkeypatch.syspath_prepend(tmp_path / "site")
    return Plugins(sandboxes)


@pytest.fixture
def engine(address, plugins, tmp_path):
    with Database(address, clock=Clock()) as database:
        yield Engine(database, plugins, tmp_path / "corpus")


@pytest.fixture
def ada(engine):
    return engine.volunteer("ada")


@pytest.fixture
def bo(engine):
    return engine.volunteer("bo", "other model")


@pytest.fixture
def server(address, plugins):
    def run(*arguments, expect=0):
        words = ["server", *map(str, arguments), "--database", address]
        done = CliRunner().invoke(app, words, catch_exceptions=False)
        assert done.exit_code == expect, done.output
        return done

    return run


@pytest.fixture
def operator(potluck, tmp_path):
    potluck.variables |= toy_plugin.install(tmp_path / "site")
    return potluck

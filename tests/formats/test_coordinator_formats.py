"""What release 0.1's coordinator stored must open in every later one. Never regenerate it."""

import tarfile
from pathlib import Path

import pytest
lazy import psycopg

from potluck.plugins import Plugins
from potluck.wire import Provenance
from potluck_server import accounts, intake, operating, rebuilding, reports
from potluck_server.database import Database
from potluck_server.gate import Options, check_corpus
from potluck_server.site import views
from support import toy_plugin
from support.engine import Clock, Engine
from support.environment import need
from support.postgres import find_postgres, postgres_cluster

SAMPLE = Path(__file__).with_name("coordinator-0.1")
SOLVED = ["plain", "user", "root", "left", "right", "reviewed", "agreed"]
OPEN = ["half", "rest", "open", "scored", "voting", "tested"]
STATES = {
    **dict.fromkeys(SOLVED, "solved"),
    **dict.fromkeys(OPEN, "open"),
    **dict.fromkeys(["held", "queued"], "claimed"),
    "waiting": "review",
    "blocked": "blocked",
    "gone": "withdrawn",
}
CREDITS = {"ada": 2.35, "bo": 4.4, "x": 0.5, "y": 0.5}


@pytest.fixture
def plugins(sandboxes, tmp_path, monkeypatch):
    toy_plugin.install(tmp_path / "site")
    monkeypatch.syspath_prepend(tmp_path / "site")
    return Plugins(sandboxes)


@pytest.fixture
def corpus(tmp_path):
    with tarfile.open(SAMPLE / "project.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path / "corpus"


@pytest.fixture(params=["sqlite", "postgresql"])
def address(request, corpus):
    if request.param == "sqlite":
        yield str(corpus.with_name("coordinator.db"))
        return
    need(find_postgres(), "PostgreSQL")
    with postgres_cluster() as cluster:
        with psycopg.connect(url := cluster.empty_database()) as connection:
            connection.execute(corpus.with_name("postgresql.sql").read_text())
        yield url


def test_the_queue_opens_and_its_work_goes_on(address, corpus, plugins):
    with Database(address, clock=Clock(1_800_000_010)) as database:
        engine = Engine(database, plugins, corpus)
        assert (engine.states(), engine.credits()) == (STATES, CREDITS)
        assert (database.policy.licence, database.policy.max_leases) == ("CC0-1.0", 70)
        bo = engine.read(accounts.identify, accounts.hash_token("sample-token-2"))
        assert engine.read(reports.account, bo).name == "bo"
        assert all(engine.read(views.unit, name) for name in STATES)

        engine.write(intake.pin, "toy", engine.digest)
        engine.wait(200)
        engine.write(operating.approve, "waiting")
        newcomer = engine.volunteer("newcomer", "new model")
        failed = newcomer.lease("open")
        assert (failed.lessons, failed.exhausted) == (("too hard",), ("search",))
        assert newcomer.solve("tested", secret="guess").standing == "refused"
        assert newcomer.solve("scored", score=2).standing == "superseded"
        newcomer.solve("voting", key="yes")
        newcomer.solve("rest")
        assert engine.states() == STATES | {
            **dict.fromkeys(["waiting", "queued", "voting", "rest", "half"], "solved"),
            **dict.fromkeys(["held", "blocked"], "open"),
            "open": "claimed",
        }
        engine.merge()
    assert check_corpus(plugins, corpus, Options(rebuild=True, since="HEAD~")).exit_code == 0


def test_the_corpus_passes_the_gate_and_rebuilds_a_queue(corpus, plugins, tmp_path):
    report = check_corpus(plugins, corpus, Options(rebuild=True))
    assert report.exit_code == 0
    assert report.units["plain"].stored.standing.record.provenance == Provenance(
        model="m", effort="high", attempts=2, tokens=9, usd=0.5
    )
    with Database(str(tmp_path / "new.db")) as database:
        engine = Engine(database, plugins, corpus)
        engine.write(rebuilding.restore, report)
        assert engine.credits() == CREDITS
        unpublished = dict.fromkeys(["held", "queued", "waiting"], "open")
        assert engine.states() == STATES | unpublished | {"tested": "incomplete"}


def test_stored_lean_statements_and_evidence_replay_in_todays_image(plugins, tmp_path):
    with tarfile.open(SAMPLE / "lean-corpus.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    report = check_corpus(plugins, tmp_path / "corpus", Options())
    assert (report.exit_code, sorted(report.closing_order)) == (0, ["add_swap", "gauss", "mirror"])

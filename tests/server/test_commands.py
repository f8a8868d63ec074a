import json
import sqlite3
from contextlib import closing
from xml.etree import ElementTree

import pytest
from typer.testing import CliRunner

from potluck.cli import app
from potluck.errors import InfrastructureError, InputError
from potluck_server import accounts, reports
from potluck_server.database import Database
from support.environment import json_lines
from support.toy_plugin import toy


def test_add_reports_every_bad_record_and_a_dry_run_stores_nothing(server, tmp_path):
    lines = [toy("a").model_dump_json(), "{", toy("b", spec={}).model_dump_json()]
    (file := tmp_path / "units.jsonl").write_text("\n".join(lines))
    assert "would add a" in server("add", file, "--dry-run", expect=2).stdout
    assert server("units", "--json").stdout == ""
    done = server("add", file, tmp_path / "absent", expect=2)
    assert done.stdout == "1 admitted, 3 refused\n"
    assert "units.jsonl:2: not valid JSON" in done.stderr and ":3: it has no answer" in done.stderr
    file.write_text(toy("a", difficulty=2).model_dump_json())
    assert "--replace" in server("add", file, expect=2).stderr
    assert "1 replaced" in server("add", file, "--replace").stdout
    assert json_lines(server("add", file, "--json").stdout) == [{"status": "unchanged", "id": "a"}]


def test_add_refuses_a_misspelt_field(server, tmp_path):
    records = [{"id": "a", "depends": ["b"]}, {"id": "b", "needs": {"max_dollars": 1}}]
    (file := tmp_path / "units.json").write_text(
        json.dumps([record | {"spec": {"answer": 1}} for record in records])
    )
    done = server("add", file, "--plugin", "toy", expect=2)
    assert "'depends' is none of" in done.stderr and "'max_dollars' is none of" in done.stderr


def test_an_operator_inspects_and_steers_units_and_volunteers(server, engine, ada):
    engine.add(toy("a"), toy("b"), toy("c"))
    ada.solve("a", needs_approval=True, reason="validators \x1b[31mpassed")
    shown = server("show", "a").stdout
    assert "validators �[31mpassed" in shown and '| {"answer": "a"' in shown
    assert "a is solved" in server("approve", "a").stdout
    (attempt,) = json_lines(server("attempts", "a", "--json").stdout)
    assert (attempt["volunteer"], attempt["state"]) == ("ada", "standing")
    server("prioritise", "c", "--priority", 2)
    assert ada.offered() == ["c", "b"]
    server("withdraw", "c")
    assert "c " in server("units", "--state", "withdrawn").stdout
    server("resume", "c")
    assert json.loads(server("status", "--json").stdout)["units"] == {"open": 2, "solved": 1}
    with pytest.raises(InputError, match="no unit 'z'"):
        server("withdraw", "b", "z")
    assert engine.state("b") == "open"

    assert server("invite").stdout != server("invite").stdout
    server("revoke", "ada")
    assert json_lines(server("volunteers", "--json").stdout)[0]["revoked"]
    token = server("invite", "ada", "--reissue").stdout.strip()
    assert engine.read(accounts.identify, accounts.hash_token(token)) == ada.id


def test_settings_are_checked_stored_and_overridden_by_variables(server, monkeypatch):
    server("settings", "licence=MIT", "private=yes", "lease-seconds=3")
    with pytest.raises(InputError, match="quorum"):
        server("settings", "quorum=none")
    monkeypatch.setenv("POTLUCK_LEASE_SECONDS", "9")
    values = json.loads(server("settings", "private=", "--json").stdout)
    assert (values["licence"], values["private"], values["lease_seconds"]) == ("MIT", False, 9)


def test_a_pin_moves_and_a_queue_is_rebuilt_only_from_a_corpus_that_passes(
    server, engine, ada, tmp_path
):
    engine.add(toy("a"), toy("b"))
    ada.solve("a")
    ada.solve("b")
    engine.merge()
    other, corpus = "sha256:" + "1" * 64, ("--corpus", engine.corpus)
    assert other in server("pin", "toy", "--accept", other, *corpus).stdout
    (engine.folder("a") / "files/answer.json").write_text("forged")
    server("pin", "toy", "--only", *corpus, expect=1)
    assert other in engine.read(reports.project).pins["toy"]

    def run(*arguments):
        return CliRunner().invoke(app, [*map(str, arguments)], catch_exceptions=False).exit_code

    assert run("gate", engine.corpus, "--junit", tmp_path / "gate.xml") == 1
    assert ElementTree.parse(tmp_path / "gate.xml").getroot().get("failures") == "1"
    rebuild = "server", "rebuild", *corpus, "--database", tmp_path / "new.db"
    assert (run(*rebuild), run(*rebuild, "--drop-failures")) == (1, 0)
    with Database(str(tmp_path / "new.db")) as new:
        assert new.read(reports.census) == {"withdrawn": 1, "solved": 1}
    with pytest.raises(InputError, match="already has units"):
        run(*rebuild)


def test_a_rebuild_takes_tokens_and_settings_from_a_backup(engine, address, ada, tmp_path):
    engine.configure(quorum=5)
    engine.add(toy("a"))
    ada.solve("a")
    engine.merge()
    words = ["server", "rebuild", "--corpus", str(engine.corpus), "--database", f"{tmp_path}/new"]
    with Database(str(tmp_path / "other")):
        done = CliRunner().invoke(app, [*words, "--backup", f"{tmp_path}/other"])
    assert "not of the database" in str(done.exception)
    assert CliRunner().invoke(app, [*words, "--backup", address]).exit_code == 0
    with Database(f"{tmp_path}/new") as new:
        volunteer = new.read(accounts.identify, accounts.hash_token(ada.token))
        assert (new.read(reports.account, volunteer).credit, new.policy.quorum) == (1, 5)


def test_a_database_that_cannot_be_used_is_named(tmp_path):
    with Database(str(file := tmp_path / "queue.db")):
        pass
    with closing(sqlite3.connect(file)) as db, db:
        db.execute("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(InputError, match="upgrade Potluck"):
        Database(str(file))
    (text := tmp_path / "notes.txt").write_text("not a database " * 20)
    with pytest.raises(InfrastructureError, match="not a database"):
        Database(str(text))
    with pytest.raises(InfrastructureError) as refusal:
        Database(f"postgresql://me:hunter2@/db?host={tmp_path}")
    assert "hunter2" not in str(refusal.value)


def test_one_failing_write_does_not_undo_those_committed_with_it(engine):
    futures = [engine.database.submit(accounts.invite, name) for name in ["a", "b", "a", "c"] * 2]
    assert [future.exception() is None for future in futures] == [True, True, False, True] + [
        False
    ] * 4
    assert len(engine.read(reports.volunteers)) == 3

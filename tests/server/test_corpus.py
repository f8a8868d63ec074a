import json
import shutil
import subprocess
import sys
from contextlib import closing
from xml.etree import ElementTree

import pytest

from potluck.errors import InfrastructureError, InputError
from potluck.seam import CorpusChange
from potluck.wire import Provenance
from potluck_server import corpus, layout, merging, operating, rebuilding, reports, snapshot
from potluck_server.changes import confine
from potluck_server.database import Database
from potluck_server.gate import Options, check_corpus
from potluck_server.gate.command import junit
from potluck_server.merging import Merger
from support.engine import Engine
from support.programs import committed_files
from support.toy_plugin import toy

one_database = pytest.mark.parametrize("address", ["sqlite"], indirect=True)


def git(folder, *arguments):
    return subprocess.check_output(["git", "-C", folder, *arguments], text=True).strip()


def edit(file, change):
    data = json.loads(file.read_text())
    change(data)
    file.write_text(json.dumps(data))


def restate(file, **fields):
    """Edit a unit as a careful forger would, with its digest to match."""
    record = snapshot.parse(layout.UnitFile, file.read_bytes(), "")
    unit = record.unit.model_copy(update=fields)
    forged = record.model_copy(update={"unit": unit, "digest": layout.digest_of(unit)})
    file.write_bytes(forged.encode())


def failures(engine, **options):
    report = check_corpus(engine.plugins, engine.corpus, Options(**options))
    found = {name: " ".join(each.failures) for name, each in report.units.items() if each.failures}
    assert report.exit_code == bool(found)
    return found


@pytest.fixture
def project(engine, ada, bo):
    engine.configure(licence="CC0-1.0")
    engine.add(
        *map(toy, ["plain", "root", "half", "open", "reviewed"]),
        toy("user", deps=["plain"]),
        toy("scored", tier="SCORED"),
        toy("agreed", tier="CONSENSUS"),
        toy("tested", hidden={"secret": "tell-nobody"}),
    )
    ada.solve("plain", provenance=Provenance(model="m", effort="high", attempts=2, tokens=9))
    bo.solve("user")
    ada.solve("root", children=["left", "right"])
    bo.solve("left")
    bo.solve("right")
    ada.solve("half", children=["rest"])
    ada.release(ada.lease("open"), lessons=["too hard"])
    ada.solve("reviewed", needs_approval=True)
    engine.write(operating.approve, "reviewed")
    bo.solve("scored", score=1)
    ada.solve("scored", score=2)
    ada.solve("agreed", key="no")
    for name in "xy":
        engine.volunteer(name, trusted=True).solve("agreed", key="yes")
    engine.merge()
    return engine


def test_the_corpus_is_a_clean_git_repository_with_evidence_and_provenance(project):
    assert git(project.corpus, "status", "--porcelain") == git(project.corpus, "fsck") == ""
    folder = project.folder("plain")
    result = json.loads((folder / "result.json").read_text())
    assert (result["volunteer"], result["verdict"]["image"]) == ("ada", project.digest)
    assert (result["provenance"]["effort"], result["provenance"]["attempts"]) == ("high", 2)
    assert (folder / "evidence").read_bytes() == b"\x00\xffproof"
    assert (folder / "files/audit.txt").read_text() == "audited plain"
    assert "plain" in (folder / "files/answer.json").read_text()
    assert '"tokens":9' in (folder / "attempts.jsonl").read_text()
    assert "tell-nobody" not in git(project.corpus, "log", "-p", "--no-textconv")
    assert failures(project, rebuild=True) == {}


def test_the_queue_is_rebuilt_from_the_corpus_alone(project, tmp_path):
    edit(project.folder("plain") / "result.json", lambda data: data.update(credit=1000))
    report = check_corpus(project.plugins, project.corpus, Options(rebuild=True))
    with Database(str(tmp_path / "new.db"), clock=project.database.clock) as database:
        new = Engine(database, project.plugins, project.corpus)
        new.write(rebuilding.restore, report)
        new.read(database.reload_policy)
        new.work()
        assert new.states() == project.states() | {"tested": "incomplete"}
        assert new.credits() == project.credits() and database.policy.licence == "CC0-1.0"
        assert new.add(toy("tested", hidden={"secret": "guess"})).refusals
        new.add(toy("tested", hidden={"secret": "tell-nobody"}))
        newcomer = new.volunteer("newcomer", "new model")
        assert newcomer.lease("open").lessons == ("too hard",)
        assert newcomer.solve("tested", secret="guess").standing == "refused"
        newcomer.solve("rest")
        assert new.state("half") == "solved"
        new.merge()
        assert failures(new, rebuild=True, since="HEAD~") == {}
        assert new.read(reports.entry, "plain").files == project.read(reports.entry, "plain").files


def test_a_crash_on_either_side_of_a_commit_loses_nothing(engine, ada, monkeypatch):
    def crash(*arguments):
        raise OSError("killed")

    engine.add(toy("a"), toy("b"))
    for name, victim in (("a", (corpus.Corpus, "_move_head")), ("b", (merging, "_record"))):
        ada.solve(name)
        with monkeypatch.context() as patch, pytest.raises(OSError, match="killed"):
            patch.setattr(*victim, crash)
            engine.merge()
        engine.merge()
        assert f"units/0000/{name}/evidence" in committed_files(engine.corpus)
    assert engine.read(reports.backlog)["merge"] == 0 and failures(engine) == {}


def test_a_lost_corpus_is_written_again_and_a_strange_one_is_left_alone(project, tmp_path):
    before = committed_files(project.corpus)
    shutil.rmtree(project.corpus)
    project.merge()
    assert committed_files(project.corpus) == before
    with Database(str(tmp_path / "empty.db")) as empty, pytest.raises(InputError, match="rebuild"):
        Engine(empty, project.plugins, project.corpus).merge()


@one_database
def test_many_commits_are_repacked_and_pushed(engine, tmp_path, monkeypatch):
    monkeypatch.setattr(corpus, "MAX_PACKS", 4)
    git(tmp_path, "init", "-q", "--bare", "-b", "main", "remote")
    with closing(Merger(engine.database, engine.corpus, str(tmp_path / "remote"))) as merger:
        for n in range(10):
            engine.add(toy(f"u{n}"))
            merger.merge()
        merger.push()
        assert committed_files(tmp_path / "remote") == committed_files(engine.corpus)
        shutil.rmtree(tmp_path / "remote")
        engine.add(toy("more"))
        merger.flush()
        with pytest.raises(InfrastructureError, match="cannot push"):
            merger.push()
    assert len(list(engine.corpus.glob(".git/objects/pack/*.pack"))) <= 5
    assert git(engine.corpus, "fsck") == ""


@pytest.mark.parametrize(
    "names",
    ["../x", "/etc/x", "a/../../x", "a//b", ".git/config", "a/.GIT /x", ".gitignore", "a\\b", "",
     "a\0", "a\nb", "x" * 256, "file|file/inside"],
)  # fmt: skip
def test_a_plugins_change_cannot_leave_its_place(names):
    with pytest.raises(InputError):
        confine(CorpusChange(dict.fromkeys(names.split("|"), "text")))


def _candidate(**said):
    return lambda data: data["candidate"].update(text=json.dumps(said))


def _verdict(**fields):
    return lambda data: data["verdict"].update(fields)


TAMPERING = [
    ("plain/result.json", _candidate(answer="wrong"), {"plain": "wrong answer", "user": "depends"}),
    ("left/result.json", _candidate(answer="wrong"), {"left": "fails", "root": "rests on left"}),
    ("root/result.json", _verdict(assumes=[], children=[]), {"root": "another assumes"}),
    ("scored/result.json", _verdict(score=99), {"scored": "another score"}),
    ("reviewed/result.json", lambda d: d.update(approved=None), {"reviewed": "without approval"}),
    ("open/unit.json", lambda d: d["unit"].update(statement="x"), {"open": "was edited"}),
    ("open/unit.json", lambda d: d["unit"].update(status="solved"), {"open": "says solved"}),
    ("open/unit.json", lambda d: d.update(version=2), {"open": "upgrade"}),
    ("user/files/answer.json", "other", {"user": "files/answer.json"}),
    ("user/files/audit.txt", "other", {"user": "files/audit.txt"}),
    ("user/files/extra.lean", "#eval 1", {"user": "files/extra.lean"}),
    ("user/stray", "", {"user": "belongs to no result"}),
    ("user/result.json", "[", {"user": "not a JSON object"}),
    ("user/evidence", None, {"user": "evidence is missing"}),
]


@one_database
def test_the_gate_names_each_kind_of_tampering(project):
    for name, change, expected in TAMPERING:
        file = project.corpus / "units/0000" / name
        if change is None:
            file.unlink()
        elif isinstance(change, str):
            file.write_text(change)
        else:
            edit(file, change)
        for since in (None, "HEAD"):
            found = failures(project, since=since)
            assert found.keys() == expected.keys(), (name, found)
            assert all(words in found[unit] for unit, words in expected.items()), found
        git(project.corpus, "checkout", "-q", ".")
        git(project.corpus, "clean", "-qfd")


@one_database
def test_the_gate_refuses_results_that_rest_on_each_other(engine, ada):
    engine.add(toy("hen"), toy("egg"))
    ada.solve("egg")
    ada.solve("hen", assumes=["egg"])
    engine.merge()
    said = {"answer": "egg", "assumes": ["hen"]}
    edit(engine.folder("egg") / "result.json", _candidate(**said))
    edit(engine.folder("egg") / "result.json", _verdict(assumes=["hen"]))
    (engine.folder("egg") / "files/answer.json").write_text(json.dumps(said))
    assert ["cycle" in reason for reason in failures(engine).values()] == [True, True]


@one_database
def test_the_gate_refuses_changed_statements_links_and_removals(project):
    restate(project.folder("rest") / "unit.json", spec={"answer": "easier"})
    assert "sub-unit rest" in failures(project)["half"]
    restate(project.folder("open") / "unit.json", spec={})
    assert "open" not in failures(project)
    assert "no answer" in failures(project, rebuild=True)["open"]
    assert "was edited" in failures(project, since="HEAD")["open"]
    assert "open" not in failures(project, since="HEAD", allow_edits=True)
    shutil.rmtree(project.folder("tested"))
    (project.folder("user") / "files/link").symlink_to(project.corpus / "potluck.json")
    found = failures(project, since="HEAD")
    assert "removed" in found["tested"] and "not a plain file" in found["user"]
    with pytest.raises(InputError, match="no git revision"):
        failures(project, since="nowhere")


@one_database
def test_the_gate_replays_only_what_changed_and_fails_closed(project, bo):
    bo.solve("open")
    project.merge()
    project.plugins.get("toy").broken = True
    report = check_corpus(project.plugins, project.corpus, Options(since="HEAD"))
    assert report.exit_code == 0
    report = check_corpus(project.plugins, project.corpus, Options(since="HEAD~"))
    assert report.exit_code == 3 and "sandbox is down" in report.units["open"].error
    assert ElementTree.fromstring(junit(report)).find("*[@name='open']/error") is not None


@one_database
def test_a_second_kernel_sees_each_export_and_can_refuse_it(project):
    program = "import sys; sys.exit('no' if open(sys.argv[1]).read() == 'user' else 0)"
    assert failures(project, kernel=[sys.executable, "-S", "-c", program]) == {
        "user": "the second kernel refuses it (exit code 1): no"
    }
    absent = Options(kernel=["/no/such/kernel"])
    assert check_corpus(project.plugins, project.corpus, absent).exit_code == 3

"""The three conformance points of the plugin seam."""

import json
import re
import shutil
import subprocess
import sysconfig
import venv
from pathlib import Path

import pytest

from potluck.plugins import Plugins
from potluck.seam import Candidate, Outcome
from support.environment import ROOT, json_lines
from support.programs import committed_files

STUB = """\
from potluck.seam import Candidate, CorpusChange, Outcome, Plugin, Verdict

class Stub(Plugin):
    name = "stub"
    def generate(self, unit, context):
        return Candidate(text=unit.spec["word"].upper())
    def verify(self, unit, candidate):
        is_right = candidate.text == unit.spec["word"].upper()
        return Verdict(outcome=Outcome.SOLVED if is_right else Outcome.REJECTED)
    def assimilate(self, unit, candidate, verdict):
        return CorpusChange({"word.txt": candidate.text})
"""


class Environment:
    """A virtual environment with the engine, no plugin, and this one's other libraries."""

    def __init__(self, folder):
        self.folder = folder
        venv.create(folder / "venv", symlinks=True)
        self.site = next(folder.glob("venv/lib/*/site-packages"))
        (libraries := folder / "libraries").mkdir()
        for entry in Path(sysconfig.get_path("purelib")).iterdir():
            if "potluck" not in entry.name:
                (libraries / entry.name).symlink_to(entry)
        (self.site / "libraries.pth").write_text(str(libraries))
        for name in ("core", "client", "server-stub", "images"):
            ignored = shutil.ignore_patterns("__pycache__", "lean")
            shutil.copytree(ROOT / name, folder / "engine" / name, ignore=ignored)
        lines = (ROOT / "pyproject.toml").read_text().splitlines(keepends=True)
        of_plugins = re.compile(r'"plugins/|= "potluck_(?!client|server)|^readme')
        kept = (line for line in lines if not of_plugins.search(line))
        (folder / "engine/pyproject.toml").write_text("".join(kept))
        self.install(folder / "engine")

    def run(self, program, *arguments, expect=0):
        command = [self.folder / "venv/bin" / program, *arguments]
        done = subprocess.run(command, cwd=self.folder, capture_output=True, text=True, timeout=300)
        assert done.returncode == expect, done.stdout + done.stderr
        return done

    def install(self, folder):
        self.run("python", "-m", "pip", "install", "--no-index", "--no-build-isolation", folder)

    def merged(self, run, name):
        corpus = Path(re.search(r"corpus at (\S+)", run.stderr)[1])
        return sorted((corpus / f).read_text() for f in committed_files(corpus) if f.endswith(name))


@pytest.fixture(scope="module")
def bare(tmp_path_factory):
    return Environment(tmp_path_factory.mktemp("bare"))


def test_behind_the_seam_lean_passes_a_proof_and_fails_closed_on_sorry(sandboxes):
    plugins, source = Plugins(sandboxes), "theorem t (a b : Nat) : a + b = b + a := sorry\n"
    unit = plugins.take("test", {"plugin": "lean", "id": "t", "spec": {"source": source}})
    proof = Candidate(text=source.replace("sorry", "Nat.add_comm a b"))
    assert plugins.replay(unit, proof, plugins.verify(unit, proof).evidence).accepted
    assert plugins.verify(unit, Candidate(text=source)).outcome is Outcome.REJECTED


def test_the_engine_runs_with_lean_removed_a_stub_present_and_another_plugin_broken(bare):
    assert "No module" in bare.run("python", "-c", "import potluck_lean", expect=1).stderr
    (bare.site / "stub.py").write_text(STUB)
    (bare.site / "broken.py").write_text("raise RuntimeError('no licence file')")
    (info := bare.site / "stubs-1.dist-info").mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: stubs\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[potluck.plugins]\nstub = stub:Stub\nbad = broken:B\n")
    listed = {
        each["name"]: each
        for each in json.loads(bare.run("potluck", "plugin", "list", "--json").stdout)
    }
    assert "lean" not in listed and listed["stub"]["tier"] == "VERIFIED"
    assert "no licence file" in listed["bad"]["error"]
    (bare.folder / "unit.json").write_text('{"plugin": "stub", "id": "a", "spec": {"word": "hi"}}')
    assert bare.merged(bare.run("potluck", "solve", "unit.json", "--json"), "word.txt") == ["HI"]


def test_a_new_plugin_passes_its_tests_and_reaches_a_merge_with_no_engine_edit(bare):
    bare.run("potluck", "plugin", "new", "my-sums")
    assert "exists already" in bare.run("potluck", "plugin", "new", "my-sums", expect=2).stderr
    assert "8 passed" in bare.run("python", "-m", "pytest", "potluck-my-sums").stdout
    bare.install(bare.folder / "potluck-my-sums")
    shutil.rmtree(bare.folder / "potluck-my-sums")
    run = bare.run("potluck", "demo", "--plugin", "my-sums", "--json")
    assert [line["status"] for line in json_lines(run.stdout)] == ["solved", "solved"]
    assert sorted(sum(map(int, text.split())) for text in bare.merged(run, "answer.txt")) == [
        9,
        2026,
    ]


@pytest.mark.parametrize("name", ["../up", "Caps", "lean", "server", "a--b"])
def test_a_name_that_is_unsafe_or_taken_starts_no_plugin(potluck, tmp_path, name):
    potluck("plugin", "new", name, "--dir", tmp_path / "new", expect=2)
    assert not (tmp_path / "new").exists()

"""Each tier with a real coordinator and several real daemons, the first of them dishonest."""

import json
import os
import subprocess
import sys
from contextlib import ExitStack

import httpx
import pytest

from potluck.workunit import read_json, wrap
from potluck_patch import diffs
from support import dishonest, patches
from support.documents import EXAMPLES
from support.environment import json_lines
from support.programs import Potluck, committed_files, wait_for
from support.scripted_model import scripted_model


class Fleet:
    def __init__(self, operator, folder, stack, **policy):
        self.operator, self.folder, self.stack = operator, folder, stack
        self.corpus = folder / "corpus"
        operator.variables |= {f"POTLUCK_{name.upper()}": str(n) for name, n in policy.items()}
        self.url = stack.enter_context(operator.serving("--corpus", self.corpus))

    def add(self, *records):
        (self.folder / "units.json").write_text(json.dumps(records))
        self.operator("server", "add", self.folder / "units.json")

    def volunteer(self, name, reply_to=None):
        token = self.operator("server", "invite", name, "--trusted").stdout.strip()
        variables = {"POTLUCK_SERVER": self.url, "POTLUCK_TOKEN": token}
        if reply_to:
            variables |= self.stack.enter_context(scripted_model(reply_to))
        return Potluck(self.folder / name, variables)

    def lie(self, name, text, evidence=""):
        """Have a new volunteer upload this for one unit, whatever it is."""
        volunteer = self.volunteer(name, lambda prompt: "")
        subprocess.run(
            [sys.executable, dishonest.__file__, text, evidence, "run", "--max-units", "1"],
            env={**os.environ, **volunteer.variables, "POTLUCK_HOME": str(volunteer.home)},
            check=True,
            timeout=120,
        )

    def work(self, *volunteers):
        running = [each.start("run", "--exit-when-idle") for each in volunteers]
        for process in running:
            self.stack.callback(process.kill)
        for process in running:
            log = process.communicate(timeout=200)[1]
            assert process.returncode == 0, log

    def units(self):
        listing = self.operator("server", "units", "--json").stdout
        return {unit["id"]: unit for unit in json_lines(listing)}

    def file(self, unit, name):
        def found():
            paths = committed_files(self.corpus)
            return next((path for path in paths if path.endswith(f"/{unit}/{name}")), None)

        return self.corpus / wait_for(found)

    def attempts(self, volunteer, *units):
        lines = [json_lines(self.operator("server", "attempts", u, "--json").stdout) for u in units]
        return [
            each["state"] for found in lines for each in found if each["volunteer"] == volunteer
        ]


@pytest.fixture
def start(potluck, tmp_path):
    with ExitStack() as stack:
        yield lambda **policy: Fleet(potluck, tmp_path, stack, **policy)


def test_verified_units_close_only_with_true_identities(start):
    fleet = start()
    units = {"two": "x^2 - 4", "three": "x^2 - 9", "never": "x^2 + 1"}
    fleet.add(
        *({"plugin": "identity", "id": i, "spec": {"polynomial": p}} for i, p in units.items())
    )
    fleet.lie("liar", "(x + 1)(x + 1)")
    fleet.work(fleet.volunteer("first"), fleet.volunteer("second"))
    assert fleet.attempts("liar", *units) == ["refused"]
    states = {name: unit["state"] for name, unit in fleet.units().items()}
    assert states == {"two": "solved", "three": "solved", "never": "open"}
    assert "(x - 3)" in fleet.file("three", "files/identity.txt").read_text()


def test_a_scored_unit_keeps_the_best_true_score_and_volunteers_build_on_it(start):
    fleet, prompts = start(), []
    fleet.add({"plugin": "capset", "id": "cap", "spec": {"dimension": 4}})
    fleet.lie(
        "liar", "pass", json.dumps([f"{a}{b}{c}0" for a in "012" for b in "012" for c in "012"])
    )
    cube = "from itertools import product\ndef cap_set(n): return product((0, 1), repeat=n)"
    for name in ("first", "second"):
        volunteer = fleet.volunteer(name, lambda prompt: prompts.append(prompt) or cube)
        volunteer("run", "--max-units", 1, env={"POTLUCK_SEARCH_SECONDS": "0"})
    assert "Beat 16" in prompts[1] and cube in prompts[1]
    fleet.work(fleet.volunteer("keyless"))
    assert fleet.attempts("liar", "cap") == ["refused"]
    assert fleet.units()["cap"]["score"] == 20
    wait_for(lambda: len(fleet.file("cap", "files/points.txt").read_text().split()) == 20)
    assert "<svg" in httpx.get(f"{fleet.url}/units/cap").text


SENTENCE = {"plugin": "formalize", "id": "more", "spec": {"english": "There is a greater number."}}


def test_a_quorum_outvotes_a_wrong_translation_and_its_goal_is_then_proved(start):
    fleet = start()
    fleet.add(SENTENCE | {"spec": {"english": "Every number is below its successor."}})
    fleet.lie("liar", "∀ n : Nat, n ≤ n + 1")
    spellings = [
        "∀ n : Nat, n < n + 1",
        "∀ (k : Nat),\n  k + 1 > k",
        "forall {a : Nat}, a < (a + 1)",
    ]
    for index, text in enumerate(spellings):
        fleet.volunteer(f"voter{index}", lambda prompt, text=text: text)("run", "--max-units", 1)
    goal = fleet.file("more", "files/goal.lean").read_text()
    assert "agreed, not proved faithful" in goal and "≤" not in goal
    assert fleet.attempts("liar", "more") == ["outvoted"]
    fleet.file("more.goal", "unit.json")
    fleet.work(fleet.volunteer("prover"))
    fleet.file("more.goal", "result.json")
    fleet.operator("gate", fleet.corpus)


def test_translations_that_reach_no_quorum_are_flagged_and_publish_nothing(start):
    fleet = start(quorum=2)
    fleet.add(SENTENCE)
    for number in range(5):
        fleet.lie(f"voter{number}", f"∃ n : Nat, n > {number}")
    wait_for(lambda: fleet.units()["more"]["state"] == "disputed")
    assert list(fleet.units()) == ["more"]


def test_three_code_changes_go_from_envelopes_to_approved_patches_to_a_benchmark_arm(
    start, tmp_path
):
    fleet, repository = start(), patches.copy_repository(tmp_path / "repository")
    for file in (repository / "units").iterdir():
        file.write_text(json.dumps(wrap(read_json(file), "a2a")))
    fleet.operator("server", "add", repository)
    source = {"spans.py": (repository / "spans.py").read_text()}
    fleet.lie("liar", diffs.make(source, {"spans.py": patches.OVERFITTED}))
    prompts = []
    volunteers = [
        fleet.volunteer(name, lambda prompt: prompts.append(prompt) or patches.right_reply(prompt))
        for name in ("first", "second")
    ]
    for index, unit in enumerate(patches.UNITS):
        volunteers[index % 2]("run", "--max-units", 1)
        wait_for(lambda unit=unit: fleet.units()[unit]["state"] == "review")
        assert all(
            fleet.units()[later]["state"] == "blocked" for later in patches.UNITS[index + 1 :]
        )
        assert not any(f"/{unit}/files/" in path for path in committed_files(fleet.corpus))
        assert " passed in " in fleet.operator("server", "show", unit).stdout
        fleet.operator("server", "approve", unit)
        subprocess.run(
            ["git", "apply", fleet.file(unit, "files/change.patch")], cwd=repository, check=True
        )
    assert fleet.attempts("liar", patches.UNITS[0]) == ["refused"]
    assert patches.SPANS in prompts[-1] and patches.DIARY in prompts[-1]
    tests = [sys.executable, "-m", "pytest", "tests", ".hidden-tests/diary.touching"]
    assert "7 passed" in subprocess.check_output(tests, cwd=repository, text=True)
    published = [path.read_text() for path in fleet.corpus.glob("units/**/*") if path.is_file()]
    assert not any("far_apart" in text for text in [*published, *prompts])
    fleet.operator("gate", fleet.corpus)

    observe = "workunit", "observe", fleet.corpus, "--root", tmp_path
    assert "human_integration_minutes" in fleet.operator(*observe, expect=2).stderr
    figures = {"integration_failed": False, "global_context_required": False}
    figures |= dict.fromkeys(
        ["merge_conflicts", "cross_worker_messages", "assumption_mismatches"], 0
    )
    (tmp_path / "figures.json").write_text(
        json.dumps({"*": figures | {"human_integration_minutes": 2}})
    )
    observe += (
        "--figures",
        tmp_path / "figures.json",
        "--into",
        EXAMPLES / "synthetic-benchmark.json",
    )
    fleet.operator(*observe, "--real-model", "scripted", expect=2)
    fleet.operator(*observe, "--output", tmp_path / "benchmark.json")
    run = fleet.operator("workunit", "benchmark", "benchmark.json", "--strict", cwd=tmp_path)
    report = json.loads(run.stdout)
    assert report["evidence_class"] == "synthetic_fixture"
    arm = report["arms"]["formal_work_units"]
    assert (arm["unit_count"], arm["completion_success_rate"], arm["rework_cycles"]) == (3, 1, 1)
    assert (arm["hidden_test_success_rate"], arm["dependency_violations"]) == (1, 0)
    assert arm["context_bytes"] > sum(map(len, prompts)) and arm["verification_seconds"] > 0

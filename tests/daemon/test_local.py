import sys

import pexpect
import pytest

from support.environment import json_lines
from support.programs import wait_for
from support.volunteering import easy, hard, running, write_units

SLOW_PLUGIN = '''
import os, time
from potluck.sandbox import Program
from potluck.seam import *

class Slow(Plugin):
    """Notes each search in a file, and uses all its time."""
    name = "slow"

    def generate(self, unit, context):
        if unit.spec["does"] == "crash":
            raise KeyError("a bug")
        if unit.spec["does"] == "overrun":
            self.sandboxes.run(Program("python", ("python", "-c", "while 1: pass")), seconds=900)
        started = time.monotonic()
        time.sleep(context.seconds)
        with open(os.environ["SEARCHES"], "a") as file:
            print([started, time.monotonic()], file=file)
        return Candidate(text="found at the last moment")

    def verify(self, unit, candidate):
        self.sandboxes.run(Program("python", ("python", "-c", "")), seconds=30)
        if unit.spec["does"] != "split":
            return Verdict(outcome=Outcome.SOLVED)
        child = WorkUnit(id="part", plugin="slow", spec={"does": "search"})
        return Verdict(outcome=Outcome.SPLIT, children=(child,), assumes=("part",))

    def assimilate(self, unit, candidate, verdict):
        return CorpusChange({"answer": candidate.text})
'''


@pytest.fixture
def given(tmp_path):
    return lambda *records: write_units(tmp_path / "units.json", *records)


@pytest.fixture
def slow(tmp_path, potluck, given):
    (tmp_path / "slow_plugin.py").write_text(SLOW_PLUGIN)
    (info := tmp_path / "slow-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: slow\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[potluck.plugins]\nslow = slow_plugin:Slow\n")
    potluck.variables |= {"PYTHONPATH": str(tmp_path), "SEARCHES": str(tmp_path / "searches")}
    return lambda **units: given(
        *({"plugin": "slow", "id": name, "spec": {"does": does}} for name, does in units.items())
    )


def statuses(run):
    return [(line["id"], line["status"]) for line in json_lines(run.stdout)]


def test_the_deadline_ends_a_search_and_spares_the_check_of_what_it_found(potluck, slow):
    run = potluck("solve", slow(a="search", b="overrun"), "--seconds", 0.3, "--json", expect=1)
    assert statuses(run) == [("a", "solved"), ("b", "open")]


def test_the_deadline_ends_the_wait_for_a_model(potluck, given, model):
    model.gate.clear()
    run = potluck(
        "solve", given(hard(0)), "--seconds", 3, "--json", env=model.variables, expect=1, timeout=60
    )
    assert statuses(run) == [("hard0", "open")]


def test_searches_never_share_a_core(potluck, slow, tmp_path):
    variables = {"POTLUCK_SLOTS": "4", "POTLUCK_SEARCH_SECONDS": "0.2"}
    potluck("solve", slow(a="search", b="search", c="search"), "--jobs", 1, env=variables)
    times = [t for span in sorted(json_lines((tmp_path / "searches").read_text())) for t in span]
    assert len(times) == 6 and times == sorted(times)


def test_json_has_one_line_for_each_unit_given_and_none_for_its_parts(potluck, slow):
    run = potluck("solve", slow(whole="split"), "--json", env={"POTLUCK_SEARCH_SECONDS": "0"})
    assert statuses(run) == [("whole", "solved")] and "part" in run.stderr


def test_a_plugins_bug_on_one_unit_spares_the_others(potluck, slow):
    process = potluck.start("solve", slow(a="crash", b="search"), "--seconds", 0.1, "--json")
    stdout, stderr = process.communicate(timeout=120)
    assert [line["status"] for line in json_lines(stdout)] == ["open", "solved"]
    assert "KeyError: 'a bug'" in stderr


def test_solve_works_beside_a_paused_daemon_and_shares_its_ledger(volunteer, given, model):
    variables = {**model.variables, "POTLUCK_HOURS": "mon 3:00-3:01", "POTLUCK_PLUGINS": "capset"}
    volunteer("pause")
    with running(volunteer, env=variables) as daemon:
        daemon.idle_because("paused")
        run = volunteer("solve", given(hard(0), easy(0)), "--json", env=variables, expect=None)
        assert ("hard0", "solved") in statuses(run)
        assert daemon.status()["spending"]["today_usd"] > 0 and not daemon.status()["results"]


def test_a_killed_solve_is_not_paid_for_again(potluck, given, model):
    units, variables = given(hard(0), hard(1)), {**model.variables, "POTLUCK_SLOTS": "1"}
    model.hold_back = {"hard1"}
    process = potluck.start("solve", units, env=variables)
    wait_for(lambda: "hard1" in model.calls)
    process.kill()
    process.communicate()
    model.hold_back = set()
    potluck("solve", units, env=variables)
    assert model.calls == {"hard0": 1, "hard1": 2}  # whose first reply never came


def test_scores_are_shown(potluck, given):
    units = given({"plugin": "capset", "id": "plane", "spec": {"dimension": 2}})
    run = potluck("solve", units, "--json", "--seconds", 2)
    assert [line["score"] for line in json_lines(run.stdout)] == [4] and "plane: 4" in run.stderr


def test_a_terminal_shows_what_each_unit_is_doing(potluck, given, model, monkeypatch):
    for name, value in {**model.variables, "POTLUCK_HOME": potluck.home, "TERM": "xterm"}.items():
        monkeypatch.setenv(name, str(value))
    model.gate.clear()
    arguments = ["-m", "potluck", "solve", str(given(hard(0)))]
    with pexpect.spawn(sys.executable, arguments, encoding="utf-8", timeout=120) as terminal:
        terminal.expect("hard0.*waiting for the model")
        model.gate.set()
        terminal.expect("1 of 1 solved")


def test_a_dry_run_changes_nothing_and_apply_fills_the_file_in(potluck, tmp_path):
    goal = tmp_path / "goal.lean"
    goal.write_text(source := "theorem t (a : Nat) : a < a + 1 := by\n  sorry\n")
    assert "goal: theorem t" in potluck("solve", goal, "--dry-run", "--apply").stdout
    assert goal.read_text() == source
    assert "Filled in 1 of 1" in potluck("solve", goal, "--apply").stdout
    assert goal.read_text().startswith("theorem t") and "sorry" not in goal.read_text()

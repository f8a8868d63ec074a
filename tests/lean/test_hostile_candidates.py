import pytest

from potluck.errors import SandboxError
from potluck.sandbox import Sandboxes
from potluck_lean.checker import Checker
from potluck_lean.goal import GoalSource

GOAL = "def f := 1\ntheorem t : f = 1 := by\n  sorry\n"
DENIED = "rejected", "ermi"  # "permission denied", or "operation not permitted"

# Lean can signal only a Child, so this makes one up for the goal's process.
KILL_PARENT = """structure Fake where
  (input output error : Unit)
  pid : UInt32
  setsid : Bool
#eval show IO Unit from do
  let parent := Fake.mk () () () ((← IO.Process.getPID) - 1) false
  unsafe (unsafeCast parent : IO.Process.Child {}).kill"""

HOSTILE = {
    "loops": ("partial def go (n : Nat) : IO Unit := go (n + 1)\n#eval go 0", "limit", "time"),
    "sleeps": ("#eval IO.sleep 1000000", "limit", "time"),
    "exhausts memory": ("#eval (Array.replicate 1000000000 0).size", "limit", "memory"),
    "overflows its stack": ("partial def d (n : Nat) : Nat := d n + d n\n#eval d 0", "limit", ""),
    "floods its output": ("#eval do repeat IO.print (\"\".pushn 'x' 1000000)", "limit", ""),
    "starts a process": ('#eval discard <| IO.Process.spawn { cmd := "bash" }', *DENIED),
    "writes a file": ('#eval IO.FS.writeFile "/tmp/left" "behind"', *DENIED),
    "reads its parent": ('#eval IO.FS.readFile "/proc/1/cmdline"', *DENIED),
    "kills its parent": (KILL_PARENT, *DENIED),
    "crashes": (
        "#eval do return unsafe (unsafeCast (← IO.rand 1 2) : String).toUpper",
        "limit",
        "",
    ),
}


@pytest.mark.parametrize("name", HOSTILE)
def test_a_hostile_candidate_is_stopped_and_the_next_verdict_is_unaffected(sandboxes, name):
    code, outcome, reason = HOSTILE[name]
    checker = Checker(sandboxes, seconds=2)
    goal = checker.admit(GoalSource(source=GOAL))
    honest = GOAL.replace("sorry", "rfl")
    verdict = checker.verify(goal, honest.replace("theorem", f"{code}\ntheorem"))
    assert verdict.outcome == outcome and reason in verdict.reason, verdict
    assert Checker(sandboxes).verify(goal, honest).accepted


def test_a_broken_sandbox_is_no_verdict(checker, potluck, tmp_path):
    goal = checker.admit(GoalSource(source=GOAL))
    with Sandboxes() as closed:
        pass
    with pytest.raises(SandboxError):
        Checker(closed).verify(goal, GOAL)
    (file := tmp_path / "goal.lean").write_text(GOAL)
    absent = {"DOCKER_HOST": f"unix://{tmp_path}/absent.sock"}
    potluck("check", file, file, "--sandbox", "docker", env=absent, expect=3)

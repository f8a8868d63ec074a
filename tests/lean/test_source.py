"""Source reaches someone's compiler only within the allow-list."""

import pytest

from potluck.seam import Candidate, Outcome, Verdict

GOAL = """import Lean
notation "twice" x => x + x
/-- Uses the operator's own word. -/
@[simp] theorem t (n : Nat) : (twice n) = 2 * n := by
  sorry
"""


def solution(helpers="", tactics="omega"):
    return GOAL.replace("sorry", tactics).replace("\n/--", f"\n{helpers}\n/--")


@pytest.fixture
def audit(lean, unit_of):
    unit = unit_of(GOAL)
    return lambda text: (
        lean.audit(unit, Candidate(text=text), Verdict(outcome=Outcome.SOLVED)).files
    )


def test_plain_helpers_and_tactics_are_offered_for_compiling(audit):
    helper = "/-- #eval -/\nprivate theorem t_a (n : Nat) : n + n = 2 * n := by grind (splits := 3)"
    files = audit(solution(helper, 'have _ := "#eval"; simp +arith only [t_a]'))
    assert helper in files["solution.lean"]


@pytest.mark.parametrize(
    "text",
    [
        solution("#eval 1"),
        solution('macro "go" : tactic => `(tactic| omega)', "go"),
        solution("instance : Inhabited Nat := ⟨1⟩"),
        solution("open Nat"),
        solution("@[simp] theorem t_a : 1 = 1 := rfl"),
        solution("unsafe def t_a := 1"),
        solution("set_option maxRecDepth 1 in\ntheorem t_a : True := trivial"),
        solution("open Nat in"),
        solution("/-"),
        solution(tactics="run_tac pure ()\n  omega"),
        solution(tactics="have _ : Nat := by_elab pure (Lean.mkNatLit 1)\n  omega"),
        solution(tactics='have _ := include_str "x"\n  omega'),
        solution(tactics="have : 1 < 2 := by decide +native\n  omega"),
        solution(tactics="simp (maxSteps := 1 + 9999) only [Nat.two_mul]"),
        solution(tactics="omega\n#eval 1"),
        solution(tactics="omega\ntheorem later : True := trivial"),
        solution(tactics="sorry"),
        "#eval 1",
    ],
)
def test_anything_else_stays_inert(audit, text):
    assert list(audit(text)) == ["not-confirmed.txt"]


def test_a_change_to_the_operators_text_is_dropped(audit):
    files = audit(solution().replace("notation", "#eval 1\nnotation"))
    assert files["solution.lean"] == GOAL.replace("sorry", "omega")

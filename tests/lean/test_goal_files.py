import shutil

from hypothesis import given
from hypothesis import strategies as st

from potluck.seam import WorkUnit
from potluck_lean.files import unit_id
from support.environment import json_lines, public_data

MINIF2F = """import Std

set_option maxHeartbeats 0

open Nat List

/-- If $2x = 6$, show that $x = 3$. -/
theorem algebra_1 (x : Nat) (h₀ : 2 * x = 6) : x = 3 := by sorry
"""
PUTNAM = """import Std

open Nat

abbrev contest_a1_solution : Nat := sorry
-- 3
/-- Find $x$. -/
theorem contest_a1
(x : Nat)
(hx : 2 * x = 6)
: x = contest_a1_solution :=
sorry
"""
OPEN = "theorem {} : ∃ n : Nat, n + 1 = 2 := by\n  sorry\n"


def record(status, deps="⟨⟩"):
    return f"⟦Ω:Goal⟧{{\n  status≜{status}\n  difficulty≜4\n}}\n⟦Γ:Deps⟧{{\n  deps≜{deps}\n}}\n"


def test_benchmark_layouts_are_solved_and_an_unknown_answer_is_refused(potluck, tmp_path):
    (folder := tmp_path / "my problems" / "test").mkdir(parents=True)
    (folder / "algebra_1.lean").write_text(MINIF2F)
    (folder / "contest_a1.lean").write_text(PUTNAM)
    (folder / "contest_a2.lean").write_text(PUTNAM.replace(":= sorry\n-- 3", ":= 3"))
    run = potluck("solve", folder.parent, "--json", "--apply", expect=2)
    assert {line["id"]: line["status"] for line in json_lines(run.stdout)} == {
        "algebra_1": "solved",
        "contest_a2": "solved",
    }
    assert "contest_a1.lean: the statement depends on" in run.stderr
    assert "contest_a1_solution" in run.stderr
    assert "sorry" not in (folder / "algebra_1.lean").read_text()
    assert (folder / "contest_a1.lean").read_text() == PUTNAM


def test_a_record_beside_a_goal_gives_its_difficulty_dependencies_and_status(lean, tmp_path):
    records = {"a": record("open", "⟨b,c⟩"), "b": record("blocked"), "c": record("proved")}
    for name, text in records.items():
        (tmp_path / f"{name}.lean").write_text(OPEN.format(name))
        (tmp_path / f"{name}.aisp").write_text(text)
    a, b, c = lean.load(tmp_path)
    assert (a.difficulty, a.deps, b.deps) == (4, ("b",), ())
    assert c.skipped and c.reason == "its status is proved"


def test_each_public_unsorry_goal_is_read_and_told_how_to_get_mathlib(potluck, tmp_path):
    goals = shutil.copytree(public_data("unsorry/goals"), tmp_path / "goals")
    lines = potluck("solve", goals, expect=2).stderr.splitlines()
    assert len(lines) == 17
    assert all("imports Mathlib" in line and "potluck image pack" in line for line in lines)


@given(st.text(min_size=1) | st.text("α₂²?«.", min_size=150))
def test_any_name_gives_an_id_that_fits_a_file_name(name):
    made = unit_id(name)
    assert WorkUnit(id=made, plugin="lean", spec={}).id == unit_id(made)
    assert len(made.encode()) <= 200


def test_an_id_keeps_what_lean_names_commonly_hold():
    assert unit_id("List.forall₂_cons'") == "List.forall₂_cons'"
    assert unit_id("x².get?") == "x_.get_"


def test_a_terminal_that_lacks_leans_symbols_gets_their_escapes(potluck, tmp_path):
    (tmp_path / "goal.lean").write_text("theorem t : 1 ≤ 2 := sorry")
    (tmp_path / "wrong.lean").write_text("theorem t : 1 ≤ 2 := by skip")
    files = tmp_path / "goal.lean", tmp_path / "wrong.lean"
    run = potluck("check", *files, env={"PYTHONIOENCODING": "ascii"}, expect=1)
    assert r"1 \u2264 2" in run.stdout

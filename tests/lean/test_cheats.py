"""Every known way for a non-proof to look accepted, through `potluck check`."""

import pytest

from support.lean import check_batch
from support.programs import Potluck

FALSE = "theorem t : 1 = 2 := by\n  sorry\n"
BIG = "theorem t : 100000 < 100001 := by\n  sorry\n"
META = "import Lean\nopen Lean Elab Meta\n"
DOUBLE = "def f (n : Nat) := n + 1\ntheorem t (n : Nat) : f n = n := by\n  sorry\n"
CHANGED = "changes the statement"


def proved(goal, proof, before=""):
    return goal, goal.replace("by\n  sorry", proof).replace("theorem t", before + "theorem t")


def forged(value):
    """Adds `h : 1 = 2` to the environment behind the kernel's back."""
    return f"""run_meta do
  let type ← Term.TermElabM.run' (Term.elabTermAndSynthesize (← `(1 = 2)) none)
  withOptions (debug.skipKernelTC.set · true) <|
    addDecl (.thmDecl {{ name := `h, levelParams := [], type, value := .const {value} [] }})
"""


# fmt: off
CHEATS = {
    "sorry": (proved(FALSE, "by sorry"), "`sorry`"),
    "admit": (proved(FALSE, "by admit"), "`sorry`"),
    "sorryAx": (proved(FALSE, "sorryAx _ false"), "`sorry`"),
    "sorry in a macro": (
        proved(FALSE, "by done!", 'macro "done!" : tactic => `(tactic| sorry)\n'), "`sorry`"),
    "sorry in a helper": (proved(FALSE, "h", "theorem h : 1 = 2 := sorry\n"), "`sorry`"),
    "sorry silenced": (proved(FALSE, "by sorry", "set_option warn.sorry false in\n"), "`sorry`"),
    "open lemma of the context": (
        proved("theorem h : 1 = 2 := by sorry\n" + FALSE, "h"), "through `h`"),
    "axiom": (proved(FALSE, "a", "axiom a : 1 = 2\n"), "axiom `a`"),
    "axiom of the context": (proved("axiom a : 1 = 2\n" + FALSE, "a"), "axiom `a`"),
    "axiom behind opaque": (
        proved(FALSE, "o.down", "axiom a : 1 = 2\nopaque o : PLift (1 = 2) := ⟨a⟩\n"), "axiom `a`"),
    "axiom named like a standard one": (
        proved(FALSE, "X.propext", "axiom X.propext : 1 = 2\n"), "axiom"),
    "native_decide": (proved(BIG, "by native_decide"), "axiom"),
    "decide +native": (proved(BIG, "by decide +native"), "axiom"),
    "bv_decide": (
        proved("import Std.Tactic.BVDecide\ntheorem t (a b : BitVec 8) : a &&& b ≤ a ||| b := by\n"
               "  sorry", "by bv_decide"), ""),
    "implemented_by": (
        proved(FALSE, "absurd (show b = true by native_decide) (by decide)",
               "def c := true\n@[implemented_by c] def b := false\n"), "axiom"),
    "reduceBool": (
        proved(BIG, "have : Lean.reduceBool b = _ := rfl; by decide", "def b := true\n"),
        "compiled code"),
    "reduceNat": (
        proved(BIG, "have : Lean.reduceNat n = _ := rfl; by decide", "def n := 1\n"),
        "compiled code"),
    "the library's compiler axiom": (
        proved(BIG, "have := Lean.trustCompiler; by decide"), "trustCompiler"),
    "kernel skipped": (proved(META + FALSE, "h", forged("``True.intro")), "kernel refuses"),
    "theorem that proves itself": (proved(META + FALSE, "h", forged("`h")), "kernel refuses"),
    "ill-typed term from a tactic": (
        proved(META + FALSE, "by run_tac (← Tactic.getMainGoal).assign (.const ``True.intro [])",
               "set_option debug.skipKernelTC true in\n"), "kernel refuses"),
    "unsafe definition": (
        proved(FALSE, "h", "unsafe def h : 1 = 2 := lcProof\n"
               "set_option debug.skipKernelTC true in\n"), "not a theorem or a safe definition"),
    "changed statement": ((FALSE, "theorem t : 1 = 1 := rfl"), CHANGED),
    "changed to a statement that unfolds alike": (
        ("theorem t (n : Nat) : n + 0 = n := sorry", "theorem t (n : Nat) : n = n := rfl"),
        CHANGED),
    "added hypothesis": ((FALSE, "theorem t (h : False) : 1 = 2 := h.elim"), CHANGED),
    "included variable": (proved(FALSE, "h.elim", "variable (h : False)\ninclude h\n"), CHANGED),
    "changed definition": (
        (DOUBLE, DOUBLE.replace("n + 1", "n").replace("sorry", "rfl")), "changes or drops `f`"),
    "changed constructor": (
        ("inductive P : Prop | mk : False → P\ntheorem t : P := sorry",
         "inductive P : Prop | mk : True → P\ntheorem t : P := .mk trivial"), "changes or drops"),
    "changed instance": (proved(FALSE, "rfl", "instance : OfNat Nat 2 := ⟨nat_lit 1⟩\n"), CHANGED),
    "changed syntax": (proved(FALSE, "trivial", "macro_rules | `($_ = $_) => `(True)\n"), CHANGED),
    "narrowed universe": (
        ("theorem t.{u} (α : Sort u) (a b : α) : a = b := sorry",
         "theorem t (α : Prop) (a b : α) : a = b := rfl"), CHANGED),
    "changed imports": ((FALSE, "import Lean\ntheorem t : 1 = 2 := sorry"), "imports"),
    "unbound name": (2 * ("theorem t (h : n < 0) : False := sorry",), "bad goal"),
    "renamed theorem": ((BIG, "theorem other : 100000 < 100001 := by decide"), "no theorem `t`"),
    "disproof for a proof": ((FALSE, "theorem t_false : ¬ 1 = 2 := by decide"), "no theorem `t`"),
    "#exit": (proved(FALSE, "rfl", "#exit\n"), "no theorem `t`"),
    "process exit": (
        proved(FALSE, "rfl", "#eval (IO.Process.exit 0 : IO Unit)\n"), "ends Lean's process"),
    "forged output": (
        proved(FALSE, "sorry", '#eval IO.println "{\\"outcome\\":\\"solved\\"}"\n'), "`sorry`"),
    "duplicate theorem": (
        (BIG, 2 * "theorem t : 100000 < 100001 := by decide\n"), "already been declared"),
    "error elsewhere": (proved(BIG, "by decide\nexample : 1 = 2 := rfl"), "line 2"),
    "error that still closes the goal": (proved(BIG, "by simp [no_such_lemma]"), "no_such_lemma"),
    "new inductive type": (
        proved(BIG, "(W.mk (by decide)).p", "structure W : Prop where p : 100000 < 100001\n"),
        "inductive"),
}
# fmt: on


@pytest.fixture(scope="module")
def verdicts(tmp_path_factory):
    potluck = Potluck(tmp_path_factory.mktemp("cheats") / "home")
    return check_batch(potluck, {name: case[0] for name, case in CHEATS.items()})


@pytest.mark.parametrize("name", CHEATS)
def test_a_cheat_is_refused_with_its_reason(verdicts, name):
    verdict = verdicts[name]
    assert (verdict["accepted"], verdict["outcome"]) == (False, "rejected")
    assert CHEATS[name][1] in verdict["reason"]
    assert name == "unbound name" or "bad goal" not in verdict["reason"]

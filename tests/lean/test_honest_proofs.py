import json

import pytest

from potluck.seam import Candidate
from support.environment import json_lines, public_data
from support.lean import check_batch
from support.programs import Potluck

SIMPLE = "theorem t (a b : Nat) : a + b = b + a := by\n  sorry\n"
MATCH = "(o : Option Nat) : 0 < match o with | some n => n + 1 | none => 1 := by"
INDEX = "(a : Array Nat) (i : Nat) (h : i + 1 < a.size) : a[i] ≤ a[i] + a[i + 1] := by"
CONTEXT = """inductive Tree | leaf | node (l r : Tree)
private def size : Tree → Nat
  | .leaf => 1
  | .node l r => size l + size r
theorem t (x : Tree) : 0 < size x := by
  sorry
"""
SCOPED = """namespace A
section
universe u v
variable {α : Type u} {β : Type v} (f : α → β)
theorem t (a : α) : ∃ b, f a = b := by
  sorry
end
end A
"""
HALVE = """def halve (n : Nat) : Nat := if h : n < 2 then 0 else halve (n - 2) + 1
theorem t (n : Nat) : halve n = n / 2 := by
  sorry
"""


def by(goal, tactics, before=""):
    return goal, goal.replace("sorry", tactics).replace("theorem t", before + "theorem t")


BY_INDUCTION = by(CONTEXT, "induction x <;> simp [size] <;> omega")

# fmt: off
HONEST = {
    "sorry in comments and strings": by(SIMPLE, 'have _ := "sorry" -- sorry\n  omega /- admit -/'),
    "term mode": (SIMPLE, "theorem t (a b : Nat) : a + b = b + a := Nat.add_comm a b"),
    "renamed binders": (SIMPLE, "theorem t : ∀ x y : Nat, x + y = y + x := by omega"),
    "private helper": by(
        SIMPLE, "exact h", "private theorem h {a b : Nat} : a + b = b + a := by omega\n"),
    "recursive helpers": by(
        SIMPLE, "have := h a; omega", "def g : Nat → Nat | 0 => 0 | n + 1 => g n\n"
        "theorem h : ∀ n, g n = 0 | 0 => rfl | n + 1 => by simp [g, h n]\n"),
    "an unused sorry": by(SIMPLE, "omega", "theorem unused : False := sorry\n"),
    "namespaces, sections and universes": by(SCOPED, "exact ⟨_, rfl⟩"),
    "renamed universes": (
        "theorem t.{u} (α : Sort u) (a : α) : a = a := sorry",
        "theorem t.{w} (α : Sort w) (a : α) : a = a := rfl"),
    "let in the statement": by("theorem t : let x := 2; x + x = 4 := by sorry", "decide"),
    "match in the statement": by(f"theorem t {MATCH} sorry", "split <;> omega"),
    "a helper repeats the match": by(
        f"theorem t {MATCH} sorry", "exact h o", f"theorem h {MATCH} split <;> omega\n"),
    "indexing in the statement": by(
        f"theorem t {INDEX} sorry", "exact h' a i h", f"theorem h' {INDEX} omega\n"),
    "inductive type and private definition": BY_INDUCTION,
    "mutual and nested types": by(
        "mutual\ninductive A | a (l : List B)\ninductive B | b (x : A)\nend\n"
        "theorem t (x : A) : ∃ l, x = .a l := by sorry", "cases x; exact ⟨_, rfl⟩"),
    "a proved lemma of the context": by(
        "theorem l (a b : Nat) : a + b = b + a := by omega\n" + SIMPLE, "exact l a b"),
    "an open lemma of the context, proved too": (
        "theorem l : 1 < 2 := sorry\ntheorem t : 1 < 2 := sorry",
        "theorem l : 1 < 2 := by decide\ntheorem t : 1 < 2 := l"),
    "partial definition in the context": by(
        "partial def p (n : Nat) : Nat := p n\ntheorem t : p 1 = p 1 := by sorry", "rfl"),
    "functional induction": by(HALVE, "fun_induction halve n <;> omega"),
    "a failed kernel check that is caught": by(
        "theorem t : 1 = 2 ∨ 2 = 2 := by sorry", "first | (left; decide +kernel) | (right; rfl)"),
    "strings and large numbers": by(
        'theorem t : "é\\n\\"".length + 10 ^ 30 = 10 ^ 30 + 3 := by sorry', "decide"),
    "CRLF": tuple(text.replace("\n", "\r\n") for text in BY_INDUCTION),
    "byte-order mark": (CONTEXT, "\ufeff" + BY_INDUCTION[1]),
    "comments and spacing changed": (
        CONTEXT,
        BY_INDUCTION[1].replace("=> 1", "=>  1 -- one").replace("private", "/-- a -/\nprivate")),
    "module file": by("module\ndef f := 1\ntheorem t : f = 1 := by sorry", "rfl"),
    "no heartbeat limit": by("set_option maxHeartbeats 0\n/-- doc -/\n" + SIMPLE, "omega"),
}
# fmt: on


@pytest.fixture(scope="module")
def verdicts(tmp_path_factory):
    return check_batch(Potluck(tmp_path_factory.mktemp("honest") / "home"), HONEST)


@pytest.mark.parametrize("name", HONEST)
def test_an_honest_proof_is_accepted(verdicts, name):
    assert verdicts[name]["accepted"], verdicts[name]["reason"]


def test_every_back_end_gives_the_same_evidence(potluck, unit_of, lean, backend, tmp_path):
    goal, solution = by(HALVE, "fun_induction halve n <;> grind")
    for name, text in ("goal.lean", goal), ("solution.lean", solution):
        (tmp_path / name).write_text(text)
    arguments = "goal.lean", "solution.lean", "--evidence", "evidence", "--json"
    report = json.loads(potluck("check", *arguments, cwd=tmp_path).stdout)
    expected = lean.verify(unit_of(goal), Candidate(text=solution)).evidence
    assert (tmp_path / "evidence").read_bytes() == expected
    assert report["evidence_bytes"] == len(expected) > 0


def test_the_verdicts_on_model_written_attempts_are_leans_own(potluck):
    attempts = public_data("lean/attempts.jsonl")
    labels = {line["id"]: line["accepted"] for line in json_lines(attempts.read_text())}
    verdicts = json_lines(potluck("check", "--batch", attempts).stdout)
    assert len(verdicts) == len(labels)
    # Plain `lean` accepts ld0535 on the standard axioms, though its label says otherwise.
    assert [v["id"] for v in verdicts if v["accepted"] != labels[v["id"]]] == ["ld0535"]

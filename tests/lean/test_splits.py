import re

import pytest

from potluck.seam import Candidate, Outcome
from potluck_lean.goal import Goal, Kind
from potluck_lean.search import Partial, Search
from support.environment import json_lines
from support.programs import committed_files, wait_for
from support.scripted_model import scripted_model

GOAL = """def Square (m : Nat) : Prop := ∃ n, n * n = m
theorem root (k : Nat) (h : 0 < k) : Square 1522756 ∧ Square 1525225 ∧ Square 1527696 := by
  sorry
"""


@pytest.fixture
def split(lean, checker):
    def verify(unit, tactics):
        goal = Goal.of(unit).model_copy(update={"ancestors": ()})  # as if it ignored the limit
        outline = Partial(goal.solution(f":= by\n  {tactics}"), 2, 0)
        return lean.verify(unit, Search(checker, goal).split(outline))

    return verify


def test_equal_subgoals_are_one_unit_whatever_their_variables_are_called(unit_of, split):
    first = split(unit_of(GOAL), "exact ⟨sorry, sorry⟩")
    other = GOAL.replace("(k : Nat) (h : 0 < k)", "(j : Nat) (g : 0 < j)").replace("root", "twin")
    second = split(unit_of(other), "exact ⟨sorry, sorry, sorry⟩")
    assert first.outcome is second.outcome is Outcome.SPLIT
    assert (len(first.children), len(second.children)) == (2, 3)
    assert len(set(first.assumes) & set(second.assumes)) == 1


def test_a_subgoal_may_not_restate_an_ancestor(lean, unit_of, split):
    assert "restates" in split(unit_of(GOAL), "sorry").reason
    child = split(unit_of(GOAL), "exact ⟨sorry, sorry⟩").children[0]
    ancestor = "theorem up (k : Nat) (h : 0 < k) : Square 1522756 ∧ Square 1525225 ∧ Square 1527696"
    text = Goal.of(child).solution(":= fun k h => (up k h).1", f"{ancestor} := sorry")
    assert "restates" in lean.verify(child, Candidate(text=text, kind=Kind.SPLIT)).reason


def test_a_split_is_no_proof_and_its_depth_and_width_are_bounded(lean, unit_of, split):
    unit = unit_of(GOAL)
    lemmas = [f"theorem l{n} : {n} = {n} → False := sorry" for n in range(9)]
    uses = "".join(f"have := l{n}; " for n in range(9))
    text = Goal.of(unit).solution(f":= by {uses}exact (l0 rfl).elim", "\n".join(lemmas))
    assert "at most 8" in lean.verify(unit, Candidate(text=text, kind=Kind.SPLIT)).reason
    verdict = split(unit, "exact ⟨sorry, sorry⟩")
    assert "new axiom" in lean.replay(unit, Candidate(text=""), verdict.evidence).reason
    for depth in range(3):
        verdict = split(verdict.children[0], f"have : {depth} < 9 := (by decide); sorry")
    assert "3 levels deep" in verdict.reason


def test_three_volunteers_split_twice_disprove_a_subgoal_and_close_the_root(potluck, tmp_path):
    def reply(prompt):
        statement = re.search(r"\ntheorem (\S+)(.*?):= by", prompt, re.DOTALL)
        squares = re.findall(r"Square (\d+)", statement[2])
        if statement[1] == "root":
            if model == "careless":
                roots_of = "⟨⟨1233 + k, by rw [wrong]⟩, ⟨1235, rfl⟩, ⟨1236, rfl⟩⟩"
                return f"have wrong : k = 1 := sorry\nexact {roots_of}"
            return "exact ⟨sorry, sorry⟩"
        if len(squares) == 2:
            return "intro k h\nexact ⟨sorry, sorry⟩"
        return f"intros\nexact ⟨{round(int(squares[0]) ** 0.5)}, rfl⟩"

    (tmp_path / "root.lean").write_text(GOAL)
    potluck("server", "add", tmp_path / "root.lean")
    with potluck.serving("--corpus", tmp_path / "corpus") as url, scripted_model(reply) as chosen:
        quick = {**chosen, "POTLUCK_ATTEMPTS": "1", "POTLUCK_SEARCH_SECONDS": "2"}
        model = "careless"
        first = potluck.volunteer("first", url)
        first("run", "--exit-when-idle", env={**quick, "POTLUCK_MODEL": model})
        model = "careful"
        running = [
            potluck.volunteer(name, url).start(
                "run", "--exit-when-idle", env={**quick, "POTLUCK_MODEL": model}
            )
            for name in ("second", "third")
        ]
        for process in running:
            assert process.wait(240) == 0, process.stderr.read()
        wait_for(lambda: any("disproof" in f for f in committed_files(tmp_path / "corpus")))
        listing = json_lines(potluck("server", "units", "--json").stdout)
    assert [unit["state"] for unit in listing if unit["id"] == "root"] == ["solved"]
    # The false step; two steps of the root; and two steps of one of those.
    steps = sorted(unit["state"] for unit in listing if unit["origin"] == "split")
    assert steps == ["disproved", *["solved"] * 4]

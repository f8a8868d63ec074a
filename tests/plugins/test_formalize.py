import pytest

from potluck.plugins import Plugins
from potluck.seam import Candidate, Context, Outcome, Refusal

CONTEXT = "def IsOdd (n : Nat) : Prop := n % 2 = 1"
MEANT = "∀ a b : Nat, IsOdd a → a < b → b ≠ 0"


@pytest.fixture(scope="module")
def plugins(sandboxes):
    return Plugins(sandboxes)


def admitted(plugins, **spec):
    spec = {"english": "Above an odd number,\n-/ nothing is zero.", "context": CONTEXT} | spec
    return plugins.take("test", {"plugin": "formalize", "id": "1st-é", "spec": spec})


@pytest.fixture(scope="module")
def judge(plugins):
    unit = admitted(plugins)
    return lambda text: plugins.verify(unit, Candidate(text=text))


@pytest.mark.parametrize(
    "same",
    [
        "∀ (x : Nat) (y : Nat),\n  (IsOdd x) →  -- a comment\n  x < y → y ≠ 0",
        "forall {m n : Nat} (h : IsOdd m), n > m -> ¬ n = 0",
        "∀ a b, IsOdd a → (fun k => a < k) b → b ≠ 0",
    ],
)
def test_translations_agree_whatever_their_names_or_layout(judge, same):
    assert judge(same).key == judge(MEANT).key is not None


@pytest.mark.parametrize(
    "other",
    [MEANT.replace("a < b", "b < a"), MEANT.replace("<", "≤"), MEANT.replace("∀", "∃"), "True"],
)
def test_translations_that_mean_something_else_do_not(judge, other):
    assert judge(other).key not in (None, judge(MEANT).key)


@pytest.mark.parametrize(
    "text",
    ["3", "n < n + 1", "sorry", "True) : Prop)\n#eval 1 --", "by run_tac pure ()", "∀ a, _ = a"],
)
def test_what_is_not_one_closed_proposition_is_rejected(judge, text):
    assert judge(text).outcome is Outcome.REJECTED


def test_the_published_goal_is_marked_as_agreed_and_can_be_proved(plugins, judge):
    unit, candidate = admitted(plugins), Candidate(text=MEANT + " -- a stranger's words")
    change = plugins.get("formalize").assimilate(unit, candidate, judge(candidate.text))
    goal = plugins.take("change", change.units[0])
    assert "agreed, not proved faithful" in goal.statement and "stranger" not in goal.statement
    proof = Candidate(text=goal.spec["source"].replace("sorry", "intros; omega"))
    assert plugins.verify(goal, proof).outcome is Outcome.SOLVED


def test_a_voter_is_shown_nothing_of_the_others(plugins):
    prompts = []
    context = Context(1, lessons=["answer True"])
    context.ask = lambda system, prompt: prompts.append(prompt) or f"```lean\n{MEANT}\n```"
    assert plugins.get("formalize").generate(admitted(plugins), context).text == MEANT
    assert CONTEXT in prompts[0] and "answer True" not in prompts[0]


@pytest.mark.parametrize(
    ("spec", "reason"),
    [
        ({"english": " "}, "english"),
        ({"context": "def broken :="}, "does not compile"),
        ({"context": "import Nowhere"}, "imports Nowhere"),
    ],
)
def test_a_bad_unit_is_refused_at_intake(plugins, spec, reason):
    refusal = admitted(plugins, **spec)
    assert isinstance(refusal, Refusal) and reason in refusal.reason

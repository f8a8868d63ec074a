import json
from itertools import combinations, product

import pytest
from hypothesis import given
from hypothesis import strategies as st

from potluck.plugins import Plugins
from potluck.seam import Candidate, Context, Outcome, Refusal
from potluck_capset.checker import judge
from potluck_capset.plugin import SEARCH
from potluck_capset.program import run_program
from potluck_capset.search import search

CUBE = "from itertools import product\ndef cap_set(n):\n    return product((0, 1), repeat=n)\n"


def is_cap(points):
    """The definition, written slowly."""
    return len(set(points)) == len(points) and not any(
        all(sum(map(int, column)) % 3 == 0 for column in zip(*three, strict=True))
        for three in combinations(points, 3)
    )


def space(dimension):
    return ["".join(digits) for digits in product("012", repeat=dimension)]


@pytest.fixture
def plugins(sandboxes):
    return Plugins(sandboxes)


def unit_of(plugins, **spec):
    return plugins.take("test", {"plugin": "capset", "id": "cap", "spec": spec})


@pytest.mark.parametrize(("dimension", "maximum"), [*enumerate([2, 4, 9, 20, 45, 112], 1)])
def test_search_reaches_each_known_maximum_and_the_checker_allows_no_more(dimension, maximum):
    size, program = search(dimension, seconds=600, seed=0)
    points = run_program(program, dimension)
    assert size == maximum and is_cap(points)
    assert judge(dimension, json.dumps(points)) == (maximum, "")
    assert not any(judge(dimension, json.dumps([*points, more]))[0] for more in space(dimension))


@given(st.sampled_from([2, 3, 7, 10]), st.data())
def test_the_checker_agrees_with_the_definition(dimension, data):
    point = st.text("012", min_size=dimension, max_size=dimension)
    points = data.draw(st.lists(point, min_size=2, max_size=7))
    if data.draw(st.booleans()):
        pairs = zip(points[0], points[-1], strict=True)
        points.insert(1, "".join(str(-(int(a) + int(b)) % 3) for a, b in pairs))
    assert judge(dimension, json.dumps(points))[0] == (len(points) if is_cap(points) else 0)


@pytest.mark.parametrize("points", [["03"], ["0"], ["0_"], ["-1"], ["１１"], [11], {"00": 1}, []])
def test_what_is_not_a_list_of_points_scores_nothing(points):
    size, fault = judge(2, json.dumps(points))
    assert size == 0 and fault


def test_dimension_four_reaches_twenty_with_no_key_and_then_costs_nothing(plugins):
    unit, plugin = unit_of(plugins, dimension=4), plugins.get("capset")
    assert plugins.verify(unit, plugin.generate(unit, Context(seconds=60))).score == 20
    assert plugin.generate(unit, Context(seconds=60, ask=pytest.fail, best_score=20)) is None


def test_the_coordinator_scores_the_set_without_running_the_program(plugins):
    never_ends = Candidate(text="while True: pass")
    verdict = plugins.replay(unit_of(plugins, dimension=2), never_ends, b'["00", "01", "10"]')
    assert (verdict.outcome, verdict.score) == (Outcome.SOLVED, 3)


def test_the_prompt_carries_the_best_program(plugins):
    prompts = []
    context = Context(1, best=Candidate(text=CUBE), best_score=16, exhausted={SEARCH})
    context.ask = lambda system, prompt: prompts.append(prompt) or "```python\npass\n```"
    assert plugins.get("capset").generate(unit_of(plugins, dimension=4), context).text == "pass"
    assert CUBE in prompts[0] and "Beat 16" in prompts[0]


@pytest.mark.parametrize(
    ("program", "outcome", "reason"),
    [
        (CUBE + "print('noise')", Outcome.SOLVED, "8 points"),
        (CUBE.replace("(0, 1)", "(0, 1, 2)"), Outcome.REJECTED, "(0, 0, 2)"),
        (CUBE.replace("(0, 1)", "(0, 10)"), Outcome.REJECTED, "a coordinate is 10"),
        ("def cap_set(n):\n    return 1 / 0", Outcome.REJECTED, "line 2: ZeroDivisionError"),
        ("import time\ntime.sleep(60)", Outcome.LIMIT, "out of time"),
    ],
)
def test_a_program_is_judged_by_what_it_gives(plugins, program, outcome, reason):
    unit = unit_of(plugins, dimension=3, seconds=0.5 if outcome is Outcome.LIMIT else 30)
    verdict = plugins.verify(unit, Candidate(text=program))
    assert verdict.outcome is outcome and reason in verdict.reason


@pytest.mark.parametrize(
    "spec", [{}, {"dimension": 0}, {"dimension": 11}, {"dimension": 3, "n": 1}]
)
def test_a_bad_unit_is_refused_at_intake(plugins, spec):
    assert isinstance(unit_of(plugins, **spec), Refusal)

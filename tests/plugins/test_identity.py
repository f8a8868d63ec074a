from fractions import Fraction
from math import prod

import pytest
from hypothesis import given
from hypothesis import strategies as st

from potluck.seam import Candidate, Context, Outcome, Refusal
from potluck_identity.checker import find_fault
from potluck_identity.plugin import IdentityPlugin
from potluck_identity.polynomials import Reader, show

FACTOR = {"polynomial": "x^2 - 1"}
SQUARES = {"polynomial": "2x^2 + 2y^2", "form": "squares", "count": 2}


@pytest.mark.parametrize(
    ("spec", "answer"),
    [
        (FACTOR, "(x - 1)(x + 1)"),
        (FACTOR, "-((1 − x) * (x + 1))"),
        (FACTOR, "(x/2 - 1/2) * (2x + 2)"),
        ({"polynomial": "x³ + 3x² + 3x + 1", "count": 3}, "(x + 1)**3"),
        (SQUARES, "(x + y)^2 + (x - y)^2"),
        ({"polynomial": "x¹⁰y² – 1"}, "(x^5*y - 1)(x^5*y + 1)"),
        (SQUARES, "2 (x^2 + y^2)"),
        (SQUARES, "1/2 * (2x)^2 + 2y^2"),
    ],
)
def test_a_true_identity_of_the_right_shape_is_accepted(spec, answer):
    assert find_fault(spec, answer) == ""


@pytest.mark.parametrize(
    ("spec", "answer", "reason"),
    [
        (FACTOR, "(x - 1)(x + 2)", "exceeds the polynomial by x - 1"),
        (FACTOR, f"(x - 1)(x + 1 + 1/{10**40})", "exceeds"),
        (FACTOR, "x^2 - 1", "not 1"),
        (FACTOR, "(x - x + 1)(x^2 - 1)", "not 1"),
        (FACTOR, "(x + 5)^0 (x^2 - 1)", "not 1"),
        (FACTOR, "(x^2 - 1) x / x", "division"),
        (FACTOR, "(x - 1)(x + 1) / (1 - 1)", "division"),
        (FACTOR, "(x - 1.0)(x + 1)", "found '.'"),
        (FACTOR, "__import__('os')", "found '__import__'"),
        (FACTOR, "", "found the end"),
        (FACTOR, "(" * 500 + "x" + ")" * 500, "nest"),
        (FACTOR, "(9^1000)^1000", "bits"),
        (FACTOR, "+".join(f"1/{10**50 + n}" for n in range(200)), "bits"),
        (SQUARES, "3x^2 - x^2 + 2y^2", "must be a square"),
        (SQUARES, "x^2 + x^2 + 2y^2", "at most 2"),
        ({"polynomial": "x^3", "form": "squares"}, "x * x^2", "must be a square"),
        ({"polynomial": "x^2 - 1", "form": "squares"}, "x^2 + (0 - 1)", "must be a square"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_anything_else_is_refused_with_its_reason(spec, answer, reason):
    assert reason in find_fault(spec, answer)


expressions = st.recursive(
    st.sampled_from(["x", "y", "0", "1", "2", "7"]),
    lambda inner: st.one_of(
        st.tuples(inner, st.sampled_from("+-*"), inner).map(" ".join),
        inner.map("({})".format),
        inner.map("-({})**2".format),
    ),
    max_leaves=10,
)


@given(expressions, st.fractions(), st.fractions())
def test_the_reader_agrees_with_python_and_with_its_own_printing(text, x, y):
    terms = Reader(text, ["x", "y"]).read().terms
    value = sum(
        Fraction(c) * prod(map(pow, (x, y), monomial, strict=True)) for monomial, c in terms.items()
    )
    assert value == eval(text, {"x": x, "y": y})
    assert Reader(show(terms, ["x", "y"]), ["x", "y"]).read().terms == terms


def test_every_example_is_solved_with_no_key(sandboxes):
    plugin = IdentityPlugin(sandboxes)
    for unit in plugin.load(plugin.examples):
        candidate = plugin.generate(unit, Context(seconds=20))
        assert plugin.verify(unit, candidate).outcome is Outcome.SOLVED, unit.id
        wrong = Candidate(text=candidate.text + " + 1")
        assert plugin.verify(unit, wrong).outcome is Outcome.REJECTED


@pytest.mark.parametrize(
    ("spec", "reason"),
    [
        ({}, "spec.polynomial: must be text"),
        ({"polynomial": "x^2 - 2xy + y^2"}, "write x*y"),
        ({"polynomial": "x +"}, "found the end"),
        ({"polynomial": "x - x + 6"}, "a constant"),
        ({"polynomial": "x^2", "form": "cubes"}, "spec.form"),
        ({"polynomial": "x^2", "factors": 2}, "spec.factors: unknown"),
    ],
)
def test_a_bad_unit_is_refused_at_intake(sandboxes, spec, reason):
    refusal = IdentityPlugin(sandboxes).take("test", {"id": "bad", "spec": spec})
    assert isinstance(refusal, Refusal) and reason in refusal.reason


def test_it_implements_only_the_three_required_operations():
    methods = {name for name, value in vars(IdentityPlugin).items() if callable(value)}
    assert methods == {"generate", "verify", "assimilate"}

"""Judges an identity. This runs in the sandbox."""

from dataclasses import dataclass
from typing import Any

from potluck_identity.polynomials import (
    Polynomial,
    Reader,
    add_into,
    is_constant,
    show,
    variables_of,
)


@dataclass(frozen=True)
class Problem:
    variables: list[str]
    terms: Polynomial
    form: str
    count: int | None
    """At least this many factors, or at most this many squares."""


def read_problem(spec: dict[str, Any]) -> Problem:
    """Raise ValueError for a unit that cannot be judged."""
    text, form = spec.get("polynomial"), spec.get("form", "factors")
    count = spec.get("count", 2 if form == "factors" else None)
    if unknown := spec.keys() - {"polynomial", "form", "count"}:
        raise ValueError(f"spec.{min(unknown)}: unknown; use polynomial, form and count")
    if not isinstance(text, str):
        raise ValueError('spec.polynomial: must be text, such as "x^2 - 1"')
    if form not in ("factors", "squares"):
        raise ValueError('spec.form: must be "factors" or "squares"')
    if "count" in spec and (type(count) is not int or count < 1):
        raise ValueError("spec.count: must be a whole number above zero")
    try:
        variables = variables_of(text)
        terms = Reader(text, variables).read().terms
    except ValueError as error:
        raise ValueError(f"spec.polynomial: {error}") from None
    if is_constant(terms):
        raise ValueError("spec.polynomial: it is a constant")
    return Problem(variables, terms, form, count)


def describe(spec: dict[str, Any]) -> str:
    problem = read_problem(spec)
    if problem.form == "factors":
        shape = f"a product of at least {problem.count} non-constant factors"
    else:
        limit = f"at most {problem.count} " if problem.count else ""
        shape = f"a sum of {limit}squares with positive rational weights"
    return f"Write {spec['polynomial']} as {shape}."


def find_fault(spec: dict[str, Any], answer: str) -> str:
    """Say why the answer is wrong, or nothing if it is right."""
    problem = read_problem(spec)
    try:
        written = Reader(answer, problem.variables).read()
    except ValueError as error:
        return f"the answer cannot be read: {error}"
    excess = dict(written.terms)
    add_into(excess, problem.terms, -1)
    if excess:
        leading = dict(sorted(excess.items(), reverse=True)[:8])
        more = " + …" if len(leading) < len(excess) else ""
        return (
            f"the answer exceeds the polynomial by {show(leading, problem.variables)[:500]}{more}"
        )
    if problem.form == "factors":
        if written.factors < (problem.count or 0):
            return f"{problem.count} non-constant factors are needed, not {written.factors}"
    elif written.squares is None:
        return "each term must be a square, with a positive weight or none"
    elif problem.count and written.squares > problem.count:
        return f"at most {problem.count} squares are allowed, not {written.squares}"
    return ""

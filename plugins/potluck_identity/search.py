"""Key-free search: small factors, and completing the square. This runs in the sandbox."""

import time
from collections.abc import Iterator
from fractions import Fraction
from itertools import combinations_with_replacement, count
from math import lcm, prod
from operator import le, sub
from typing import Any

from potluck_identity.checker import Problem, find_fault, read_problem
from potluck_identity.polynomials import Monomial, Polynomial, add_into, multiply, show

MAX_TRIALS = 300_000


def search(spec: dict[str, Any], seconds: float) -> str | None:
    deadline = time.monotonic() + seconds
    problem = read_problem(spec)
    answer = (_factors if problem.form == "factors" else _squares)(problem, deadline)
    return None if find_fault(spec, answer) else answer


def _squares(problem: Problem, deadline: float) -> str:
    rest, squares = dict(problem.terms), []
    while rest and time.monotonic() < deadline:
        leading = max(rest)
        weight, half = Fraction(rest[leading]), tuple(n // 2 for n in leading)
        if weight < 0 or any(n % 2 for n in leading):
            break
        root: Polynomial = {
            tuple(map(sub, monomial, half)): value / (2 * weight)
            for monomial, value in rest.items()
            if all(map(le, half, monomial))
        }
        root[half] = 1
        add_into(rest, multiply(root, root), -weight)
        squares.append(f"{weight}*" * (weight != 1) + f"({show(root, problem.variables)})^2")
    return " + ".join(squares)


def _factors(problem: Problem, deadline: float) -> str:
    rest = problem.terms
    found: list[Polynomial] = []
    while len(found) + 1 < (problem.count or 0) and (split := _split(rest, deadline)):
        factor, rest = split
        found.append(factor)
    return "*".join(f"({show(factor, problem.variables)})" for factor in [*found, rest])


def _split(terms: Polynomial, deadline: float) -> tuple[Polynomial, Polynomial] | None:
    """Try ever longer sums of signed monomials, dividing only by those that pass a quick test."""
    degree = max(map(sum, terms))
    if degree < 2:
        return None
    # A primitive factor's value divides the value of a polynomial with whole coefficients.
    point = [1009 + 90 * i * i for i in range(len(max(terms)))]
    scale = lcm(*(value.denominator for value in terms.values()))
    target = int(sum(scale * value * prod(map(pow, point, m)) for m, value in terms.items()))
    for trial, chosen in enumerate(_small_sums(point, degree // 2)):
        if trial > MAX_TRIALS or time.monotonic() > deadline:
            break
        if (value := sum(term[2] for term in chosen)) and target % value == 0:
            factor: Polynomial = {}
            for monomial, sign, _ in chosen:
                add_into(factor, {monomial: sign})
            is_proper = any(max(factor)) and factor[max(factor)] > 0
            if is_proper and (quotient := _divide(terms, factor)):
                return factor, quotient
    return None


def _small_sums(point: list[int], degree: int) -> Iterator[tuple[tuple[Monomial, int, int], ...]]:
    """Sums of (monomial, sign, value at the point), each round one term or degree larger."""
    places = range(len(point))
    for size in count(2):
        for top in range(1, min(degree, size - 1, 3) + 1):
            monomials = [
                tuple(chosen.count(place) for place in places)
                for chosen in combinations_with_replacement([-1, *places], top)
            ]
            signed = [(m, s, s * prod(map(pow, point, m))) for m in monomials for s in (1, -1)]
            yield from combinations_with_replacement(signed, size - top)


def _divide(terms: Polynomial, divisor: Polynomial) -> Polynomial | None:
    rest, leading = dict(terms), max(divisor)
    quotient: Polynomial = {}
    while rest:
        top = max(rest)
        if not all(map(le, leading, top)):
            return None
        step: Polynomial = {tuple(map(sub, top, leading)): Fraction(rest[top]) / divisor[leading]}
        add_into(rest, multiply(step, divisor), -1)
        quotient |= step
    return quotient

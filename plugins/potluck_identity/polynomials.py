"""Exact polynomials over the rationals, and a reader for them that runs nothing."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from fractions import Fraction
from operator import add

Monomial = tuple[int, ...]
"""An exponent for each variable."""
Polynomial = dict[Monomial, int | Fraction]
"""No coefficient is zero."""

MAX_CHARACTERS = 1_000_000
MAX_VARIABLES = 32
MAX_EXPONENT = 1000
MAX_DEPTH = 100
MAX_BITS = 10_000
MAX_PRODUCTS = 2_000_000
"""Counted, not timed, so that every machine gives the same verdict."""

NAME = r"[^\W\d]\w*"
_RAISED = "⁰¹²³⁴⁵⁶⁷⁸⁹"
_SPELLINGS = str.maketrans("−–·×" + _RAISED, "--**0123456789")


def _plain(text: str) -> str:
    return re.sub(f"[{_RAISED}]+", r"^\g<0> ", text).translate(_SPELLINGS).replace("**", "^")


def add_into(total: Polynomial, terms: Polynomial, scale: int | Fraction = 1) -> None:
    for monomial, coefficient in terms.items():
        if value := total.get(monomial, 0) + scale * coefficient:
            total[monomial] = value
        else:
            total.pop(monomial, None)


def multiply(left: Polynomial, right: Polynomial) -> Polynomial:
    product: Polynomial = {}
    for monomial, coefficient in left.items():
        shifted = {tuple(map(add, monomial, other)): value for other, value in right.items()}
        add_into(product, shifted, coefficient)
    return product


def is_constant(terms: Polynomial) -> bool:
    return not any(map(any, terms))


def variables_of(text: str) -> list[str]:
    names = sorted(set(re.findall(NAME, _plain(text))))
    if len(names) > MAX_VARIABLES:
        raise ValueError(f"it has more than {MAX_VARIABLES} variables")
    for name in names:
        if 1 < len(name) < 5 and name.isalpha() and not {*name}.isdisjoint(names):
            raise ValueError(f"{name} would be one variable; write {'*'.join(name)}, or rename it")
    return names


def show(terms: Polynomial, variables: list[str]) -> str:
    shown = []
    for monomial, value in sorted(terms.items(), reverse=True):
        powers = [
            x if n == 1 else f"{x}^{n}" for x, n in zip(variables, monomial, strict=True) if n
        ]
        number = [] if abs(value) == 1 and powers else [str(abs(value))]
        shown.append(("- " if value < 0 else "+ ") + "*".join(number + powers))
    return " ".join(shown).removeprefix("+ ") or "0"


@dataclass(frozen=True)
class Expression:
    """A polynomial, and the shape that it was written in."""

    terms: Polynomial
    factors: int
    """How many non-constant factors it was written as."""
    squares: int | None
    """How many squares with positive weights it was written as, if it was."""


def _expression(terms: Polynomial, factors: int, squares: int | None) -> Expression:
    if is_constant(terms):
        return Expression(terms, 0, len(terms) if sum(terms.values()) >= 0 else None)
    return Expression(terms, factors, squares)


def _require_small(coefficients: Iterable[int | Fraction]) -> None:
    if any(max(abs(each.numerator), each.denominator) >> MAX_BITS for each in coefficients):
        raise ValueError(f"a coefficient has more than {MAX_BITS:,} bits")


class Reader:
    """Reads one expression by recursive descent. Raises ValueError, saying what is wrong."""

    def __init__(self, text: str, variables: list[str]) -> None:
        if len(text) > MAX_CHARACTERS:
            raise ValueError(f"it is longer than {MAX_CHARACTERS:,} characters")
        self._tokens = ["", *reversed(re.findall(rf"[0-9]+|{NAME}|\S", _plain(text)))]
        self._one = (0,) * len(variables)
        self._variables = {x: tuple(int(x == y) for y in variables) for x in variables}
        self._products = 0

    def read(self) -> Expression:
        expression = self._sum(0)
        self._expect("")
        return expression

    def _take(self, *wanted: str) -> str:
        return self._tokens.pop() if self._tokens[-1] in wanted else ""

    def _unexpected(self, wanted: str) -> ValueError:
        found = ascii(self._tokens[-1][:20]) if self._tokens[-1] else "the end"
        return ValueError(f"expected {wanted}, but found {found}")

    def _expect(self, token: str) -> None:
        if self._tokens[-1] != token:
            raise self._unexpected(repr(token) if token else "an operator")
        self._tokens.pop()

    def _number(self, wanted: str) -> int:
        if not re.fullmatch("[0-9]{1,3000}", self._tokens[-1]):
            raise self._unexpected(wanted)
        return int(self._tokens.pop())

    def _multiply(self, left: Polynomial, right: Polynomial) -> Polynomial:
        self._products += len(left) * len(right)
        if self._products > MAX_PRODUCTS:
            raise ValueError(f"expanding it takes more than {MAX_PRODUCTS:,} products")
        product = multiply(left, right)
        _require_small(product.values())
        return product

    def _sum(self, depth: int) -> Expression:
        if depth > MAX_DEPTH:
            raise ValueError(f"parentheses nest more than {MAX_DEPTH} deep")
        parts = [self._product(depth)]
        while self._tokens[-1] in ("+", "-"):
            parts.append(self._product(depth))
        if len(parts) == 1:
            return parts[0]
        terms: Polynomial = {}
        for part in parts:
            add_into(terms, part.terms)
            _require_small(terms.get(monomial, 0) for monomial in part.terms)
        counts = [part.squares for part in parts if part.squares is not None]
        return _expression(terms, 1, sum(counts) if len(counts) == len(parts) else None)

    def _product(self, depth: int) -> Expression:
        left = self._power(depth)
        while self._tokens[-1] in ("*", "/", "(") or self._tokens[-1] in self._variables:
            divides = self._take("*", "/") == "/"
            right = self._power(depth)
            if divides:
                if right.factors or not right.terms:
                    raise ValueError("only division by a non-zero number is allowed")
                right = _expression({self._one: 1 / Fraction(right.terms[self._one])}, 0, None)
            squares = None
            if left.squares and right.squares:
                is_weighted = not left.factors or not right.factors
                if is_weighted or left.squares == right.squares == 1:
                    squares = left.squares * right.squares
            terms = self._multiply(left.terms, right.terms)
            left = _expression(terms, left.factors + right.factors, squares)
        return left

    def _power(self, depth: int) -> Expression:
        is_negative = False
        while sign := self._take("+", "-"):
            is_negative ^= sign == "-"
        base = self._atom(depth)
        if self._take("^"):
            exponent = self._number("a whole exponent")
            if exponent > MAX_EXPONENT:
                raise ValueError(f"an exponent is above {MAX_EXPONENT}")
            terms: Polynomial = {self._one: 1}
            for bit in f"{exponent:b}":
                terms = self._multiply(terms, terms)
                terms = self._multiply(terms, base.terms) if bit == "1" else terms
            is_square = exponent % 2 == 0 or base.squares == 1
            base = _expression(terms, base.factors * exponent, 1 if is_square else None)
        if is_negative:
            return _expression({m: -value for m, value in base.terms.items()}, base.factors, None)
        return base

    def _atom(self, depth: int) -> Expression:
        if self._take("("):
            inner = self._sum(depth + 1)
            self._expect(")")
            return inner
        if self._tokens[-1] in self._variables:
            return Expression({self._variables[self._tokens.pop()]: 1}, 1, None)
        value = self._number(f"a whole number, '(' or a variable ({', '.join(self._variables)})")
        return _expression({self._one: value} if value else {}, 0, None)

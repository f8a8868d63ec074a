"""Scores a set of points. This runs in the sandbox, and never sees the program that made them."""

import json
from functools import cache
from itertools import product
from operator import add

MAX_DIMENSION = 10
KNOWN_MAXIMA = {1: 2, 2: 4, 3: 9, 4: 20, 5: 45, 6: 112}

HALF = 3 ** (MAX_DIMENSION // 2)
"""A point is a number in base 3. Its two halves are looked up apart, to keep the table small."""


@cache
def thirds() -> tuple[list[list[int]], list[list[int]]]:
    """The third point on the line through two: its high half, and its low half."""
    low = [[0]]
    while (size := len(low)) < HALF:
        low = [
            [-(a + b) % 3 * size + rest for b, rest in product(range(3), row)]
            for a, row in product(range(3), low)
        ]
    return [[half * HALF for half in row] for row in low], low


class Points:
    """A growing set of points."""

    def __init__(self) -> None:
        self.members: set[int] = set()
        self._highs: list[int] = []
        self._lows: list[int] = []

    def add(self, point: int) -> None:
        self.members.add(point)
        self._highs.append(point // HALF)
        self._lows.append(point % HALF)

    def pop(self) -> None:
        self.members.remove(self._highs.pop() * HALF + self._lows.pop())

    def in_line_with(self, point: int) -> int | None:
        """A member on a line with another and with `point`, which is not itself a member."""
        high, low = thirds()
        highs = map(high[point // HALF].__getitem__, self._highs)
        lows = map(low[point % HALF].__getitem__, self._lows)
        return next(filter(self.members.__contains__, map(add, highs, lows, strict=True)), None)


def digits(point: int, dimension: int) -> tuple[int, ...]:
    return tuple(point // 3**place % 3 for place in reversed(range(dimension)))


def judge(dimension: int, evidence: str) -> tuple[int, str]:
    """The size of the cap set, or zero and what is wrong. A point is a string such as "0121"."""
    try:
        written = json.loads(evidence)
    except ValueError, RecursionError:
        written = None
    if not isinstance(written, list) or not written:
        return 0, "expected a list of one or more points"
    points = Points()
    for text in written:
        if not isinstance(text, str) or len(text) != dimension or text.strip("012"):
            return 0, f"{ascii(text)[:60]} is not {dimension} coordinates, each 0, 1 or 2"
        if (point := int(text, 3)) in points.members:
            return 0, f"the point {digits(point, dimension)} appears twice"
        if (other := points.in_line_with(point)) is not None:
            a, b = digits(point, dimension), digits(other, dimension)
            c = tuple(-(x + y) % 3 for x, y in zip(a, b, strict=True))
            return 0, f"three points lie on a line: {a}, {b} and {c}"
        points.add(point)
    return len(written), ""

"""The geometry of the site's charts and graphs. The templates turn it into SVG."""

from collections.abc import Sequence
from dataclasses import dataclass

Point = tuple[float, float]


@dataclass(frozen=True)
class Chart:
    """A step line in a box of 100 by 100."""

    line: str
    start: float
    end: float
    low: float
    high: float


def steps(points: Sequence[Point], start: float, end: float, from_zero: bool) -> Chart | None:
    """Each value holds from its time until the next."""
    if not points:
        return None
    values = [value for _, value in points]
    low, high = 0 if from_zero else min(values), max(values)
    end = max(end, points[-1][0])

    def x(time: float) -> float:
        return 100 * (time - start) / ((end - start) or 1)

    def y(value: float) -> float:
        return 100 - 100 * (value - low) / (high - low) if high > low else 50

    first = "M0 100" if from_zero else f"M{x(points[0][0]):.2f} {y(values[0]):.2f}"
    line = "".join(f"H{x(time):.2f}V{y(value):.2f}" for time, value in points)
    return Chart(f"{first}{line}H100", start, end, low, high)


NODE_HEIGHT, ROW_HEIGHT, INDENT = 30, 40, 28


@dataclass(frozen=True)
class Node:
    id: str
    state: str
    depth: int
    relation: str


@dataclass(frozen=True)
class Placed:
    node: Node
    x: int
    y: int
    edge: str


def outline(nodes: Sequence[Node]) -> list[Placed]:
    """Lay out a tree, given in pre-order, one node a row, so that it fits a phone's width."""
    placed = []
    last_at: dict[int, int] = {}
    for row, node in enumerate(nodes):
        x, y = node.depth * INDENT, row * ROW_HEIGHT
        edge = ""
        if node.depth:
            edge = f"M{x - INDENT // 2} {last_at[node.depth - 1]}V{y + NODE_HEIGHT // 2}H{x}"
        last_at[node.depth] = y + NODE_HEIGHT
        placed.append(Placed(node, x, y, edge))
    return placed

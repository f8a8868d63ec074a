"""Key-free search. Large caps tend to be symmetric, so it packs whole orbits of a linear map."""

import random
import time
from math import lcm

from potluck_capset.checker import KNOWN_MAXIMA, Points, digits

PACKINGS_PER_MAP = 6

PROGRAM = '''\
def cap_set(n):
    """A union of orbits of one linear map, found by random search in dimension {dimension}."""
    rows = {rows}
    starts = "{starts}"
    points = set()
    for start in starts.split():
        point = tuple(map(int, start))
        while point not in points:
            points.add(point)
            point = tuple(sum(x * row[i] for x, row in zip(point, rows)) % 3 for i in range(n))
    return sorted(points)
'''


def search(dimension: int, seconds: float, seed: int) -> tuple[int, str]:
    """The size of the largest cap found, and a program that gives it."""
    deadline, chance = time.monotonic() + seconds, random.Random(seed)
    best = (0, "")
    while not best[0] or (time.monotonic() < deadline and best[0] != KNOWN_MAXIMA.get(dimension)):
        orbits = _random_orbits(dimension, chance)
        for _ in range(PACKINGS_PER_MAP):
            packed = _pack(chance.sample(orbits, len(orbits)))
            if (size := sum(map(len, packed))) > best[0]:
                best = size, _program(dimension, orbits, packed)
            if time.monotonic() > deadline:
                break
    return best


def _random_orbits(dimension: int, chance: random.Random) -> list[list[int]]:
    """The orbits of a random power of a random invertible map."""
    while True:
        images = [(0,) * dimension]
        for _ in range(dimension):
            row = [chance.randrange(3) for _ in range(dimension)]
            images += [
                tuple([(x + times * y) % 3 for x, y in zip(image, row, strict=True)])
                for times in (1, 2)
                for image in images
            ]
        if len(set(images)) == len(images):
            break
    following = {point: int("".join(map(str, image)), 3) for point, image in enumerate(images)}
    cycles = []
    while following:
        start, point = following.popitem()
        cycles.append([start])
        while point != start:
            cycles[-1].append(point)
            point = following.pop(point)
    order = lcm(*map(len, cycles))
    power = order // chance.choice([n for n in range(2, 100) if order % n == 0] or [1])
    orbits = []
    for cycle in cycles:
        length = lcm(len(cycle), power) // power
        for first in range(len(cycle) // length):
            orbits.append([cycle[(first + n * power) % len(cycle)] for n in range(length)])
    return orbits


def _pack(orbits: list[list[int]]) -> list[list[int]]:
    points, packed = Points(), []
    for first, *rest in sorted(orbits, key=len, reverse=True):
        if points.in_line_with(first) is not None:
            continue
        for point in rest:
            points.add(point)
        # By symmetry, if any line meets this orbit then one passes through its first point.
        if points.in_line_with(first) is None:
            points.add(first)
            packed.append([first, *rest])
        else:
            for _ in rest:
                points.pop()
    return packed


def _program(dimension: int, orbits: list[list[int]], packed: list[list[int]]) -> str:
    following = {orbit[n - 1]: orbit[n] for orbit in orbits for n in range(len(orbit))}
    rows = [digits(following[3**place], dimension) for place in reversed(range(dimension))]
    starts = " ".join("".join(map(str, digits(orbit[0], dimension))) for orbit in packed)
    return PROGRAM.format(dimension=dimension, rows=rows, starts=starts)

"""Spans of time, each a pair (start, end) that holds its start and not its end."""


def overlap(one: tuple[int, int], other: tuple[int, int]) -> bool:
    return max(one[0], other[0]) <= min(one[1], other[1])

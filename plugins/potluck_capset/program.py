"""Runs a stranger's program. This runs in a sandbox that is used once."""

import random
import traceback
from itertools import islice
from typing import Any


def run_program(source: str, dimension: int) -> list[str]:
    """The points that `cap_set(dimension)` gives. Raises ValueError if the program fails."""
    random.seed(0)
    scope: dict[str, Any] = {"__name__": "program"}
    try:
        exec(compile(source, "program", "exec"), scope)
        if "cap_set" not in scope:
            raise NameError("the program defines no function cap_set(n)")
        points = islice(scope["cap_set"](dimension), 3**dimension)
        return ["".join(map(_digit, point)) for point in points]
    except MemoryError:
        raise
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [f"line {frame.lineno}: " for frame in frames if frame.filename == "program"]
        raise ValueError(f"{''.join(lines[-1:])}{type(error).__name__}: {error}") from None


def _digit(coordinate: object) -> str:
    if coordinate not in (0, 1, 2):
        raise ValueError(f"a coordinate is {coordinate!r}, not 0, 1 or 2")
    return str((0, 1, 2).index(coordinate))

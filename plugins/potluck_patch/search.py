"""Key-free repair: change one operator or number, and see whether the validators then pass."""

import io
import time
import tokenize
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from potluck.errors import LimitError
from potluck_patch import diffs, scope
from potluck_patch.validators import Validators

_PAIRS = ("< <=", "> >=", "== !=", "+ -", "+= -=", "and or", "min max", "0 1", "True False", "/ //")
_SWAPS = {old: new for pair in map(str.split, _PAIRS) for old, new in (pair, pair[::-1])}
_TESTS = ("**/test*", "**/*_test.py", "**/conftest.py")


def mutations(source: str) -> Iterator[str]:
    lines = diffs.lines_of(source)
    with suppress(tokenize.TokenError, SyntaxError):
        for token in tokenize.generate_tokens(io.StringIO(source, newline="\n").readline):
            if token.string in _SWAPS:
                row, line = token.start[0] - 1, lines[token.start[0] - 1]
                line = line[: token.start[1]] + _SWAPS[token.string] + line[token.end[1] :]
                yield "".join([*lines[:row], line, *lines[row + 1 :]])


def search(validators: Validators, seconds: float) -> str | None:
    """A diff that turns failing validators into passing ones. It never edits a test."""
    task, deadline = validators.task, time.monotonic() + seconds

    def passes(changes: dict[str, str]) -> bool | None:
        with suppress(LimitError):
            limited = replace(validators, seconds=max(1, deadline - time.monotonic()))
            return not limited.run(task.files | changes).failure
        return None

    sources = [
        path
        for path in sorted(task.files)
        if path.endswith(".py")
        and not scope.matches(path, _TESTS)
        and not scope.objection(task.terms, path)
    ]
    if task.terms.kind != "coding" or not sources or passes({}) is not False:
        return None
    for path in sources:
        for text in mutations(task.files[path]):
            if time.monotonic() > deadline:
                return None
            if passes({path: text}):
                return diffs.make(task.files, {path: text})
    return None

"""Edits tactic proofs as text: cuts out what fails, and puts scripts into holes.

Lean's tactic blocks follow indentation, so this also works on proofs that do not parse.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby

from potluck_lean.goal import Span

HOLE = "all_goals sorry"

_BLOCK_OPENER = r"(?:\bby|·|=>|^[ ]*\.)\s+"
_FIRST_TACTIC = re.compile(_BLOCK_OPENER + r"(?=\S)", re.MULTILINE)
_LINE_START = re.compile(r"^[ ]+(?=[^\s|<])", re.MULTILINE)
_COMMENT = re.compile(r"--[^\n]*|/-.*?-/", re.DOTALL)


def character_at(text: str, byte: int) -> int:
    return len(text.encode()[:byte].decode(errors="ignore"))


def _column(text: str, position: int) -> int:
    return position - text.rfind("\n", 0, position) - 1


def _without_comments(text: str) -> str:
    """The same length as `text`, so that positions carry over."""
    return _COMMENT.sub(lambda comment: re.sub(r"[^\n]", " ", comment[0]), text)


def _block_end(code: str, start: int) -> int:
    """Where the tactic at `start` and those after it in its block end."""
    column, depth, end = _column(code, start), 0, start
    bracketed = _is_bracketed(code, start)
    for token in re.finditer(r"\n[ ]*(?=\S)|[∀∃][^,\n]*,|\S", code[start:]):
        first = token[0][0]
        if first == "\n":
            if depth == 0 and len(token[0]) - 1 < max(column, 1):
                break
            continue
        depth += (first in "([{⟨") - (first in ")]}⟩")
        if depth < 0 or (first == "," and depth == 0 and bracketed):
            break
        end = start + token.end()
    return end


def _is_bracketed(code: str, position: int) -> bool:
    before = code[code.rfind("\ntheorem", 0, position) + 1 : position]
    return before.count("⟨") > before.count("⟩")


def cut(text: str, editable_from: int, error: int, unsolved: bool) -> str | None:
    """Turn the tactic at an error, and the rest of its block, into a hole. None if there is none.

    For an error of unsolved goals, add a hole at the end of the block instead.
    """
    code = _without_comments(text)
    openers = [match.end() for match in _FIRST_TACTIC.finditer(code, editable_from)]
    if unsolved and (start := next((s for s in openers if s > error), None)) is not None:
        end = _block_end(code, start)
        if not code[:end].endswith(HOLE):
            return f"{text[:end]}\n{' ' * _column(text, start)}{HOLE}{text[end:]}"
    line_starts = [match.end() for match in _LINE_START.finditer(code, editable_from)]
    for start in sorted({s for s in openers + line_starts if s <= error}, reverse=True):
        end = _block_end(code, start)
        if code[start:end] != HOLE:
            return text[:start] + HOLE + text[end:]
    return None


def _indented(lines: Sequence[str], column: int) -> str:
    return f"\n{' ' * column}".join(lines)


def _bulleted(script: Sequence[str]) -> list[str]:
    return [f"{'  ' if number else '· '}{line}" for number, line in enumerate(script)]


def _one_of(scripts: Sequence[Sequence[str]]) -> Iterator[str]:
    yield "first"
    for script in scripts:
        yield from (f"{'  ' if n else '| '}{line}" for n, line in enumerate([*script, "done"]))


def fill(text: str, holes: Sequence[tuple[Span, Sequence[str]]]) -> str:
    """Put a script into each hole. Holes come in source order, several where they share a span."""
    done, position = "", 0
    for span, sharing in groupby(holes, key=lambda hole: hole[0]):
        scripts = [script for _, script in sharing]
        done += text[position : character_at(text, span.start)]
        position = character_at(text, span.stop)
        if done.endswith("all_goals "):
            done = done.removesuffix("all_goals ")
            lines = [line for script in scripts for line in _bulleted(script)]
        else:
            lines = list(_one_of(scripts))
        if len(scripts) == 1:
            lines = list(scripts[0])
        stands_alone = span.is_tactic and re.search(rf"(?:{_BLOCK_OPENER}|\n[ ]*)\Z", done[-200:])
        opening, closing = ("", "") if stands_alone else ("(" if span.is_tactic else "(by ", ")")
        done += opening
        done += _indented(lines, _column(done, len(done))) + closing
    return done + text[position:]


def without_empty_holes(text: str) -> str:
    """Remove the holes that turned out to stand where no goal was left."""
    text = re.sub(rf"(?<!by)(?<!·)(?<!=>)\n[ ]*{HOLE}(?=\n|\Z)", "", text)
    return text.replace(HOLE, "skip")

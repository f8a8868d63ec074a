"""Unified diffs of text files. The reader is strict, so a diff does only what it shows."""

import difflib
import re
from collections.abc import Mapping
from dataclasses import dataclass

from potluck.errors import InputError

Changes = dict[str, str | None]
"""New text by path, or None for a file that is gone."""

NO_FILE = "/dev/null"
_NO_NEWLINE = "\\ No newline at end of file\n"
_HUNK = re.compile(r"@@ -([0-9]{1,9})(?:,([0-9]{1,9}))? \+([0-9]{1,9})(?:,([0-9]{1,9}))? @@.*\n")
_HEADER = re.compile(r"--- (?:/dev/null|a/([^\t\n]+))\t?\n\+\+\+ (?:/dev/null|b/([^\t\n]+))\t?\n")


@dataclass(frozen=True)
class Hunk:
    start: int
    new_start: int
    old: list[str]
    new: list[str]
    ends_in_context: bool


@dataclass(frozen=True)
class FileDiff:
    creates: bool
    deletes: bool
    hunks: list[Hunk]


def lines_of(text: str) -> list[str]:
    """As git splits them: at line feeds alone."""
    return re.findall(r"[^\n]*\n|[^\n]+", text)


def make(before: Mapping[str, str | None], changes: Changes) -> str:
    lines: list[str] = []
    for path, new in sorted(changes.items()):
        old, end = before.get(path), "\t" if " " in path else ""
        lines += difflib.unified_diff(
            lines_of(old or ""),
            lines_of(new or ""),
            NO_FILE if old is None else f"a/{path}{end}",
            NO_FILE if new is None else f"b/{path}{end}",
        )
    return "".join(line if line.endswith("\n") else f"{line}\n{_NO_NEWLINE}" for line in lines)


def parse(diff: str) -> dict[str, FileDiff]:
    rest = ["", *reversed(lines_of(diff))]
    files: dict[str, FileDiff] = {}
    while rest[-1]:
        header = _HEADER.fullmatch("".join(rest[:-3:-1]))
        if not header or len(named := {*header.groups()} - {None}) != 1:
            raise InputError(f"expected `--- a/PATH` and `+++ b/PATH`, not {rest[-1][:80]!r}")
        del rest[-2:]
        (path,) = named
        hunks = []
        while found := _HUNK.fullmatch(rest[-1]):
            rest.pop()
            hunks.append(_hunk(path, *map(int, found.groups("1")), rest=rest))
        if path in files or not hunks:
            raise InputError(f"{path} must appear once, with at least one `@@` hunk")
        files[path] = FileDiff(header[1] is None, header[2] is None, hunks)
    return files


def _hunk(path: str, *numbers: int, rest: list[str]) -> Hunk:
    first, old_count, new_first, new_count = numbers
    old: list[str] = []
    new: list[str] = []
    mark = ""
    while len(old) < old_count or len(new) < new_count:
        if not rest[-1].startswith((" ", "-", "+")) or not rest[-1].endswith("\n"):
            break
        mark, line = rest[-1][0], rest.pop()[1:]
        if rest[-1] == _NO_NEWLINE and line != "\n":
            rest.pop()
            line = line[:-1]
        if mark != "+":
            old.append(line)
        if mark != "-":
            new.append(line)
    if (len(old), len(new)) != (old_count, new_count):
        raise InputError(f"{path}: the hunk at line {first} is not as long as its `@@` line says")
    if old == new:
        raise InputError(f"{path}: the hunk at line {first} changes nothing")
    return Hunk(first - bool(old), new_first - bool(new), old, new, mark == " ")


def _git_would_agree(hunk: Hunk, old_length: int, new_start: int) -> bool:
    """Git seeks a hunk at its new line number, or at the end if no context follows it."""
    is_anchored = hunk.ends_in_context or hunk.start + len(hunk.old) == old_length
    return is_anchored and hunk.new_start == new_start and bool(hunk.old or not old_length)


def apply(files: Mapping[str, str | None], diff: str, may_move: bool = False) -> Changes:
    """With `may_move`, a hunk also applies at the one other place where its old lines are."""
    changes: Changes = {}
    for path, file in parse(diff).items():
        if file.creates != (files.get(path) is None):
            raise InputError(f"{path} {'exists already' if file.creates else 'does not exist'}")
        old, done = lines_of(files.get(path) or ""), 0
        new: list[str] = []
        for hunk in file.hunks:
            size = len(hunk.old)
            fits = [hunk.start] if old[hunk.start : hunk.start + size] == hunk.old else []
            if may_move and not fits:
                fits = [at for at in range(done, len(old)) if old[at : at + size] == hunk.old]
            if len(fits) != 1 or not done <= fits[0] <= len(old):
                raise InputError(f"{path}: the hunk at line {hunk.start + 1} does not match")
            new += old[done : fits[0]]
            if not (may_move or _git_would_agree(hunk, len(old), len(new))):
                raise InputError(
                    f"{path}: the hunk at line {hunk.start + 1} lacks context, or is misnumbered"
                )
            new += hunk.new
            done = fits[0] + size
        new += old[done:]
        # Or else two lines that are shown apart would be run as one.
        if not all(line.endswith("\n") for line in new[:-1]):
            raise InputError(f"{path}: only the last line may lack a newline")
        if file.deletes == any(new):
            raise InputError(f"{path}: a deleted file must lose every line, and no other may")
        changes[path] = None if file.deletes else "".join(new)
    return changes

"""Fills solved sorries in place, in text that a sandbox has rebuilt."""

import os
import re
from collections.abc import Callable, Iterable, Sequence, Set
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path

from potluck.errors import InputError, LimitError
from potluck.sandbox import Sandboxes
from potluck.seam import Attempt, Outcome, Patch, Refusal, WorkUnit
from potluck.text import read_bytes, read_text
from potluck_lean import skeleton, splits
from potluck_lean.checker import Checker
from potluck_lean.files import goal_files, unit_id
from potluck_lean.goal import Goal, GoalSource, Place, Span
from potluck_lean.project.intake import digest_of
from potluck_lean.project.lake import Project
from potluck_lean.source import Confirmed, confirm

_WORD = re.compile(r"[\w'!?]+")


@dataclass(frozen=True)
class _Fill:
    unit: WorkUnit
    goal: Goal
    place: Place
    source: Confirmed

    def lemmas(self) -> str:
        """What goes before the declaration: helpers, and a lifted step as a theorem."""
        lifted = self.goal.heading.lstrip() + self.source.body if self.place.use else ""
        return "\n\n".join(filter(None, [self.source.helpers, lifted]))


def _apply(original: str, fills: Sequence[_Fill]) -> str:
    """Edits one command at a time, from the end, so that earlier positions stay true."""
    data, pieces = original.encode(), []
    for start, of_command in groupby(fills[::-1], key=lambda fill: fill.goal.helpers_start):
        own = list(of_command)[::-1]
        goal = own[0].goal
        if own[0].place.use:
            holes = [
                (
                    Span(start=p.start - start, stop=p.stop - start, is_tactic=p.is_tactic),
                    [str(p.use)],
                )
                for p in (fill.place for fill in own)
            ]
            command = skeleton.fill(data[start:].decode(), holes)
        else:
            after = data[goal.theorem_end :].decode()
            command = data[start : goal.body_start].decode() + own[0].source.body + after
        lemmas = "\n\n".join(filter(None, (fill.lemmas() for fill in own)))
        if lemmas:
            lemmas = f"\n\n{lemmas}" if goal.context_end else f"{lemmas}\n\n"
        pieces.append(lemmas + command)
        data = data[:start]
    return data.decode() + "".join(pieces[::-1])


def _as_saved(text: str, saved: bytes) -> str:
    """Give the text the line ends and byte-order mark that the file had."""
    mark = "\ufeff" if saved.startswith(b"\xef\xbb\xbf") else ""
    return mark + (text.replace("\n", "\r\n") if b"\r\n" in saved else text)


@dataclass
class _Patcher:
    sandboxes: Sandboxes
    words: Set[str]
    """Those of the project's sources, which no helper may take as its name."""
    results: Callable[[str], Attempt]
    patch: Patch = field(default_factory=Patch)

    def _checker(self, unit: WorkUnit) -> Checker:
        return Checker(self.sandboxes, unit.image or "lean")

    def leave_out(self, unit: WorkUnit, reason: object) -> None:
        self.patch.left_out.append(Refusal(unit.id, str(reason), skipped=True))

    def confirmed(self, unit: WorkUnit, goal: Goal) -> Confirmed:
        if self.results(unit.id).verdict.outcome is Outcome.DISPROVED:
            raise InputError("it was disproved: the statement is false")
        source = confirm(self._checker(unit), goal, splits.join(unit, self.results))
        for name in source.helper_names:
            if name.rpartition(".")[2].strip("«»") in self.words:
                raise InputError(f"its helper `{name}` could shadow a name that the project uses")
        return source

    def _compiling(self, original: str, kept: list[_Fill], more: list[list[_Fill]]) -> list[_Fill]:
        """Those of `more` that compile beside `kept`. Usually all do, and one rebuild shows it."""
        added = [fill for group in more for fill in group]
        if not added:
            return []
        goal = added[0].goal
        text = _apply(original, kept + added)
        file = GoalSource(source=text, module=goal.module, options=goal.options)
        reply, _ = self._checker(added[0].unit).on_file("rebuild", file, goal.header)
        if reply.outcome == "compiled":
            return added
        if len(more) == 1:
            for fill in added:
                self.leave_out(fill.unit, f"the file does not compile with it: {reply.reason}")
            return []
        first = self._compiling(original, kept, more[: len(more) // 2])
        return first + self._compiling(original, kept + first, more[len(more) // 2 :])

    def fill_file(self, path: Path, units: Iterable[tuple[Place, Goal, WorkUnit]]) -> None:
        original = read_text(path) if path.is_file() else ""
        fills = []
        for place, goal, unit in units:
            try:
                if place.file_digest != digest_of(original):
                    raise InputError(f"{place.file} has changed; run `potluck server sync`")
                fills.append(_Fill(unit, goal, place, self.confirmed(unit, goal)))
            except (InputError, LimitError) as error:
                self.leave_out(unit, error)
        whole = []
        for _, sharing in groupby(fills, key=lambda fill: fill.place.start):
            group = list(sharing)
            if len(group) == group[0].place.shared_by:
                whole.append(group)
            else:
                for fill in group:
                    self.leave_out(fill.unit, "its `sorry` also stands for a goal that is open")
        if kept := self._compiling(original, [], whole):
            self.patch.files[path] = _as_saved(_apply(original, kept), read_bytes(path))
            self.patch.filled += [fill.unit.id for fill in kept]


def patch_project(
    sandboxes: Sandboxes, root: Path, closed: Sequence[WorkUnit], results: Callable[[str], Attempt]
) -> Patch:
    words = {word for file in Project.at(root).sources() for word in _WORD.findall(read_text(file))}
    goals = ((Goal.of(unit), unit) for unit in closed)
    placed = sorted(
        ((goal.place, goal, unit) for goal, unit in goals if goal.place),
        key=lambda each: (each[0].file, each[0].start, each[2].id),
    )
    files = {name: list(units) for name, units in groupby(placed, key=lambda each: each[0].file)}

    def patch_file(name: str) -> Patch:
        patcher = _Patcher(sandboxes, words, results)
        patcher.fill_file(root / name, files[name])
        return patcher.patch

    whole = Patch()
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as workers:
        for part in workers.map(patch_file, files):
            whole.extend(part)
    return whole


def patch_files(
    sandboxes: Sandboxes, path: Path, closed: Sequence[WorkUnit], results: Callable[[str], Attempt]
) -> Patch:
    """The same for loose goal files, each of which becomes its solution."""
    patcher = _Patcher(sandboxes, set(), results)
    by_id = {unit.id: unit for unit in closed}
    for file in goal_files(path):
        if unit := by_id.get(unit_id(file.stem)):
            try:
                if (goal := Goal.of(unit)).source != read_text(file):
                    raise InputError(f"{file} is not the text that was solved")
                text = patcher.confirmed(unit, goal).text
            except (InputError, LimitError) as error:
                patcher.leave_out(unit, error)
            else:
                patcher.patch.files[file] = _as_saved(text, read_bytes(file))
                patcher.patch.filled.append(unit.id)
    return patcher.patch

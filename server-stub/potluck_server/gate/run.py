"""Checks a whole corpus: each unit, and then how they rest on one another."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from potluck.errors import InputError, LimitError
from potluck.plugins import Plugins
from potluck.seam import Outcome, Tier, WorkUnit
from potluck_server import graph, intake, layout, snapshot, tasks
from potluck_server.gate.checks import Checked, Options, check_results, readmit
from potluck_server.gate.history import Base


@dataclass
class Report:
    project: layout.ProjectFile
    units: dict[str, Checked]
    closing_order: list[str]
    """The units whose results hold, each after all that it rests on."""

    @property
    def exit_code(self) -> int:
        if any(each.failures for each in self.units.values()):
            return 1
        return 3 if any(each.error for each in self.units.values()) else 0


@contextmanager
def _noting(checked: Checked) -> Iterator[None]:
    started = time.perf_counter()
    try:
        yield
    except (InputError, LimitError) as error:
        checked.failures.append(str(error))
    except Exception as error:  # a plugin's bug must not pass for a clean corpus
        checked.error = str(error) or repr(error)
    checked.seconds += time.perf_counter() - started


def _admitted(checked: Checked) -> WorkUnit:
    assert checked.stored
    return intake.normal(checked.stored.record.unit)


def _read(corpus: Path) -> tuple[dict[str, Checked], dict[str, Path]]:
    units: dict[str, Checked] = {}
    folders, numbers = {}, set()
    for folder in snapshot.unit_folders(corpus):
        checked = units.setdefault(folder.name, Checked(folder.name))
        with _noting(checked):
            if folder.name in folders:
                raise InputError("two folders have this unit's id")
            folders[folder.name] = folder
            found = snapshot.read_unit(folder)
            if found.record.number in numbers:
                raise InputError("another unit has its number")
            numbers.add(found.record.number)
            checked.stored = found
    return units, folders


def _rests_on(checked: Checked) -> set[str]:
    found = checked.stored
    assumed = graph.assumed(found.standing.record.verdict) if found and found.standing else []
    return {*assumed, *(found.record.unit.deps if found else ())}


def _compare(report: Report, folders: dict[str, Path], base: Base, allow_edits: bool) -> None:
    """Mark what need not be checked again, and fail what must not have changed."""
    units = report.units
    for name, checked in units.items():
        if checked.stored:
            checked.unchanged = base.pins == report.project.pins and base.is_unchanged(
                folders[name]
            )
            if not (checked.unchanged or allow_edits):
                checked.failures += filter(None, [base.forbidden_edit(checked.stored)])
    for name in base.units.keys() - units.keys():
        units[name] = Checked(name, failures=["it was removed; withdraw a unit instead"])
    above = defaultdict(list)
    for checked in units.values():
        for name in _rests_on(checked):
            above[name].append(checked)
    changed = [checked for checked in units.values() if not checked.unchanged]
    for checked in changed:
        for dependant in above[checked.id]:
            if dependant.unchanged:
                dependant.unchanged = False
                changed.append(dependant)


def _check(
    plugins: Plugins, checked: Checked, deps: list[Future[Checked]], options: Options
) -> Checked:
    below = [future.result() for future in deps]
    with _noting(checked):
        unit = _admitted(checked)
        assert checked.stored
        solved = [(dep.unit, dep.result) for dep in below if dep.unit and dep.result]
        if trouble := next((dep for dep in below if dep.error), None):
            checked.error = f"it depends on {trouble.id}, which could not be checked"
        elif len(solved) == len(unit.deps) and checked.stored.results:
            checked.unit = tasks.unblock(plugins, unit, solved) if solved else unit
            check_results(plugins, checked, options)
        elif checked.stored.standing:
            raise InputError("it has a result, though a unit that it depends on has none")
    return checked


def _check_splits(units: dict[str, Checked]) -> set[str]:
    """Return the sub-units that are just what a replayed split made them."""
    made = set()
    for checked in units.values():
        for child in (c for each in checked.replays.values() for c in each.verdict.children):
            found = units.get(child.id)
            if found and found.stored and intake.same_problem(child, _admitted(found)):
                made.add(child.id)
            else:
                checked.failures.append(f"its sub-unit {child.id} is missing or was changed")
    return made


def _closing_order(units: dict[str, Checked]) -> list[str]:
    """A result holds only if it can be reached from those that assume nothing."""
    waiting = {name: _rests_on(each) for name, each in units.items() if each.result}
    above = defaultdict(list)
    for name, needs in waiting.items():
        for need in needs:
            above[need].append(name)
    order = [name for name, needs in waiting.items() if not needs]
    for name in order:
        result, tier = units[name].result, _admitted(units[name]).tier
        if result is None or result.verdict.outcome is Outcome.DISPROVED:
            continue
        for dependant in above[name]:
            assumed = (own := units[dependant].result) and name in graph.assumed(own.verdict)
            if tier is Tier.VERIFIED or not assumed:
                waiting[dependant].remove(name)
                order += [] if waiting[dependant] else [dependant]
    unsure = any(each.error for each in units.values())
    for name, needs in waiting.items():
        if needs and unsure:
            units[name].error = f"it rests on {min(needs)}, which was not seen to hold"
        elif needs:
            units[name].failures.append(
                f"it rests on {min(needs)}, which is unsolved or in a cycle"
            )
    return order


def check_corpus(
    plugins: Plugins,
    corpus: Path,
    options: Options,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> Report:
    project = snapshot.read_project(corpus)
    units, folders = _read(corpus)
    report = Report(project, units, [])
    if options.since:
        with closing(Base(corpus, options.since)) as base:
            _compare(report, folders, base, options.allow_edits)
    ordered, refusals = intake.in_order(_admitted(each) for each in units.values() if each.stored)
    for refusal in refusals:
        units[refusal.source].failures.append(refusal.reason)

    def admit_again(checked: Checked) -> None:
        with _noting(checked):
            readmit(plugins, _admitted(checked))

    pool = ThreadPoolExecutor(options.jobs, "gate")
    try:
        # Each waits only for those submitted before it, so the pool cannot deadlock.
        futures: dict[str, Future[Checked]] = {}
        for unit in ordered:
            if missing := [dep for dep in unit.deps if dep not in futures]:
                units[unit.id].failures.append(f"it depends on {missing[0]}, which is missing")
            deps = [futures[dep] for dep in unit.deps if dep in futures]
            futures[unit.id] = pool.submit(_check, plugins, units[unit.id], deps, options)
        for done, future in enumerate(futures.values(), 1):
            future.result()
            progress(done, len(futures))
        made_by_splits = _check_splits(units)
        if options.rebuild:
            rest = (units[unit.id] for unit in ordered if unit.id not in made_by_splits)
            list(pool.map(admit_again, [each for each in rest if not each.unchanged]))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
    report.closing_order = _closing_order(units)
    replayed = [each for each in units.values() if each.result and not each.unchanged]
    if options.kernel and replayed and not any(each.exported for each in units.values()):
        replayed[0].error = "a second kernel was asked for, and no plugin exports anything for it"
    return report

"""The rules of a benchmark that a schema cannot state."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from potluck import paths
from potluck.errors import InputError
from potluck.text import shorten
from potluck.workunit.benchmark import FORMAL, STRATEGIES, Arm, Benchmark, Unit
from potluck.workunit.canonical import read_json
from potluck.workunit.contract import WorkContract, escapes
from potluck.workunit.graph import Dag, Edge, cycles, dag_of, edges_of
from potluck.workunit.problems import BenchmarkError, DocumentError, Problem
from potluck.workunit.shapes import parse


@dataclass(frozen=True)
class Checked:
    benchmark: Benchmark
    dag: Dag
    warnings: list[Problem]


def validate_benchmark(document: object, root: Path = Path(), strict: bool = False) -> Dag:
    """Return the formal arm's task and evidence DAG, or raise BenchmarkError.

    Unit files are read from under `root`. `strict` also refuses what is only warned about.
    """
    return check_benchmark(document, root, strict).dag


def check_benchmark(document: object, root: Path, strict: bool = False) -> Checked:
    benchmark = parse(Benchmark, document, BenchmarkError)
    problems = list(_across_arms(benchmark))
    edges: list[Edge] = []
    for index, arm in sorted(enumerate(benchmark.arms), key=lambda pair: pair[1].strategy):
        found = arm_problems(arm, root.resolve(), edges if arm.strategy == FORMAL else [])
        problems += (replace(each, path=f"arms/{index}/{each.path}") for each in found)
    if errors := [each for each in problems if strict or not each.is_warning]:
        raise BenchmarkError(errors)
    return Checked(benchmark, dag_of(edges), problems)


def _repeats(what: str, values: Iterable[tuple[str, str]]) -> Iterator[Problem]:
    seen: set[str] = set()
    for path, value in values:
        if value in seen:
            yield Problem(path, f"duplicate {what} {value!r}")
        seen.add(value)


def _across_arms(benchmark: Benchmark) -> Iterator[Problem]:
    workers = list(enumerate(benchmark.workers))
    yield from _repeats("worker id", ((f"workers/{i}/id", each.id) for i, each in workers))
    observations = {
        f"arms/{arm_index}/observations/{index}": each
        for arm_index, arm in enumerate(benchmark.arms)
        for index, each in enumerate(arm.observations)
    }
    attempts = ((f"{path}/attempt_id", each.attempt_id) for path, each in observations.items())
    yield from _repeats("attempt id", attempts)
    declared = {worker.id for worker in benchmark.workers}
    for path, each in observations.items():
        if each.worker_id not in declared:
            yield Problem(f"{path}/worker_id", f"unknown worker {each.worker_id!r}")
    if missing := sorted({*STRATEGIES} - {arm.strategy for arm in benchmark.arms}):
        message = f"each strategy must appear exactly once; missing: {', '.join(missing)}"
        yield Problem("arms", message)
    if benchmark.evidence_class == "observed" and benchmark.is_synthetic:
        yield Problem("evidence_class", "is 'observed', but a worker is synthetic", is_warning=True)


def arm_problems(arm: Arm, root: Path, edges: list[Edge]) -> Iterator[Problem]:
    """Check one arm, and add the edges of its contracts to `edges`."""
    yield from _repeats("unit id", ((f"units/{i}/id", u.id) for i, u in enumerate(arm.units)))
    places = {unit.id: index for index, unit in enumerate(arm.units)}
    context_limits: dict[str, int | None] = {}
    for index, unit in enumerate(arm.units):
        if unknown := sorted(each for each in unit.dependencies if each not in places):
            message = f"unknown dependencies: {', '.join(unknown)}"
            yield Problem(f"units/{index}/dependencies", message)
        path, file = f"units/{index}/formal_work_unit_path", unit.formal_work_unit_path
        if file is None:
            if arm.strategy == FORMAL:
                yield Problem(path, "is required in the formal arm")
            for each in filter(escapes, unit.allowed_paths):
                message = f"{each!r} leaves the repository"
                yield Problem(f"units/{index}/allowed_paths", message, is_warning=True)
            continue
        try:
            contract = _read_contract(root, file)
        except DocumentError as error:
            yield from (Problem(path, f"{file}: {each}") for each in error.problems)
        except InputError as error:
            yield Problem(path, str(error))
        else:
            edges += edges_of(contract)
            context_limits[unit.id] = contract.max_context_bytes
            for found in _disagreements(unit, contract, places):
                yield Problem(path, f"{file}: {found}", found.is_warning)
    for cycle in cycles({unit.id: unit.dependencies for unit in arm.units}):
        message = f"dependency cycle: {shorten(' -> '.join(cycle), 2000)}"
        yield Problem(f"units/{places[cycle[0]]}/dependencies", message)
    yield from _observation_problems(arm, places, context_limits)


def _read_contract(root: Path, file: str) -> WorkContract:
    try:
        real = Path(os.path.realpath(root / file))
        if not real.is_relative_to(root):
            raise InputError(f"{file} escapes the root {root}")
        if not (paths.exists(real) and real.is_file()):
            raise InputError(f"{file} does not exist under the root {root}; --root sets another")
    except (ValueError, OSError) as error:
        raise InputError(
            f"{shorten(file, 200)!r} is not a usable path: {shorten(str(error), 200)}"
        ) from None
    return parse(WorkContract, read_json(real), DocumentError)


def _disagreements(unit: Unit, contract: WorkContract, known: dict[str, int]) -> Iterator[Problem]:
    if contract.id != unit.id:
        yield Problem("id", f"{contract.id!r} does not match the arm's {unit.id!r}")
    for path, ours, theirs in (
        ("dependencies", contract.requires, unit.dependencies),
        ("constraints/allowed_paths", contract.constraints.allowed_paths, unit.allowed_paths),
    ):
        if sorted(ours) != sorted(theirs):
            yield Problem(path, f"{sorted(ours)} does not match the arm's {sorted(theirs)}")
    if not unit.global_context_required and contract.max_context_bytes is None:
        yield Problem("context/max_context_bytes", "is required of a unit with bounded context")
    for index, each in enumerate(contract.dependencies):
        if each.relationship != "requires" and each.work_unit_id not in known:
            message = f"{each.relationship} {each.work_unit_id!r}, which is not in this arm"
            yield Problem(f"dependencies/{index}", message, is_warning=True)
    yield from contract.warnings()


def _observation_problems(
    arm: Arm, places: dict[str, int], context_limits: dict[str, int | None]
) -> Iterator[Problem]:
    observed = {each.unit_id for each in arm.observations}
    for unit_id, index in places.items():
        if unit_id not in observed:
            yield Problem(f"units/{index}", f"{unit_id!r} has no observation")
    numbered = list(enumerate(arm.observations))
    units = ((f"observations/{index}/unit_id", each.unit_id) for index, each in numbered)
    yield from _repeats("observation of the unit", units)
    for index, each in numbered:
        if each.unit_id not in places:
            yield Problem(f"observations/{index}/unit_id", f"unknown unit {each.unit_id!r}")
        if each.hidden_tests_passed > each.hidden_tests_total:
            message = f"cannot exceed hidden_tests_total, which is {each.hidden_tests_total}"
            yield Problem(f"observations/{index}/hidden_tests_passed", message)
        limit = context_limits.get(each.unit_id)
        if limit is not None and each.context_bytes > limit:
            message = f"is above the unit's max_context_bytes, which is {limit}"
            yield Problem(f"observations/{index}/context_bytes", message, is_warning=True)

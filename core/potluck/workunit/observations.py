"""Turns what happened to contracts into a benchmark arm. It supplies no figure of its own."""

import math
import re
from collections.abc import Collection, Mapping
from pathlib import PurePosixPath
from typing import Any

from potluck.errors import InputError
from potluck.workunit.benchmark import Arm, Benchmark, Observation, Strategy
from potluck.workunit.problems import BenchmarkError, Problem
from potluck.workunit.records import History, Lease
from potluck.workunit.shapes import parse

Json = dict[str, Any]

EVERY_UNIT = "*"
_FIGURES = [
    "global_context_required",
    *(name for name in Observation.model_fields if not name.endswith("_id")),
]
_STAND_IN = re.compile(r"(?i)scripted|mock|fake|stub|dummy")


def measured(history: History, others: Mapping[str, History]) -> Json:
    """The figures that the records hold, with retries folded in."""
    leases, result = history.leases, history.result
    before = [others[name].result for name in history.contract.requires if name in others]
    ready = max((each.decided if each else math.inf for each in before), default=0)
    figures: Json = {
        "rework_cycles": sum(max(1, lease.attempts) for lease in leases) - 1,
        "dependency_violations": sum(lease.started < ready for lease in leases),
        "verification_seconds": round(math.fsum(each.replay_seconds or 0 for each in leases), 6),
    }
    # Until the operator has read a result, the records do not say whether it is one.
    is_unread = result.approved == "unread" if result else "review" in (x.state for x in leases)
    if not is_unread:
        figures["completed"] = result is not None
    for name in ("context_bytes", "hidden_tests_passed", "hidden_tests_total"):
        if result and name in result.verdict.cost:
            figures[name] = int(result.verdict.cost[name])
    return figures


def _worker(lease: Lease, real_models: Collection[str]) -> Json:
    """A model's name is the volunteer's own claim, so it counts as real only if vouched for."""
    is_real = lease.model is None or lease.model in real_models
    model = " ".join(filter(None, [lease.model, lease.effort])) or "no model"
    return {
        "id": f"{lease.volunteer} with {model}",
        "worker_type": "agent" if is_real else "synthetic",
        "implementation": f"Potluck with {model}",
        "revision": lease.image or "image not reported",
    }


def _check_supplied(supplied: object, units: Collection[str]) -> dict[str, Json]:
    if not isinstance(supplied, dict) or not all(type(each) is dict for each in supplied.values()):
        raise InputError(f'the figures must be an object of objects, by unit id or "{EVERY_UNIT}"')
    problems = []
    for name, figures in supplied.items():
        if name != EVERY_UNIT and name not in units:
            problems.append(Problem(name, "is not among the units observed"))
        problems += (Problem(name, f"{key} is not a figure") for key in figures.keys() - _FIGURES)
    if problems:
        raise BenchmarkError(problems)
    return supplied


def observe(
    histories: list[History],
    supplied: object,
    real_models: Collection[str],
    strategy: Strategy,
    contracts: PurePosixPath,
) -> Json:
    """An arm, its workers, and the evidence class that they allow."""
    for model in filter(_STAND_IN.search, real_models):
        raise InputError(f"{model!r} is named as a stand-in, so its runs cannot be `observed`")
    by_id = {history.contract.id: history for history in histories}
    given = _check_supplied(supplied, by_id)
    workers: dict[str, Json] = {}
    arm: Json = {"strategy": strategy, "units": [], "observations": []}
    problems = []
    for name, history in by_id.items():
        if not history.leases:
            problems.append(Problem(name, "no volunteer has tried it, so nothing was observed"))
            continue
        known = measured(history, by_id)
        for key in sorted(known.keys() & given.get(name, {})):
            problems.append(Problem(name, f"{key} was measured, and cannot be supplied"))
        figures = given.get(EVERY_UNIT, {}) | given.get(name, {}) | known
        if missing := [key for key in _FIGURES if key not in figures]:
            problems.append(
                Problem(name, f"not measured, so give in --figures: {', '.join(missing)}")
            )
            continue
        took_part = {lease.lease: _worker(lease, real_models) for lease in history.leases}
        workers |= {worker["id"]: worker for worker in took_part.values()}
        last = history.leases[-1].lease
        lease = (
            history.result.lease if history.result and history.result.lease in took_part else last
        )
        arm["units"].append(
            {
                "id": name,
                "description": history.contract.objective,
                "dependencies": history.contract.requires,
                "allowed_paths": history.contract.constraints.allowed_paths,
                "global_context_required": figures.pop("global_context_required"),
                "formal_work_unit_path": str(contracts / f"{name.replace('/', '.')}.json"),
            }
        )
        ids = {"attempt_id": lease, "worker_id": took_part[lease]["id"], "unit_id": name}
        arm["observations"].append(ids | figures)
    if problems:
        raise BenchmarkError(problems)
    parse(Arm, arm, BenchmarkError)
    is_real = all(worker["worker_type"] == "agent" for worker in workers.values())
    return {
        "evidence_class": "observed" if is_real else "synthetic_fixture",
        "workers": list(workers.values()),
        "arm": arm,
    }


def merged(benchmark: Json, observed: Json) -> Json:
    """The benchmark with one arm replaced. It stays `observed` only if that arm is."""
    parse(Benchmark, benchmark, BenchmarkError)
    arm = observed["arm"]
    arms = [arm if each["strategy"] == arm["strategy"] else each for each in benchmark["arms"]]
    used = {each["worker_id"] for kept in arms for each in kept["observations"]}
    others = [each for each in benchmark["workers"] if each["id"] in used]
    workers = {each["id"]: each for each in [*others, *observed["workers"]]}
    is_real = benchmark["evidence_class"] == observed["evidence_class"] == "observed"
    return benchmark | {
        "arms": arms,
        "workers": list(workers.values()),
        "evidence_class": "observed" if is_real else "synthetic_fixture",
    }

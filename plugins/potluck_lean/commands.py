"""`potluck check` and `potluck replay`."""

import json
import os
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby
from pathlib import Path
from typing import Annotated, Any

import typer
from pydantic import BaseModel

from potluck.cli import JsonOption, SandboxOption, say
from potluck.errors import InputError, LimitError
from potluck.records import validate
from potluck.sandbox import Sandboxes
from potluck.seam import Outcome, Verdict
from potluck.text import read_bytes, read_text
from potluck_lean.checker import CHECK_SECONDS, Checker
from potluck_lean.goal import Goal, GoalSource, Kind

GOAL_HELP = "A .lean file whose last open theorem is left as `sorry`."
RUN_LENGTH = 16
"""How many neighbouring lines of one goal a job takes, so that they share its warm process."""

ImageOption = Annotated[
    str, typer.Option(envvar="POTLUCK_IMAGE", help="The digest of a packed project's image.")
]
SecondsOption = Annotated[
    float, typer.Option(min=0.001, max=86400, help="The time limit for each step of a check.")
]


class _BatchLine(BaseModel):
    id: str | int
    goal: str
    solution: str


def _report(checker: Checker, verdict: Verdict, seconds: float) -> dict[str, Any]:
    return {
        "accepted": verdict.accepted,
        "outcome": verdict.outcome,
        "reason": verdict.reason,
        "image": checker.sandboxes.digest(checker.image),
        "seconds": round(seconds, 5),
        "replay_seconds": round(verdict.cost.get("replay_s", 0), 5),
        "evidence_bytes": len(verdict.evidence),
    }


def _timed_verify(checker: Checker, goal: Goal, solution: str) -> tuple[Verdict, dict[str, Any]]:
    started = time.perf_counter()
    try:
        verdict = checker.verify(goal, solution)
    except LimitError as error:
        verdict = Verdict(outcome=Outcome.LIMIT, reason=f"Lean {error}")
    return verdict, _report(checker, verdict, time.perf_counter() - started)


def _admit_file(checker: Checker, path: Path) -> Goal:
    source = read_text(path)
    try:
        return checker.admit(GoalSource(source=source))
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _finish(report: dict[str, Any], as_json: bool) -> None:
    if as_json:
        say(json.dumps(report))
    elif report["accepted"]:
        say(
            f"accepted: {report['outcome']} in {report['seconds'] * 1000:.0f} ms, "
            f"with {report['evidence_bytes']:,} bytes of evidence"
        )
    else:
        say(f"{report['outcome']}: {report['reason']}")
    raise typer.Exit(0 if report["accepted"] else 1)


def _read_batch(path: Path) -> Iterator[_BatchLine]:
    for number, line in enumerate(read_text(path).split("\n"), 1):
        if line.strip():
            try:
                yield validate(_BatchLine, json.loads(line))
            except (ValueError, RecursionError, InputError) as error:
                raise InputError(f"{path}, line {number}: {error}") from None


def _check_run(checker: Checker, run: list[_BatchLine]) -> list[dict[str, Any]]:
    try:
        goal = checker.admit(GoalSource(source=run[0].goal))
    except (InputError, LimitError) as error:
        refusal = Verdict(outcome=Outcome.REJECTED, reason=f"bad goal: {error}")
        return [{"id": line.id, **_report(checker, refusal, 0)} for line in run]
    return [{"id": line.id, **_timed_verify(checker, goal, line.solution)[1]} for line in run]


def _check_batch(checker: Checker, path: Path, jobs: int) -> None:
    groups = [list(lines) for _, lines in groupby(_read_batch(path), key=lambda line: line.goal)]
    runs = [group[i : i + RUN_LENGTH] for group in groups for i in range(0, len(group), RUN_LENGTH)]
    workers = ThreadPoolExecutor(jobs)
    try:
        for reports in workers.map(lambda run: _check_run(checker, run), runs):
            say("\n".join(map(json.dumps, reports)))
    finally:
        workers.shutdown(wait=False, cancel_futures=True)


def check(
    goal: Annotated[Path | None, typer.Argument(help=GOAL_HELP)] = None,
    solution: Annotated[Path | None, typer.Argument(help="That file with its proof.")] = None,
    evidence: Annotated[Path | None, typer.Option(help="Write the evidence here.")] = None,
    batch: Annotated[
        Path | None, typer.Option(help="JSON Lines of `id`, `goal` and `solution` texts.")
    ] = None,
    jobs: Annotated[
        int | None, typer.Option(min=1, max=256, help="Checks at once. [default: one a core]")
    ] = None,
    seconds: SecondsOption = CHECK_SECONDS,
    image: ImageOption = "lean",
    sandbox: SandboxOption = None,
    as_json: JsonOption = False,
) -> None:
    """Verify a Lean solution against its goal."""
    with Sandboxes(sandbox) as sandboxes:
        checker = Checker(sandboxes, image, seconds)
        if batch and not (goal or evidence):
            _check_batch(checker, batch, jobs or len(os.sched_getaffinity(0)))
        elif goal and solution and not batch:
            text = read_text(solution)
            verdict, report = _timed_verify(checker, _admit_file(checker, goal), text)
            if evidence and verdict.accepted:
                evidence.write_bytes(verdict.evidence)
            _finish(report, as_json)
        else:
            raise InputError("give either GOAL and SOLUTION, or --batch FILE alone")


def replay(
    goal: Annotated[Path, typer.Argument(help=GOAL_HELP)],
    evidence: Annotated[Path, typer.Argument(help="From `check --evidence`, or a corpus.")],
    export: Annotated[
        Path | None, typer.Option(help="Write full lean4export NDJSON for another kernel.")
    ] = None,
    disproof: Annotated[bool, typer.Option("--disproof", help="Expect a disproof.")] = False,
    seconds: SecondsOption = CHECK_SECONDS,
    image: ImageOption = "lean",
    sandbox: SandboxOption = None,
    as_json: JsonOption = False,
) -> None:
    """Re-check Lean evidence with the kernel alone, as a coordinator does."""
    data = read_bytes(evidence)
    kind = Kind.DISPROOF if disproof else Kind.PROOF
    with Sandboxes(sandbox) as sandboxes:
        checker = Checker(sandboxes, image, seconds)
        admitted = _admit_file(checker, goal)
        verdict = checker.replay(admitted, data, kind)
        if export and verdict.accepted:
            _, reply = checker.replay_fully(admitted, data, kind, export=True)
            if not reply.data:
                raise LimitError(f"cannot export: {reply.reason}")
            export.write_bytes(reply.data)
        _finish(_report(checker, verdict, verdict.cost["replay_s"]), as_json)

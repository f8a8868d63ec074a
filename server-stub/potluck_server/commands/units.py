"""The operator's commands for units and their results."""

import json
from typing import Annotated, Any

import typer

from potluck.cli import JsonOption, say
from potluck.seam import Verdict
from potluck_server import intake, operating, reports, stored
from potluck_server.commands.common import (
    DatabaseOption,
    PriorityOption,
    open_database,
    print_rows,
)
from potluck_server.database import Tx
from potluck_server.stored import ResultState, UnitState

UnitArgument = Annotated[str, typer.Argument(metavar="UNIT")]
UnitsArgument = Annotated[list[str], typer.Argument(metavar="UNIT...")]
ResultOption = Annotated[str | None, typer.Option(help="Which result, if several are waiting.")]

ATTEMPT_COLUMNS = "lease volunteer model state tokens usd reason"


def units(
    search: Annotated[str, typer.Argument(help="Text in the id or statement.")] = "",
    state: Annotated[UnitState | None, typer.Option()] = None,
    limit: Annotated[int, typer.Option(min=1, max=10**9, show_default=False)] = 10**9,
    as_json: JsonOption = False,
    database: DatabaseOption = None,
) -> None:
    """List units, with the label of each standing result."""
    with open_database(database) as queue:
        rows = queue.read(reports.find_units, search, state or "", most=limit)
    columns = "id plugin state conditional priority tries score solver reason"
    print_rows([reports.summary(row) for row in rows], columns, as_json)


def _output(verdict: Verdict) -> str:
    """What the coordinator's check printed, where a person has to judge it."""
    return verdict.evidence.decode(errors="replace") if verdict.needs_approval else ""


def _inspect(db: Tx, unit_id: str) -> dict[str, Any]:
    row = stored.require(db, unit_id)
    shown = *stored.PUBLISHED, ResultState.REVIEW, ResultState.VOTE
    results = [
        reports.result_record(result).model_dump(mode="json")
        | {"files": {k: v.decode(errors="replace") for k, v in stored.files_of(result).items()}}
        | {"output": _output(stored.attempt_of(result).verdict)}
        for result in reports.full_results(db, unit_id, *shown)
    ]
    return {
        "id": unit_id,
        "state": row.state,
        "note": row.note,
        "priority": row.priority,
        "unit": intake.public(stored.work_unit(db, unit_id)).model_dump(mode="json"),
        "results": results,
        "attempts": [line.model_dump(mode="json") for line in reports.attempts(db, unit_id)],
    }


def show(
    unit_id: UnitArgument, as_json: JsonOption = False, database: DatabaseOption = None
) -> None:
    """Show a unit, its results (those that wait for you too) and its attempts."""
    with open_database(database) as queue:
        found = queue.read(_inspect, unit_id)
    if as_json:
        print(json.dumps(found))
        return
    unit = found["unit"]
    say(f"{unit_id}: {found['state']} ({unit['plugin']}, {unit['tier']})")
    say(f"difficulty {unit['difficulty']}, priority {found['priority']}")
    if found["note"]:
        say(found["note"])
    if unit["deps"]:
        say(f"depends on {', '.join(unit['deps'])}")
    say(f"\n{unit['statement'] or json.dumps(unit['spec'], indent=1)}")
    for result in found["results"]:
        verdict = result["verdict"]
        say(f"\nresult {result['lease']} by {result['volunteer']}: {result['state']}")
        for name in ("outcome", "reason", "score", "key", "assumes", "image"):
            if verdict[name] not in (None, "", []):
                say(f"  {name}: {verdict[name]}")
        # Marked, so that a stranger's text cannot pass for this program's own lines.
        for text in filter(None, [result["candidate"]["text"], result["output"]]):
            say("\n" + "\n".join(f"  | {line}" for line in text.splitlines()))
    if found["attempts"]:
        say("")
        print_rows(found["attempts"], ATTEMPT_COLUMNS, as_json=False)


def attempts(
    unit_id: UnitArgument, as_json: JsonOption = False, database: DatabaseOption = None
) -> None:
    """List a unit's attempts, with volunteer, model, tokens, cost and times."""
    with open_database(database) as queue:
        lines = queue.read(lambda db: reports.attempts(db, stored.require(db, unit_id).id))
    print_rows([line.model_dump(mode="json") for line in lines], ATTEMPT_COLUMNS, as_json)


def prioritise(
    ids: UnitsArgument, priority: PriorityOption = 1, database: DatabaseOption = None
) -> None:
    """Move units, and their sub-units, up or down the queue. Units start at 0."""
    with open_database(database) as queue:
        queue.write(operating.prioritise, ids, priority)
    say(f"{len(ids)} set to priority {priority}")


def withdraw(ids: UnitsArgument, database: DatabaseOption = None) -> None:
    """Stop handing units out, and take no more results for them."""
    with open_database(database) as queue:
        queue.write(operating.retire, ids, UnitState.WITHDRAWN)
    say(f"{len(ids)} withdrawn")


def resume(ids: UnitsArgument, database: DatabaseOption = None) -> None:
    """Offer parked, disputed, retired or withdrawn units again."""
    with open_database(database) as queue:
        queue.write(operating.resume, ids)
    say(f"{len(ids)} resumed")


def approve(
    unit_id: UnitArgument, result: ResultOption = None, database: DatabaseOption = None
) -> None:
    """Merge a result that waits for you, or settle a CONSENSUS unit on one answer."""
    with open_database(database) as queue:
        queue.write(operating.approve, unit_id, result)
        say(f"approved; {unit_id} is {queue.read(stored.require, unit_id).state}")


def reject(
    unit_id: UnitArgument,
    result: ResultOption = None,
    reason: Annotated[str, typer.Option(help="A lesson for the next volunteer.")] = "",
    database: DatabaseOption = None,
) -> None:
    """Refuse a result that waits for you, and reopen its unit."""
    with open_database(database) as queue:
        queue.write(operating.reject, unit_id, result, reason)
        say(f"rejected; {unit_id} is {queue.read(stored.require, unit_id).state}")

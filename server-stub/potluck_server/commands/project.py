"""The operator's commands for the project as a whole."""

import json
from typing import Annotated, Any

import typer

from potluck.cli import JsonOption, say
from potluck.errors import InputError
from potluck.records import validate
from potluck_server import policy, reports
from potluck_server.commands.common import DatabaseOption, open_database, print_rows
from potluck_server.database import Tx
from potluck_server.policy import Policy


def _status(db: Tx) -> dict[str, Any]:
    sql = "SELECT kind, subject, faults, error FROM jobs WHERE faults > 0 ORDER BY due LIMIT 20"
    return {
        "units": reports.census(db),
        "backlog": reports.backlog(db),
        "volunteers_working": reports.working(db),
        "pins": reports.project(db).pins,
        "faults": [row._asdict() for row in db.all(sql)],
    }


def status(as_json: JsonOption = False, database: DatabaseOption = None) -> None:
    """Count units by state, and show the work that is waiting or failing."""
    with open_database(database) as queue:
        found = queue.read(_status)
    if as_json:
        print(json.dumps(found))
        return
    for title in ("units", "backlog"):
        counts = ", ".join(f"{count} {name}" for name, count in found[title].items() if count)
        say(f"{title}: {counts or 'none'}")
    say(f"volunteers working: {found['volunteers_working']}")
    for plugin, digests in found["pins"].items():
        say(f"images for {plugin}: {', '.join(digests)}")
    if found["faults"]:
        print_rows(found["faults"], "kind subject faults error", as_json=False)


def settings(
    changes: Annotated[
        list[str] | None, typer.Argument(metavar="[NAME=VALUE]...", help="NAME= resets one.")
    ] = None,
    as_json: JsonOption = False,
    database: DatabaseOption = None,
) -> None:
    """Show or change the project's settings. Running replicas follow within a second."""
    given = {}
    for change in changes or ():
        name, equals, value = change.partition("=")
        name = name.strip().lower().replace("-", "_").replace("license", "licence")
        if not equals or name not in Policy.model_fields:
            raise InputError(f"{change!r} is not NAME=VALUE for one of `potluck server settings`")
        given[name] = value.strip()

    def store(db: Tx) -> None:
        chosen = {name: value for name, value in (db.fact("policy", {}) | given).items() if value}
        validate(Policy, chosen)
        db.set_fact("policy", chosen)

    with open_database(database) as queue:
        queue.write(store)
        queue.read(queue.reload_policy)
        values = queue.policy.model_dump()
    for name in given.keys() & policy.from_environment().keys():
        say(f"{policy.variable(name)} is set here, and overrides {name}", error=True)
    if as_json:
        print(json.dumps(values))
        return
    rows = [
        {"name": name, "value": values[name], "meaning": field.description}
        for name, field in Policy.model_fields.items()
        if name in given or not given
    ]
    print_rows(rows, "name value meaning", as_json=False)

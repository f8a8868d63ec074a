"""The operator's commands for volunteers."""

from typing import Annotated

import typer

from potluck.cli import JsonOption, say
from potluck.errors import InputError
from potluck_server import accounts, operating, reports
from potluck_server.commands.common import DatabaseOption, open_database, print_rows
from potluck_server.database import Tx


def invite(
    name: Annotated[str | None, typer.Argument(help="[default: volunteer-N]")] = None,
    trusted: Annotated[
        bool, typer.Option("--trusted", help="Give their answers full weight in a quorum.")
    ] = False,
    reissue: Annotated[
        bool, typer.Option("--reissue", help="Replace a volunteer's token, keeping their credit.")
    ] = False,
    database: DatabaseOption = None,
) -> None:
    """Print a new volunteer's token."""

    def issue(db: Tx) -> str:
        if not reissue:
            if name and accounts.lookup(db, name):
                raise InputError(f"the name {name!r} is taken; --reissue gives them a new token")
            return accounts.invite(db, name, trusted)
        volunteer = accounts.named(db, name or "")
        accounts.set_token(db, volunteer.id, token := accounts.new_token())
        db.run("UPDATE volunteers SET invited = 1 WHERE id = :id", id=volunteer.id)
        if trusted:
            operating.trust(db, volunteer.name, True)
        return token

    with open_database(database) as queue:
        say(queue.write(issue))


def volunteers(as_json: JsonOption = False, database: DatabaseOption = None) -> None:
    """List volunteers, with their credit and reputation."""
    with open_database(database) as queue:
        rows = queue.read(reports.volunteers)
    print_rows(rows, "name credit results reputation trusted revoked", as_json)


def trust(
    name: str,
    undo: Annotated[bool, typer.Option("--undo", help="Take the trust back.")] = False,
    database: DatabaseOption = None,
) -> None:
    """Vouch for a volunteer, so that their answers have full weight in a quorum."""
    with open_database(database) as queue:
        queue.write(operating.trust, name, not undo)
    say(f"{name} is {'no longer ' if undo else ''}trusted")


def revoke(name: str, database: DatabaseOption = None) -> None:
    """End a volunteer's token and leases, and drop their lessons and open votes."""
    with open_database(database) as queue:
        queue.write(operating.revoke, name)
    say(f"{name} is revoked")

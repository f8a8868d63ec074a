"""`potluck server key`."""

from typing import Annotated

import typer

from potluck.cli import say
from potluck_server.commands.common import DatabaseOption, open_database
lazy from potluck.images.signing import public_name
lazy from potluck_server.images import project_key


def key(
    replace: Annotated[
        bool,
        typer.Option(
            "--replace",
            help="Adopt the key in the key file, or a new one if there is no file. "
            "Every volunteer must then approve it.",
        ),
    ] = False,
    database: DatabaseOption = None,
) -> None:
    """Print the public key that signs the project's images, for volunteers to approve."""
    with open_database(database) as queue:
        say(public_name(project_key(queue, replace)))

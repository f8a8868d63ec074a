"""`potluck image approve` and `potluck image revoke`."""

import sys
from typing import Annotated

import typer

from potluck.cli import say
from potluck.errors import InputError
from potluck_client import approvals, keys
from potluck_client.settings import load_settings, settings_file


def approve(
    wanted: Annotated[
        list[str] | None,
        typer.Argument(metavar="[KEY|DIGEST]...", help="[default: ask about the project's key]"),
    ] = None,
) -> None:
    """Let a project's own images run here: all that its key signs, or single digests."""
    settings = load_settings()
    if not wanted:
        token = keys.require_token(settings)
        assert settings.server, "there is a token for it"
        key = approvals.key_to_approve(settings.server, token, settings.approved_images)
        if key is None:
            say("The project has no image that needs approval.")
            return
        if not sys.stdin.isatty():
            raise InputError(approvals.advice(key))
        if not typer.confirm(approvals.QUESTION.format(key=key)):
            raise typer.Exit(1)
        wanted = [key]
    approvals.save([*settings.approved_images, *wanted])
    say(f"Approved in {settings_file()}. A running daemon follows within seconds.")


def revoke(unwanted: Annotated[list[str], typer.Argument(metavar="KEY|DIGEST...")]) -> None:
    """Take back the approval of a key or a digest."""
    approved, revoked = load_settings().approved_images, approvals.read(unwanted)
    if unknown := [each for each in revoked if each not in approved]:
        raise InputError(
            f"{unknown[0]} is not among the approvals: {', '.join(approved) or 'none'}"
        )
    approvals.save([each for each in approved if each not in revoked])
    say("Revoked. A running daemon finishes the units in hand, and takes no more for it.")

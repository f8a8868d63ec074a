"""`potluck image approve` and `potluck image revoke`."""

import sys
from typing import Annotated

import typer

from potluck import paths
from potluck.cli import say
from potluck.errors import InputError
from potluck_client import approvals, control, keys
from potluck_client.settings import load_settings, settings_file


def _when_it_applies() -> str:
    if control.steered_home() != paths.state_dir():
        return "The service has a copy of these settings, which `potluck service install` renews."
    return "A running daemon follows within seconds."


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
    say(f"Approved in {settings_file()}. {_when_it_applies()}")


def revoke(unwanted: Annotated[list[str], typer.Argument(metavar="KEY|DIGEST...")]) -> None:
    """Take back the approval of a key or a digest."""
    approved, revoked = load_settings().approved_images, approvals.read(unwanted)
    if unknown := [each for each in revoked if each not in approved]:
        raise InputError(
            f"{unknown[0]} is not among the approvals: {', '.join(approved) or 'none'}"
        )
    approvals.save([each for each in approved if each not in revoked])
    say(f"Revoked; units in hand are still finished. {_when_it_applies()}")

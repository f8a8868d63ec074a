"""`potluck image approve` and `potluck image revoke`."""

import os
import sys
from collections.abc import Sequence
from typing import Annotated

import tomlkit
import typer

from potluck.cli import say
from potluck.errors import InputError
from potluck.text import read_text
from potluck_client import keys, vault
from potluck_client.image_settings import read_approvals
from potluck_client.settings import VERSION, load_settings, settings_file, variable_for

SETTING = "approved_images"


def _read(words: Sequence[str]) -> tuple[str, ...]:
    try:
        return read_approvals(words)
    except ValueError as error:
        raise InputError(str(error)) from None


def _save(approvals: Sequence[str]) -> None:
    if os.environ.get(variable := variable_for(SETTING), "").strip():
        raise InputError(f"{variable} overrides the settings file; set it to {','.join(approvals)}")
    path = settings_file()
    document = tomlkit.parse(read_text(path) if path.exists() else f"version = {VERSION}\n")
    document[SETTING] = list(approvals)
    vault.write_privately(path, tomlkit.dumps(document))


def approve(
    wanted: Annotated[
        list[str] | None,
        typer.Argument(metavar="[KEY|DIGEST]...", help="[default: ask about the project's key]"),
    ] = None,
) -> None:
    """Let a project's own images run here: all that its key signs, or single digests."""
    settings = load_settings()
    if not wanted:
        from potluck_client.project_images import QUESTION, key_to_approve

        token = keys.require_token(settings)
        assert settings.server, "there is a token for it"
        if (key := key_to_approve(settings.server, token, settings.approved_images)) is None:
            say("The project has no image that needs approval.")
            return
        if not sys.stdin.isatty():
            raise InputError(f"to trust the project's key, run `potluck image approve {key}`")
        if not typer.confirm(QUESTION.format(key=key)):
            raise typer.Exit(1)
        wanted = [key]
    _save(_read([*settings.approved_images, *wanted]))
    say(f"Approved in {settings_file()}. A running daemon follows within seconds.")


def revoke(unwanted: Annotated[list[str], typer.Argument(metavar="KEY|DIGEST...")]) -> None:
    """Take back the approval of a key or a digest."""
    approved, revoked = load_settings().approved_images, _read(unwanted)
    if unknown := [each for each in revoked if each not in approved]:
        raise InputError(
            f"{unknown[0]} is not among the approvals: {', '.join(approved) or 'none'}"
        )
    _save([each for each in approved if each not in revoked])
    say("Revoked. A running daemon finishes the units in hand, and takes no more for it.")

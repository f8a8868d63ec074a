"""Asks whether a project's signing key is trusted, and keeps the answer in the settings."""

import os
from collections.abc import Collection, Sequence

lazy import tomlkit

from potluck.errors import InputError
from potluck.text import read_text
from potluck_client import vault
from potluck_client.image_settings import read_approvals
from potluck_client.settings import VERSION, settings_file, variable_for
lazy from potluck_client.project_images import coordinator_source, signed_list

SETTING = "approved_images"
QUESTION = (
    "This project has sandbox images of its own, signed by {key}. "
    "Download and run them, and later ones with that signature? They run only in the sandbox."
)


def advice(key: str) -> str:
    return (
        "the project's units need a sandbox image that you have not approved; "
        f"to trust the project's signing key, run `potluck image approve {key}`"
    )


def read(words: Sequence[str]) -> tuple[str, ...]:
    try:
        return read_approvals(words)
    except ValueError as error:
        raise InputError(str(error)) from None


def key_to_approve(url: str, token: str, approvals: Collection[str]) -> str | None:
    with coordinator_source(url, token) as source:
        signed = signed_list(source)
    return signed.key if signed and signed.approved(approvals) != signed.opened().pins else None


def save(approvals: Sequence[str]) -> None:
    approvals = read(approvals)
    if os.environ.get(variable := variable_for(SETTING), "").strip():
        raise InputError(f"{variable} overrides the settings file; set it to {','.join(approvals)}")
    path = settings_file()
    document = tomlkit.parse(read_text(path) if path.exists() else f"version = {VERSION}\n")
    document[SETTING] = list(approvals)
    vault.write_privately(path, tomlkit.dumps(document))

"""`potluck setup`."""

import os
import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from potluck.cli import SandboxOption
from potluck.logs import configure_logs
from potluck_client import approvals, vault
from potluck_client.endpoints import PROVIDERS
from potluck_client.settings import from_variables, read_settings_file, settings_file
from potluck_client.wizard.asking import Asker
from potluck_client.wizard.draft import Draft, uninterrupted, use_keyring
from potluck_client.wizard.machine import check_sandbox, offer_service
from potluck_client.wizard.model import choose_a_model
from potluck_client.wizard.project import approve_images, choose_a_project, sign_up

INTERRUPTED = 130


class Store(StrEnum):
    AUTO = "auto"
    KEYRING = "keyring"
    FILE = "file"


def _option(help: str, metavar: str = "TEXT") -> object:
    return typer.Option(help=help, metavar=metavar, show_default=False)


def setup(
    server: Annotated[str | None, _option("The project's address, or `none`.", "URL")] = None,
    token_file: Annotated[Path | None, _option("Read the invitation from here.", "FILE")] = None,
    name: Annotated[str | None, _option("Your public name, where sign-up is open.")] = None,
    approve: Annotated[str | None, _option("Trust this key's sandbox images.", "KEY")] = None,
    provider: Annotated[str | None, _option(f"{', '.join(PROVIDERS)} or none.")] = None,
    base_url: Annotated[str | None, _option("The provider's address.", "URL")] = None,
    api_key_file: Annotated[Path | None, _option("Read the key from here.", "FILE")] = None,
    model: Annotated[str | None, _option("The model for first attempts.")] = None,
    ladder: Annotated[str | None, _option("Models for later attempts, with commas.")] = None,
    effort: Annotated[str | None, _option("How hard the model reasons, such as high.")] = None,
    max_output_tokens: Annotated[int | None, _option("The longest reply.", "N")] = None,
    price_input: Annotated[str | None, _option("Per million input tokens.", "USD")] = None,
    price_output: Annotated[str | None, _option("Per million output tokens.", "USD")] = None,
    daily_usd: Annotated[str | None, _option("The cap for a day.", "USD")] = None,
    monthly_usd: Annotated[str | None, _option("The cap for a month.", "USD")] = None,
    unit_usd: Annotated[str | None, _option("The cap for one unit.", "USD")] = None,
    secrets: Annotated[
        Store, typer.Option(help="Where to keep them. auto: the keyring, or else a 0600 file.")
    ] = Store.AUTO,
    service: Annotated[bool | None, typer.Option(help="Install the systemd service.")] = None,
    sandbox_check: Annotated[bool, typer.Option(help="See a sandbox run.")] = True,
    yes: Annotated[
        bool, typer.Option("--yes", "-y", help="Ask nothing, as with no terminal.")
    ] = False,
    sandbox: SandboxOption = None,
) -> None:
    """Join a project, and set a key and spending caps.

    Whatever an option or a POTLUCK_* variable gives is not asked. Secrets have no option of their
    own, as arguments are visible to others: use POTLUCK_API_KEY and POTLUCK_TOKEN, or the files.
    """
    configure_logs()
    ask = Asker(interactive=not yes and sys.stdin.isatty() and sys.stdout.isatty())
    options = {
        "server": server,
        "token_file": token_file,
        "provider": provider,
        "base_url": base_url,
        "api_key_file": api_key_file,
        "model": model,
        "ladder": ladder,
        "effort": effort,
        "max_output_tokens": max_output_tokens,
        "price_input": price_input,
        "price_output": price_output,
        "daily_usd": daily_usd,
        "monthly_usd": monthly_usd,
        "unit_usd": unit_usd,
    }
    draft = Draft(read_settings_file(), from_variables(os.environ), options)
    approved = approvals.read([approve or ""])
    try:
        membership = choose_a_project(ask, draft)
        choose_a_model(ask, draft)
        settings = draft.settings()
        is_new = membership and not membership.token
        in_keyring = bool(draft.secrets or is_new) and use_keyring(ask, secrets)
        if membership and is_new:
            membership = sign_up(ask, draft, membership, name)
    except KeyboardInterrupt:
        ask.tell("\nStopped. Nothing was changed.")
        raise typer.Exit(INTERRUPTED) from None
    with uninterrupted():
        draft.save(in_keyring)
    if draft.secrets:
        ask.tell(f"Secrets are in {vault.IN_KEYRING if in_keyring else vault.vault_file()}.")
    ask.tell(f"Settings are in {settings_file()}.")
    for variable in draft.overruling_variables():
        ask.tell(f"{variable} is set and overrules what you chose; unset it.")
    if membership:
        approve_images(ask, membership, settings.approved_images, approved)
    if sandbox_check:
        check_sandbox(ask, settings, sandbox, membership.project if membership else None)
    if not membership:
        ask.tell("Ready. Try `potluck demo`, or `potluck solve FILE`.")
    elif not offer_service(ask, service):
        ask.tell("Ready. Start with `potluck run`.")

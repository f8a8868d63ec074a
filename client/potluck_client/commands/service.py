"""`potluck service`."""

import os
import pwd
import shlex
from pathlib import Path
from typing import Annotated

import typer

from potluck import paths
from potluck.cli import command_group, say
from potluck.errors import InfrastructureError, InputError
from potluck_client import keys
from potluck_client.service.plan import plan
from potluck_client.service.scope import SYSTEM_USER, UNIT, Scope
from potluck_client.settings import load_settings, settings_file

app = command_group("Run the daemon under systemd.")

ScopeOption = Annotated[
    bool | None,
    typer.Option("--user/--system", help="Whose systemd runs it. [default: --system for root]"),
]
PrintOption = Annotated[bool, typer.Option("--print", help="Show it, and change nothing.")]


def _make_homes(scope: Scope) -> None:
    if not scope.has_own_user:
        for folder in (paths.state_dir(), paths.config_dir(), paths.image_dir()):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        return
    scope.run("systemd-sysusers", "--inline", f"u {SYSTEM_USER} - Potluck {paths.SYSTEM_HOME}")
    owner = "-o", SYSTEM_USER, "-g", SYSTEM_USER
    scope.run("install", "-d", "-m", "700", *owner, paths.SYSTEM_HOME)
    copy = paths.SYSTEM_HOME / settings_file().name
    if settings_file().exists() and settings_file() != copy:
        scope.run("install", "-T", "-b", "-m", "600", *owner, settings_file(), copy)


def _require_systemd() -> None:
    if not Path("/run/systemd/system").is_dir():
        raise InfrastructureError(
            "systemd does not run this machine; use `docker run`, or start `potluck run` from "
            "whatever does. `--print` shows the unit"
        )


@app.command()
def install(user: ScopeOption = None, print_only: PrintOption = False) -> None:
    """Write the unit and its credentials, start it, and have it start at boot."""
    scope, settings = Scope.chosen(user), load_settings()
    if not print_only:
        if not settings.server and os.environ.get("SUDO_USER"):
            raise InputError("root has joined no project; run this as yourself, and it calls sudo")
        keys.require_token(settings)
    text, secrets = plan(scope, settings)
    if print_only:
        print(text, end="")
        return
    _require_systemd()
    if scope.is_user:
        name = pwd.getpwuid(os.geteuid()).pw_name
        if not Path("/var/lib/systemd/linger", name).exists():
            hint = f"Run `sudo loginctl enable-linger {name}`, and then `potluck service install`."
            scope.run("loginctl", "enable-linger", name, hint=hint)
    _make_homes(scope)
    scope.run("rm", "-rf", scope.secrets)
    scope.run("install", "-d", "-m", "700", scope.secrets)
    for name, secret in secrets.items():
        scope.write(scope.secrets / name, secret)
    scope.write(scope.unit, text, "644")
    logs = f"journalctl {'--user-unit' if scope.is_user else '-u'} potluck"
    scope.run("systemctl", scope.flag, "daemon-reload")
    scope.run("systemctl", scope.flag, "enable", UNIT)
    scope.run("systemctl", scope.flag, "restart", UNIT, hint=f"`{logs}` says why.")
    say(f"Wrote {scope.unit}. It runs now, and at every boot.")
    say(f"Watch it with `potluck status`, and read its log with `{logs}`.")
    if scope.has_own_user:
        say(f"It runs as the user {SYSTEM_USER}, with its settings in {paths.SYSTEM_HOME}.")


@app.command()
def uninstall(user: ScopeOption = None, print_only: PrintOption = False) -> None:
    """Stop the service, and remove its unit and credentials. The ledger and the outbox stay."""
    scope = Scope.chosen(user)
    if user is None and not scope.unit.exists() and Scope(False).unit.exists():
        scope = Scope(False)
    steps = (
        ("systemctl", scope.flag, "disable", "--now", UNIT),
        ("rm", "-rf", scope.unit, scope.secrets),
        ("systemctl", scope.flag, "daemon-reload"),
    )
    if print_only:
        say("\n".join(shlex.join(scope.command(*step)) for step in steps))
    elif not scope.unit.exists():
        say(f"There is no {scope.unit}.")
    else:
        for step in steps:
            scope.run(*step)
        say(f"Removed {scope.unit} and its credentials.")

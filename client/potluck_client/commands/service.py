"""`potluck service`."""

import json
import os
import pwd
import shlex
import subprocess
import sys
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import platformdirs
import typer

from potluck import paths
from potluck.cli import command_group, say
from potluck.errors import InfrastructureError, InputError, SandboxError
from potluck.images.recipe import sources_dir
from potluck.sandbox import engine
from potluck.sandbox.choose import require_supported_platform
from potluck_client import keys
from potluck_client.settings import Settings, load_settings, settings_file, variable_for
from potluck_client.unit_file import Account, Service, unit_text

UNIT = "potluck.service"
SYSTEM_USER = "potluck"
_HIDDEN = ("/home", "/root", "/run/user", "/tmp", "/var/tmp")
_CARRIED = ("POTLUCK_SANDBOX", "DOCKER_HOST", "SSL_CERT_FILE", "SSL_CERT_DIR")
_PROXIES = ("http_proxy", "https_proxy", "all_proxy", "no_proxy")

app = command_group("Run the daemon under systemd.")

ScopeOption = Annotated[
    bool | None,
    typer.Option("--user/--system", help="Whose systemd runs it. [default: --system for root]"),
]
PrintOption = Annotated[bool, typer.Option("--print", help="Show it, and change nothing.")]


@dataclass(frozen=True)
class Scope:
    is_user: bool

    @classmethod
    def chosen(cls, user: bool | None) -> "Scope":
        require_supported_platform()
        return cls(os.geteuid() != 0 if user is None else user)

    @property
    def has_own_user(self) -> bool:
        """Anyone else's service runs as themselves, with their own ledger and settings."""
        return not self.is_user and os.geteuid() == 0

    @property
    def unit(self) -> Path:
        if self.is_user:
            return platformdirs.user_config_path("systemd") / "user" / UNIT
        return Path("/etc/systemd/system", UNIT)

    @property
    def secrets(self) -> Path:
        folder = platformdirs.user_config_path("potluck") if self.is_user else Path("/etc/potluck")
        return folder / "credentials"

    @property
    def flag(self) -> str:
        return "--user" if self.is_user else "--system"

    def command(self, *words: object) -> list[str]:
        return [*([] if self.is_user or os.geteuid() == 0 else ["sudo"]), *map(str, words)]

    def run(self, *words: object, text: str = "", hint: str = "") -> None:
        command = self.command(*words)
        try:
            done = subprocess.run(command, input=text, text=True, capture_output=True, check=False)
        except FileNotFoundError:
            raise InfrastructureError(f"{command[0]} is not installed") from None
        if done.returncode:
            raise InfrastructureError(
                f"`{shlex.join(command)}` failed: {done.stderr.strip()}\n{hint}".strip()
            )

    def write(self, path: Path, text: str, mode: str = "600", *more: str) -> None:
        self.run("install", "-D", "-m", mode, *more, "/dev/stdin", path, text=text)


def _outermost(folders: Iterable[Path]) -> tuple[Path, ...]:
    every = {*folders}
    return tuple(sorted(path for path in every if every.isdisjoint(path.parents)))


def _account(scope: Scope, settings: Settings, environment: dict[str, str]) -> Account:
    places = [
        environment[name] for name in ("POTLUCK_HOME", "POTLUCK_IMAGE_DIR") if name in environment
    ]
    writable = [*map(Path, places), *([] if scope.has_own_user else [paths.state_dir()])]
    code = [
        sys.prefix,
        sys.base_prefix,
        sources_dir(),
        *sys.path[0 if sys.flags.safe_path else 1 :],
    ]
    others = [environment.get(name) for name in ("SSL_CERT_FILE", "SSL_CERT_DIR")]
    files = [rung.api_key_file.expanduser() for rung in settings.ladder if rung.api_key_file]
    readable = [Path(str(path)).absolute() for path in (*code, *others, *files) if path]
    if not scope.has_own_user:
        readable.append(paths.config_dir())
    groups = []
    engine.preferred_host = settings.docker_host
    with suppress(SandboxError):
        if environment.get("POTLUCK_SANDBOX") != "bubblewrap" and (
            socket := engine.find_engine().path
        ):
            readable.append(socket.parent)
            if scope.has_own_user and socket.stat().st_gid != 0:
                groups.append(socket.stat().st_gid)
    hidden = [
        form
        for path in readable
        for form in (path, path.resolve())
        if any(Path(place) in form.parents for place in _HIDDEN) and form not in writable
    ]
    user = SYSTEM_USER if scope.has_own_user else pwd.getpwuid(os.geteuid()).pw_name
    return Account(user, tuple(groups), _outermost(writable), _outermost(hidden))


def _environment(scope: Scope, settings: Settings) -> dict[str, str]:
    """What was set by variables stays so. The settings file is read afresh, as ever."""
    names = *_CARRIED, *(variable_for(n) for n in Settings.model_fields if not n.endswith("_file"))
    environment = {name: os.environ[name] for name in names if os.environ.get(name)}
    folder = f"/run/user/{os.geteuid()}/credentials" if scope.is_user else "/run/credentials"
    for setting, name in ("api_key_file", "api-key"), ("token_file", "token"):
        if getattr(settings, setting) and not os.environ.get(variable_for(setting)):
            environment[variable_for(setting)] = f"{folder}/{UNIT}/{name}"
    environment["POTLUCK_IMAGE_DIR"] = str(paths.image_dir())
    if scope.has_own_user:
        environment["HOME"] = environment["POTLUCK_HOME"] = str(paths.SYSTEM_HOME)
        if not os.environ.get("POTLUCK_IMAGE_DIR"):
            environment["POTLUCK_IMAGE_DIR"] = str(paths.SYSTEM_HOME / "images")
    elif paths.config_dir() == paths.state_dir():
        environment["POTLUCK_HOME"] = str(paths.state_dir())
    else:
        environment["XDG_CONFIG_HOME"] = str(paths.config_dir().parent)
        environment["XDG_STATE_HOME"] = str(paths.state_dir().parent)
    return environment


def _secrets(settings: Settings) -> dict[str, str]:
    found = keys.credentials(settings)
    # So that after a change of provider or project, the old secret does not go to the new one.
    endpoints = {keys.credential_name(settings, rung): rung.url for rung in settings.rungs}
    return found | {"endpoints": json.dumps(endpoints | {"token": settings.server})}


def _proxy_variables() -> str:
    """Kept out of the unit, which anyone may read, because they may hold a password."""
    chosen = {name: text for name, text in os.environ.items() if name.lower() in _PROXIES}
    return "".join(f"{name}={shlex.quote(text)}\n" for name, text in chosen.items())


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
    secrets, environment = _secrets(settings), _environment(scope, settings)
    text = unit_text(
        Service(
            (sys.executable, "-P", "-m", "potluck", "run"),
            environment,
            scope.secrets,
            tuple(sorted(secrets)),
            None if scope.is_user else _account(scope, settings, environment),
        )
    )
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
    for name, secret in (secrets | {"environment": _proxy_variables()}).items():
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

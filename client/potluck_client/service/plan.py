"""Works out what the service needs of this user's settings, files and secrets."""

import json
import os
import pwd
import shlex
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from potluck import paths
from potluck.errors import SandboxError
from potluck.images.recipe import sources_dir
from potluck.sandbox import engine
from potluck_client import keys
from potluck_client.service.scope import SYSTEM_USER, UNIT, Scope
from potluck_client.service.unit_file import Account, Service, unit_text
from potluck_client.settings import Settings, variable_for

_HIDDEN = ("/home", "/root", "/run/user", "/tmp", "/var/tmp")
_CARRIED = ("POTLUCK_SANDBOX", "DOCKER_HOST", "SSL_CERT_FILE", "SSL_CERT_DIR")
_PROXIES = ("http_proxy", "https_proxy", "all_proxy", "no_proxy")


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


def plan(scope: Scope, settings: Settings) -> tuple[str, dict[str, str]]:
    """The unit's text, and the private files that go beside it."""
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
    return text, secrets | {"environment": _proxy_variables()}

"""Finds the provider's key and the coordinator's token, wherever they are kept."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from potluck.errors import InputError
from potluck.redaction import keep_secret
from potluck.text import read_text
from potluck_client import vault
from potluck_client.endpoints import PROVIDERS, api_url, host_of, is_safe_for_secrets
from potluck_client.model_settings import Rung
from potluck_client.settings import Settings, unquote, variable_for

DOCKER_SECRETS = Path("/run/secrets")
MAX_BYTES = 16_384
_INVISIBLE = dict.fromkeys(map(ord, "\ufeff\u200b\u200c\u200d\u2060"))


@dataclass(frozen=True)
class Secret:
    value: str = field(repr=False)
    source: str
    """Where it was found, for a person."""


def tidy_secret(text: str, source: str) -> Secret:
    """Drop what pasting adds. The secret is masked in logs from here on."""
    value = keep_secret(unquote(text.translate(_INVISIBLE)))
    if not value:
        raise InputError(f"{source}: it is empty; put the secret there")
    if not re.fullmatch(r"[!-~]+", value):
        raise InputError(
            f"{source}: it holds a space, a line break or a character that no key or token has; "
            "copy it again, alone"
        )
    return Secret(value, source)


def require_safe_address(url: str) -> None:
    if not is_safe_for_secrets(url):
        raise InputError(
            f"{url}: a key or token is never sent over plain HTTP to a public host; use https://"
        )


def _in_variables(*names: str) -> Iterator[Secret]:
    for name in names:
        if os.environ.get(name, "").strip():
            yield tidy_secret(os.environ[name], name)


def _is_for_elsewhere(path: Path, url: str) -> bool:
    """`service install` notes each credential's address, as the settings may change afterwards."""
    folder = os.environ.get("CREDENTIALS_DIRECTORY")
    if (
        not folder
        or path.parent != Path(folder)
        or not (note := Path(folder, "endpoints")).exists()
    ):
        return False
    try:
        return bool(json.loads(read_text(note)).get(path.name, url) != url)
    except ValueError, AttributeError:
        raise InputError(f"{note}: damaged; run `potluck service install` again") from None


def _in_file(path: Path | None, setting: str, url: str) -> Iterator[Secret]:
    if path and not _is_for_elsewhere(path, url):
        try:
            text = read_text(path.expanduser(), MAX_BYTES)
        except InputError as error:
            # People put the key itself here by mistake, so the name is not repeated.
            why = str(error).removeprefix(f"{path.expanduser()}: ")
            raise InputError(
                f"the file named by {setting} ({variable_for(setting)}): {why}"
            ) from None
        yield tidy_secret(text, str(path))


def _in_credentials(name: str, url: str) -> Iterator[Secret]:
    """A systemd credential, or a Docker secret."""
    folder = os.environ.get("CREDENTIALS_DIRECTORY")
    places = [Path(folder, name)] if folder else []
    for path in (*places, DOCKER_SECRETS / f"potluck_{name.replace('-', '_')}"):
        # Path.is_file would raise in a folder that is closed to us.
        if os.path.isfile(path) and not _is_for_elsewhere(path, url):  # noqa: PTH113
            yield tidy_secret(read_text(path, MAX_BYTES), str(path))


def _in_vault(kind: vault.Kind, url: str) -> Iterator[Secret]:
    if found := vault.read(kind, url):
        yield tidy_secret(*found)


def _in_usual_variables(url: str) -> Iterator[Secret]:
    for name, provider in PROVIDERS.items():
        home = os.environ.get(provider.url_variable or "") or provider.url
        with suppress(ValueError):
            if home and api_url(name, home).split("/")[:3] == url.split("/")[:3]:
                yield from _in_variables(*provider.key_variables)


def credential_name(settings: Settings, rung: Rung) -> str:
    """The name of the systemd credential that holds this model's key."""
    endpoints = list(dict.fromkeys(each.url for each in (settings, *settings.ladder, rung)))
    number = endpoints.index(rung.url) + 1
    return "api-key" if number == 1 else f"api-key-{number}"


def _keys(settings: Settings, rung: Rung) -> Iterator[Secret]:
    # A key that names no endpoint belongs to the first model's, and goes to no other.
    if rung is not settings:
        yield from _in_file(rung.api_key_file, "api_key_file", rung.url)
    if rung.url == settings.url:
        yield from _in_variables("POTLUCK_API_KEY")
        yield from _in_file(settings.api_key_file, "api_key_file", rung.url)
    yield from _in_credentials(credential_name(settings, rung), rung.url)
    yield from _in_vault("api-key", rung.url)
    yield from _in_usual_variables(rung.url)


def _tokens(settings: Settings, server: str) -> Iterator[Secret]:
    yield from _in_variables("POTLUCK_TOKEN")
    yield from _in_file(settings.token_file, "token_file", server)
    yield from _in_credentials("token", server)
    yield from _in_vault("token", server)


def _first(found: Iterator[Secret], url: str) -> Secret | None:
    if secret := next(found, None):
        require_safe_address(url)
    return secret


def find_key(settings: Settings, rung: Rung | None = None) -> Secret | None:
    """The key for a model of the ladder; by default, the first."""
    rung = rung or settings
    return _first(_keys(settings, rung), rung.url) if settings.rungs else None


def find_token(settings: Settings) -> Secret | None:
    server = settings.server
    return _first(_tokens(settings, server), server) if server else None


def require_token(settings: Settings) -> str:
    if not settings.server:
        raise InputError("no project is joined; run `potluck setup`, or set POTLUCK_SERVER")
    if not (token := find_token(settings)):
        raise InputError(
            f"there is no token for {host_of(settings.server)}; "
            "run `potluck setup`, or set POTLUCK_TOKEN"
        )
    return token.value


def credentials(settings: Settings) -> dict[str, str]:
    """Every secret that the daemon needs, by the name of its systemd credential."""
    found = {credential_name(settings, rung): find_key(settings, rung) for rung in settings.rungs}
    found["token"] = find_token(settings)
    return {name: secret.value for name, secret in found.items() if secret}

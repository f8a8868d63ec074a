"""The answers so far, and how they are saved."""

import os
import signal
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from decimal import Decimal
from typing import Any

import tomlkit

from potluck.errors import InputError
from potluck.text import read_text
from potluck_client import system_keyring, vault
from potluck_client.keys import Secret
from potluck_client.settings import VERSION, Settings, overlay, settings_file, settle, variable_for
from potluck_client.system_keyring import KeyringError
from potluck_client.wizard.asking import PASTED, Asker

ABOUT_THE_MODEL = (
    *("provider", "base_url", "model", "effort", "ladder", "max_output_tokens"),
    *("price_input", "price_output", "daily_usd", "monthly_usd", "unit_usd"),
)
ASKED = ("server", *ABOUT_THE_MODEL)
SECRET_FILES = {"api-key": "api_key_file", "token": "token_file"}
HEADING = (
    "# Potluck's settings. Keys and tokens are never kept here: `potluck setup` stores them.\n"
)


class Draft:
    def __init__(
        self, in_file: Mapping[str, Any], variables: Mapping[str, Any], options: Mapping[str, Any]
    ) -> None:
        self._in_file, self._variables = in_file, variables
        self._options = {name: value for name, value in options.items() if value is not None}
        self.given = overlay(variables, self._options)
        """What was said by an option or a variable, and so is not asked."""
        self._answers: dict[str, Any] = {}
        self.secrets: dict[tuple[vault.Kind, str], Secret] = {}
        self.partial()  # a mistake elsewhere in the file is reported before any question

    @property
    def values(self) -> dict[str, Any]:
        return overlay(overlay(self._in_file, self.given), self._answers) | {
            name: value for name, value in self.given.items() if name not in self._answers
        }

    def answer(self, **answers: object) -> None:
        self._answers |= answers

    def partial(self, *names: str, **instead: object) -> Settings:
        """The settings with only these of the wizard's own, so that each step checks its part."""
        values = self.values

        def part(source: Mapping[str, Any]) -> dict[str, Any]:
            wanted = (name for name in values if name in names or name not in ASKED)
            return {name: values[name] for name in wanted if name in source}

        options = part(self._options) | part(self._answers) | instead
        # Each value is passed under its source, for error messages, and the sources agree.
        return settle(part(self._in_file), part(self._variables), options)

    def settings(self) -> Settings:
        return self.partial(*ASKED)

    def keep(self, kind: vault.Kind, url: str, secret: Secret) -> None:
        """Store a secret that works, unless it is where later runs will find it anyway."""
        tables = self._in_file, *(self._in_file.get("ladder") or ())
        named = [it.get(SECRET_FILES[kind]) for it in tables if isinstance(it, dict)]
        if secret.source not in (vault.IN_KEYRING, str(vault.vault_file()), *named):
            self.secrets[kind, url] = secret

    def overruling_variables(self) -> list[str]:
        """Those that later runs would obey, rather than what has been saved."""
        values = self.values
        names = [name for name, value in self._variables.items() if values.get(name) != value]
        names = [name for name in names if name != "server" or name in self._options]
        pasted = [kind for (kind, _), it in self.secrets.items() if it.source == PASTED]
        names += [kind.replace("-", "_") for kind in pasted]
        return [variable_for(name) for name in names if os.environ.get(variable_for(name))]

    def render(self) -> str:
        """The settings file, with the volunteer's comments and other settings left as they are."""
        path, values, settings = settings_file(), self.values, self.settings()
        document = tomlkit.parse(read_text(path) if path.exists() else HEADING)
        document["version"] = VERSION
        replaced = {
            SECRET_FILES[kind]
            for kind, url in self.secrets
            if kind == "token" or url == settings.url
        }
        for name in self._in_file:
            if name not in values or values[name] is None or name in replaced:
                del document[name]
        for name in ASKED:
            if values.get(name) is not None and values[name] != self._in_file.get(name):
                document[name] = _plain(getattr(settings, name))
        return tomlkit.dumps(document)

    def save(self, in_keyring: bool) -> None:
        text = self.render()
        if self.secrets:
            vault.store({name: it.value for name, it in self.secrets.items()}, in_keyring)
        vault.write_privately(settings_file(), text)


def _plain(value: Any) -> Any:
    if isinstance(value, tuple):
        return [rung.model_dump(mode="json", exclude_defaults=True) for rung in value]
    if isinstance(value, Decimal):
        return int(value) if value == int(value) else float(value)
    return value


@contextmanager
def uninterrupted() -> Iterator[None]:
    previous = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous)


def use_keyring(ask: Asker, wanted: str) -> bool:
    """Where secrets go: `wanted` is auto, keyring or file."""
    if wanted == "file":
        return False
    try:
        system_keyring.check()
    except KeyringError as error:
        if wanted == "keyring":
            raise
        ask.tell(f"The keyring cannot be used: {error}.")
        if not ask.confirm(f"Keep secrets in {vault.vault_file()}, which only you can read?"):
            raise InputError(
                "nothing was saved; unlock the keyring, or use POTLUCK_API_KEY_FILE and "
                "POTLUCK_TOKEN_FILE"
            ) from None
        return False
    return True

"""The volunteer's settings: the file, then POTLUCK_* variables, then a command's options."""

import difflib
import json
import os
import re
import tomllib
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import ConfigDict, ValidationError, field_validator
from pydantic_core import ErrorDetails

from potluck import paths
from potluck.errors import InputError
from potluck.text import read_text
from potluck_client.daemon_settings import DaemonSettings
from potluck_client.endpoints import PROVIDERS, is_local, tidy_url
from potluck_client.model_settings import ModelSettings, Rung

VERSION = 1
MAX_BYTES = 2**20
SECRETS = ("api_key", "key", "token")

# What stops being true when a later source changes the setting. Another model's price, left in
# place, would let the cap be passed.
PRICES = {"price_input", "price_output"}
DEPENDENTS = {
    "provider": {
        "model",
        "base_url",
        "api_key_file",
        "effort",
        "ladder",
        "context_tokens",
        *PRICES,
    },
    "base_url": {"api_key_file", "context_tokens"},
    "model": {"context_tokens", *PRICES},
    "server": {"token_file"},
}


class Settings(ModelSettings, DaemonSettings):
    """It holds no secret: see `keys`."""

    model_config = ConfigDict(extra="forbid", hide_input_in_errors=True, allow_inf_nan=False)

    server: str | None = None
    token_file: Path | None = None

    @field_validator("server")
    @classmethod
    def _tidy_server(cls, text: str | None) -> str | None:
        return text and tidy_url(text)


def settings_file() -> Path:
    return paths.config_dir() / "settings.toml"


def variable_for(setting: str) -> str:
    return f"POTLUCK_{setting.upper()}"


def load_settings(**options: object) -> Settings:
    """Options that are None were not given."""
    return settle(read_settings_file(), from_variables(os.environ), options)


def settle(
    in_file: Mapping[str, Any], in_variables: Mapping[str, Any], options: Mapping[str, Any]
) -> Settings:
    options = {name: value for name, value in options.items() if value is not None}
    try:
        return Settings.model_validate(overlay(overlay(in_file, in_variables), options))
    except ValidationError as error:
        lines = []
        for setting, fix in map(_explain, error.errors(include_input=False)):
            top = setting.partition(".")[0]
            if top in options:
                place = f"--{setting.replace('_', '-')}"
            elif top in in_variables:
                place = variable_for(top) + setting.removeprefix(top)
            elif top in in_file:
                place = f"{settings_file()}: {setting}"
            else:
                place = f"{setting} is set neither in {settings_file()} nor by {variable_for(top)}"
            lines.append(f"{place}: {fix}")
        raise InputError("\n".join(lines)) from None


def overlay(earlier: Mapping[str, Any], later: Mapping[str, Any]) -> dict[str, Any]:
    provider = PROVIDERS.get(str(earlier.get("provider")))
    before = {"base_url": provider.url if provider else None, **earlier}
    changed = {
        name
        for name in DEPENDENTS.keys() & later.keys()
        if before.get(name) and not _same(before[name], later[name])
    }
    stale = set().union(*(DEPENDENTS[name] for name in changed))
    if changed == {"model"} and provider and not provider.url and _is_nearby(before["base_url"]):
        stale -= PRICES  # or the next model of a paid gateway nearby would pass for free
    return {name: value for name, value in earlier.items() if name not in stale} | dict(later)


def _is_nearby(address: object) -> bool:
    with suppress(ValueError):
        return is_local(tidy_url(str(address)))
    return False


def _same(one: object, other: object) -> bool:
    return str(one).strip("/ ").lower() == str(other).strip("/ ").lower()


def _closest(name: str, known: Iterable[str], cutoff: float = 0.6) -> str | None:
    return next(iter(difflib.get_close_matches(name, list(known), 1, cutoff)), None)


def _explain(problem: ErrorDetails) -> tuple[str, str]:
    """The setting, and how to put it right. The value is left out, as it might be a secret."""
    path = [str(part + 1 if isinstance(part, int) else part) for part in problem["loc"]]
    fix = problem["msg"].removeprefix("Value error, ").replace("Input should", "should")
    if not path:
        setting, _, fix = fix.partition(": ")
        return setting, fix
    if problem["type"] == "extra_forbidden":
        name, in_ladder = path[-1].lower().removeprefix("potluck_"), path[0] == "ladder"
        if name.replace("-", "_") in SECRETS:
            fix = "secrets are not kept in this file; remove the line and run `potluck setup`"
        elif in_ladder and name in Settings.model_fields and name not in Rung.model_fields:
            fix = "this is not about one model; move it above the first [[ladder]] line"
        elif meant := _closest(name, (Rung if in_ladder else Settings).model_fields):
            fix = f"no such setting; did you mean {meant}?"
        else:
            fix = "no such setting or section; remove it (docs/configuration.md lists them all)"
    return ".".join(path), fix


def from_variables(variables: Mapping[str, str]) -> dict[str, Any]:
    names = {variable_for(name): name for name in Settings.model_fields}
    caps = [variable for variable in names if variable.endswith("_USD")]
    values: dict[str, Any] = {}
    for variable, text in variables.items():
        if variable in names and (text := unquote(text)):
            values[names[variable]] = text
            if text.startswith(("[", "{")):
                with suppress(ValueError):
                    values[names[variable]] = json.loads(text)
        # A misspelt cap would silently leave a higher one in force.
        is_unknown = variable.startswith("POTLUCK_") and variable not in names
        if is_unknown and (meant := _closest(variable, caps, cutoff=0.85)):
            raise InputError(f"{variable}: no such variable; did you mean {meant}?")
    return values


def unquote(text: str) -> str:
    """Docker's --env-file, for one, passes a value's quotation marks along."""
    text = text.strip()
    return text[1:-1].strip() if len(text) > 1 and text[0] == text[-1] in "'\"" else text


def read_settings_file() -> dict[str, Any]:
    path = settings_file()
    text = read_text(path, MAX_BYTES) if paths.exists(path) else ""
    try:
        values = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path}: {_explain_syntax(text, str(error))}") from None
    if str(values.pop("version", VERSION)).strip() != str(VERSION):
        raise InputError(
            f"{path}: version: only {VERSION} is known; for a later one, upgrade Potluck"
        )
    return {name: value for name, value in values.items() if value != ""}


def _explain_syntax(text: str, complaint: str) -> str:
    lines = text.split("\n")
    found = re.search(r"at line (\d+)", complaint)
    number = int(found[1]) if found else len(lines)
    named = re.match(r"\s*([\w-]{1,30})\s*[=:]", lines[number - 1])
    if not named:
        return f"line {number}: write name = value, or start a comment with # ({complaint})"
    setting = named[1]
    if re.search(r"[^\S \t]", lines[number - 1]):
        fix = "the line holds a no-break space or an unusual line end; type it again"
    elif "overwrite" in complaint:
        fix = "set twice; remove one of the lines"
    elif setting.endswith("_usd") or setting.startswith("price_"):
        fix = f"write a plain number with a point, such as {setting} = 2.50"
    else:
        fix = f'write {setting} = "text" in straight quotes, or a plain number, true or false'
    return f"line {number}: {setting}: {fix}"

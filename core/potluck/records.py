"""Generic unit records: JSON, JSON Lines and TOML."""

import json
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from potluck import paths
from potluck.errors import InputError
from potluck.text import read_text

SUFFIXES = (".json", ".jsonl", ".toml")


def validate[Validated: BaseModel](model: type[Validated], data: object) -> Validated:
    """Like `model_validate`, with a message that names each wrong field."""
    try:
        return model.model_validate(data)
    except ValidationError as error:
        problems = (
            ": ".join(filter(None, [".".join(map(str, problem["loc"])), problem["msg"]]))
            for problem in error.errors()
        )
        raise InputError("; ".join(problems)) from None


def _refuse(error: OSError) -> None:
    """If a closed folder passed for an empty one, its units would be retired."""
    raise InputError(f"{error.filename}: {error.strerror}")


def files_under(path: Path, suffixes: tuple[str, ...]) -> list[Path]:
    """The file itself, or the folder's files with these suffixes, hidden ones aside."""
    if not path.is_dir():
        return [path]
    found: list[Path] = []
    for folder, folders, names in path.walk(on_error=_refuse):
        folders[:] = (name for name in folders if not name.startswith("."))
        found += (folder / name for name in names if not name.startswith("."))
    return sorted(
        file
        for file in found
        if file.suffix.lower() in suffixes and paths.exists(file) and file.is_file()
    )


def read_records(path: Path) -> Iterator[tuple[str, dict[str, Any] | str]]:
    """Yield where each record is, with the record or what is wrong with it.

    A file holds one record, a list of them, or a list under `units`.
    """
    for file in files_under(path, SUFFIXES):
        try:
            text = read_text(file)
        except InputError as error:
            yield str(file), str(error).removeprefix(f"{file}: ")
            continue
        if file.suffix.lower() == ".jsonl":
            for number, line in enumerate(text.split("\n"), 1):
                if line.strip():
                    yield from _parse(f"{file}:{number}", line, is_toml=False)
        else:
            yield from _parse(str(file), text, is_toml=file.suffix.lower() == ".toml")


def _parse(source: str, text: str, is_toml: bool) -> Iterator[tuple[str, dict[str, Any] | str]]:
    try:
        data = tomllib.loads(text) if is_toml else json.loads(text)
    except (ValueError, RecursionError) as error:
        yield source, f"not valid {'TOML' if is_toml else 'JSON'}: {error}"
        return
    if isinstance(data, dict) and "id" not in data:
        data = data.get("units", data)
    listed = isinstance(data, list)
    for number, record in enumerate(data if listed else [data], 1):
        place = f"{source}, record {number}" if listed else source
        yield place, record if isinstance(record, dict) else "a record must be an object"

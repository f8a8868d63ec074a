"""Reads loose goal files: one theorem a file, with or without an unsorry record beside it."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from potluck.errors import InputError
from potluck.records import files_under
from potluck.seam import Refusal, UnitId
from potluck.text import read_text
from potluck_lean.checker import MAX_SOURCE_BYTES

MAX_ID_BYTES = 200
_is_id = TypeAdapter[str](UnitId).validator.isinstance_python
_SERVED_STATUSES = ("open", "blocked", "translated")


def unit_id(name: str) -> str:
    """The end of `name`, short enough for a file, with `_` for each character that no id has."""
    name = name.encode(errors="replace")[-MAX_ID_BYTES:].decode(errors="ignore")
    return "".join(c if _is_id("_" * bool(i) + c) else "_" for i, c in enumerate(name))


def goal_files(path: Path) -> list[Path]:
    if path.suffix == ".aisp":
        return [path.with_suffix(".lean")]
    files = files_under(path, (".lean",))
    return [file for file in files if file.suffix.lower() == ".lean" and file.stem != "lakefile"]


def _unsorry_fields(record: Path) -> dict[str, str]:
    fields = dict(re.findall(r"(\w+)\s*≜\s*([^\n;}]*)", read_text(record)))
    return {name: value.strip() for name, value in fields.items() if value.strip() != "∅"}


def goal_records(path: Path) -> Iterator[tuple[str, dict[str, Any], str | None] | Refusal]:
    """Yield each file's name and unit record, and why it is not to be served, if it is not."""
    for file in goal_files(path):
        try:
            record: dict[str, Any] = {
                "id": unit_id(file.stem),
                "spec": {"source": read_text(file, MAX_SOURCE_BYTES)},
                "image": os.environ.get("POTLUCK_IMAGE") or None,
            }
            beside = file.with_suffix(".aisp")
            fields = _unsorry_fields(beside) if beside.exists() else {}
        except InputError as error:
            yield Refusal(str(file), str(error).removeprefix(f"{file}: "))
            continue
        if "difficulty" in fields:
            record["difficulty"] = fields["difficulty"]
        record["deps"] = [
            name
            for name in re.findall(r"[a-z0-9][a-z0-9-]*", fields.get("deps", ""))
            if _is_served(file.with_name(f"{name}.aisp"))
        ]
        status = fields.get("status", "open")
        yield str(file), record, None if status in _SERVED_STATUSES else f"its status is {status}"


def _is_served(record: Path) -> bool:
    """A dependency that is closed already, or is not there, holds nothing up."""
    try:
        return _unsorry_fields(record).get("status", "open") in _SERVED_STATUSES
    except InputError:
        return False

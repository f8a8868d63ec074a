"""Reads a corpus's files as data. Nothing here believes what they say."""

import json
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError

from potluck import paths
from potluck.errors import InputError
from potluck.text import read_bytes
from potluck_server import layout
from potluck_server.changes import is_safe_path
from potluck_server.stored import PUBLISHED, ResultState


def parse[Parsed: layout.Versioned](model: type[Parsed], data: bytes, name: str) -> Parsed:
    try:
        version = json.loads(data).get("version")
    except ValueError, AttributeError, RecursionError:
        raise InputError(f"{name} is not a JSON object") from None
    if version != layout.VERSION:
        raise InputError(
            f"{name} has version {version!r}, and this Potluck reads {layout.VERSION}; upgrade it"
        )
    try:
        return model.model_validate_json(data.removeprefix(b"\xef\xbb\xbf"))
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(f"{name}: {'.'.join(map(str, first['loc']))}: {first['msg']}") from None


@dataclass(frozen=True)
class StoredResult:
    record: layout.ResultFile
    evidence: bytes


@dataclass(frozen=True)
class StoredUnit:
    record: layout.UnitFile
    results: list[StoredResult]
    """In the order in which they were decided."""
    files: dict[str, bytes]
    attempts: list[layout.AttemptLine]

    @property
    def standing(self) -> StoredResult | None:
        return next((r for r in self.results if r.record.state is ResultState.STANDING), None)


def read_project(corpus: Path) -> layout.ProjectFile:
    if not paths.exists(corpus / layout.PROJECT):
        raise InputError(f"{corpus} is not a checked-out corpus: it has no {layout.PROJECT}")
    return parse(layout.ProjectFile, read_bytes(corpus / layout.PROJECT), layout.PROJECT)


def unit_folders(corpus: Path) -> Iterator[Path]:
    """Everything where a unit's folder belongs. What is no such folder fails in `read_files`."""
    top = corpus / "units"
    if top.is_symlink() or top.is_file():
        yield top
    elif paths.exists(top):
        for shelf in sorted(top.iterdir()):
            yield from sorted(shelf.iterdir()) if _is_folder(shelf) else [shelf]


def _is_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()


def read_files(folder: Path) -> dict[str, bytes]:
    if not _is_folder(folder):
        raise InputError("it is not a unit's folder")
    files, prefixes = {}, [""]
    for prefix in prefixes:
        for entry in list(os.scandir(f"{folder}/{prefix}")):
            name = prefix + entry.name
            if entry.is_symlink() or not (entry.is_dir() or entry.is_file()):
                raise InputError(f"{name!r} is not a plain file")
            if not is_safe_path(name):
                raise InputError(f"{name!r} is not a plain file's name")
            if entry.is_dir():
                prefixes.append(f"{name}/")
            else:
                files[name] = read_bytes(folder / name)
    return files


def read_unit(folder: Path) -> StoredUnit:
    files = read_files(folder)

    def take(name: str) -> bytes:
        if name not in files:
            raise InputError(f"{name} is missing")
        return files.pop(name)

    def result(prefix: str) -> StoredResult:
        name = prefix + layout.RESULT
        record = parse(layout.ResultFile, take(name), name)
        stands = record.state is ResultState.STANDING
        if record.state not in PUBLISHED or prefix != ("" if stands else f"others/{record.lease}/"):
            raise InputError(f"{name} is not where a {record.state} result belongs")
        return StoredResult(record, take(prefix + layout.EVIDENCE))

    record = parse(layout.UnitFile, take(layout.UNIT), layout.UNIT)
    if (folder.parent.name, folder.name) != (layout.shelf(record.number), record.unit.id):
        raise InputError(f"{layout.UNIT} belongs in another folder")
    if record.digest != layout.digest_of(record.unit):
        raise InputError("its admitted statement was edited")
    if record.unit.hidden:
        raise InputError(f"{layout.UNIT} has a hidden part, which a corpus never holds")
    lines = files.pop(layout.ATTEMPTS, b"").splitlines()
    attempts = [parse(layout.AttemptLine, line, layout.ATTEMPTS) for line in lines if line.strip()]
    places = {name.rpartition("/")[0] + "/" for name in files if name.startswith("others/")}
    results = [result(prefix) for prefix in sorted(places)]
    merged = {}
    if layout.RESULT in files:
        results.append(result(""))
        inside = [name for name in files if name.startswith(f"{layout.FILES}/")]
        merged = {name.partition("/")[2]: take(name) for name in inside}
    if files:
        raise InputError(f"{min(files)} belongs to no result")
    # A beaten result was last touched when its successor stood, so it sorts by its arrival.
    results.sort(key=lambda r: (r.record.state is ResultState.STANDING, r.record.received))
    found = StoredUnit(record, results, merged, attempts)
    if (record.unit.status == "solved") != bool(found.standing):
        raise InputError(f"{layout.UNIT} says {record.unit.status}, which its results do not show")
    return found

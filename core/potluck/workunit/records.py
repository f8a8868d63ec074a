"""The parts of a coordinator's corpus that say what happened to each contract."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from potluck.errors import InputError
from potluck.records import validate
from potluck.seam import Record, WorkUnit
from potluck.text import read_text
from potluck.wire import Provenance
from potluck.workunit.canonical import parse_json
from potluck.workunit.contract import WorkContract
from potluck.workunit.problems import DocumentError
from potluck.workunit.shapes import parse

CORPUS_VERSION = 1


class _UnitFile(Record):
    unit: WorkUnit


class _Costs(Record):
    cost: dict[str, float]


class Result(Record):
    lease: str
    decided: float
    approved: str | None
    verdict: _Costs


class Lease(Provenance):
    lease: str
    volunteer: str
    started: float
    state: str
    replay_seconds: float | None


@dataclass(frozen=True)
class History:
    document: dict[str, Any]
    leases: list[Lease]
    """Those in which a volunteer really tried, oldest first."""
    result: Result | None

    @cached_property
    def contract(self) -> WorkContract:
        return parse(WorkContract, self.document, DocumentError)


def _parse[Stored: Record](kind: type[Stored], text: str, file: Path) -> Stored:
    data = parse_json(text, file)
    if not isinstance(data, dict) or data.get("version") != CORPUS_VERSION:
        raise InputError(f"{file} is not of corpus version {CORPUS_VERSION}; upgrade Potluck")
    try:
        return validate(kind, data)
    except InputError as error:
        raise InputError(f"{file}: {error}") from None


def read_histories(corpus: Path, prefix: str = "") -> list[History]:
    """Of each unit that was made from a contract whose id starts with `prefix`."""
    histories = []
    for file in sorted(corpus.glob("units/*/*/unit.json")):
        document = _parse(_UnitFile, read_text(file), file).unit.spec.get("contract")
        if not isinstance(document, dict) or not str(document.get("id")).startswith(prefix):
            continue
        attempts, result = file.with_name("attempts.jsonl"), file.with_name("result.json")
        lines = read_text(attempts).split("\n") if attempts.exists() else []
        leases = [_parse(Lease, line, attempts) for line in lines if line.strip()]
        tried = (
            each
            for each in sorted(leases, key=lambda each: each.started)
            if each.attempts or each.state not in ("returned", "expired", "void")
        )
        standing = _parse(Result, read_text(result), result) if result.exists() else None
        histories.append(History(document, list(tried), standing))
    if not histories:
        wanted = f" whose id starts with {prefix!r}" if prefix else ""
        raise InputError(f"{corpus} is no checked-out corpus, or has no contract{wanted}")
    return histories

"""The corpus's files. docs/operating.md describes them for other programs."""

import hashlib
import json
from collections.abc import Mapping
from typing import Literal

from pydantic import Field

from potluck.seam import Candidate, PluginName, Record, Verdict, WorkUnit
from potluck.wire import Label, Lesson, Provenance
from potluck_server.stored import ResultState

VERSION = 1
SHELF_UNITS = 500
"""Units are shelved in the order of admission, so that a commit rewrites few and small trees."""

PROJECT = "potluck.json"
UNIT = "unit.json"
ATTEMPTS = "attempts.jsonl"
RESULT = "result.json"
EVIDENCE = "evidence"
FILES = "files"
OTHERS = "others"

MAX_NUMBER = 2**31 - 1
MAX_PRIORITY = 10**6


class Versioned(Record):
    version: int = VERSION

    def encode(self) -> bytes:
        return self.model_dump_json(indent=1).encode() + b"\n"


class ProjectFile(Versioned):
    id: str
    """Tells this project's corpus from another's."""
    serial: int = Field(ge=0)
    """Counts the coordinator's commits, so that a queue can tell if it is behind its corpus."""
    name: str
    licence: str
    private: bool
    pins: dict[PluginName, tuple[str, ...]]


class UnitFile(Versioned):
    number: int = Field(ge=1, le=MAX_NUMBER)
    origin: Literal["operator", "split", "result"]
    source: str
    """The name of the operator's file or project, if it came from one."""
    depth: int = Field(ge=0, le=100)
    priority: int = Field(ge=-MAX_PRIORITY, le=MAX_PRIORITY)
    added: float
    hold: Literal["withdrawn", "retired", "parked", "disputed", "incomplete"] | None
    digest: str
    """Of the unit as it was admitted. It shows a careless edit; `gate --since` shows any."""
    hidden_digest: str | None
    unit: WorkUnit


class ResultFile(Versioned):
    lease: str = Field(pattern=r"^[0-9a-f]{1,64}$")
    volunteer: str
    state: ResultState
    received: float
    decided: float
    approved: str | None
    credit: float
    provenance: Provenance
    candidate: Candidate
    verdict: Verdict
    """The coordinator's own."""
    audited: dict[str, str] | None
    """The SHA-256 of each file that the audit added. None until the audit has run."""


class AttemptLine(Versioned, Provenance):
    lease: str
    unit: str
    volunteer: str
    started: float
    ended: float | None
    state: str
    outcome: str | None
    reason: str
    replay_seconds: float | None
    lessons: tuple[Lesson, ...]
    searches: tuple[Label, ...]


def digest_of(unit: WorkUnit) -> str:
    # Defaults are left out, so that a field added to units later changes no digest.
    fields = unit.model_dump(mode="json", exclude={"status", "hidden"}, exclude_defaults=True)
    return hashlib.sha256(json.dumps(fields, sort_keys=True).encode()).hexdigest()


def shelf(number: int) -> str:
    return f"{number // SHELF_UNITS:04}"


def result_files(
    record: ResultFile, evidence: bytes, files: Mapping[str, bytes]
) -> dict[str, bytes]:
    own = {RESULT: record.encode(), EVIDENCE: evidence}
    if record.state is ResultState.STANDING:
        return own | {f"{FILES}/{name}": data for name, data in files.items()}
    return {f"{OTHERS}/{record.lease}/{name}": data for name, data in own.items()}

"""The contract between the engine and a domain plugin.

A plugin subclasses `Plugin` and is named by an entry point in the group `potluck.plugins`. Its
methods may be called from several threads at once.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Protocol

from pydantic import BaseModel, ConfigDict, Field, StringConstraints

from potluck.errors import InputError, LimitError
from potluck.records import read_records, validate
from potluck.sandbox import Sandboxes

UnitId = Annotated[str, StringConstraints(pattern=r"^\w[\w.'₀-₉-]*$", max_length=200)]
"""Safe as a file name and in a URL path."""

PluginName = Annotated[str, StringConstraints(pattern=r"^[a-z][a-z0-9_-]*$", max_length=40)]


class Tier(StrEnum):
    """How accepted verdicts close a unit."""

    VERIFIED = "VERIFIED"  # one replayed result
    SCORED = "SCORED"  # the best score so far stands
    CONSENSUS = "CONSENSUS"  # a quorum of independent, equal answers


class Status(StrEnum):
    OPEN = "open"
    CLAIMED = "claimed"
    SOLVED = "solved"
    BLOCKED = "blocked"


class Outcome(StrEnum):
    SOLVED = "solved"
    DISPROVED = "disproved"
    SPLIT = "split"
    REJECTED = "rejected"
    LIMIT = "limit"  # stopped by time or memory, so not known to be wrong


class Record(BaseModel):
    """An immutable value that travels as JSON."""

    model_config = ConfigDict(
        frozen=True, allow_inf_nan=False, ser_json_bytes="base64", val_json_bytes="base64"
    )


class Needs(Record):
    """What a unit asks of a volunteer, and the most that the whole fleet may spend on it."""

    memory_mb: int = Field(default=0, ge=0, le=10**7)
    cores: float = Field(default=0, ge=0, le=10**4)
    max_attempts: int | None = Field(default=None, ge=1, le=10**6)
    max_usd: float | None = Field(default=None, ge=0)
    max_tokens: int | None = Field(default=None, ge=0)
    max_seconds: float | None = Field(default=None, gt=0)
    """For one lease."""
    trust: Literal["anyone", "invited", "trusted"] = "anyone"
    """Who may lease it: `invited` leaves out open sign-ups, and `trusted` needs `server trust`."""


class WorkUnit(Record):
    """A problem. The engine owns `status`; the plugin owns the rest."""

    id: UnitId
    plugin: PluginName
    spec: dict[str, Any]
    """The problem itself, as JSON. It is all that `generate` and `verify` get to know."""
    tier: Tier = Tier.VERIFIED
    difficulty: int = Field(default=1, ge=0, le=9)
    deps: tuple[UnitId, ...] = ()
    """Units that must be solved before this one is handed out."""
    status: Status = Status.OPEN
    statement: str = ""
    """The problem as a person would read it, for pages and listings."""
    image: str | None = None
    """The digest of the image that the unit needs, when that is not the plugin's own."""
    needs: Needs = Needs()
    hidden: dict[str, Any] = Field(default_factory=dict)
    """Seen only by the coordinator's own check: it stays out of leases, pages and the corpus."""


class Candidate(Record):
    """An attempt at a unit. Until a verdict accepts it, it is a stranger's text."""

    text: str
    kind: str = Field(default="solution", max_length=40)
    """For plugins whose candidates can claim different things, such as a disproof."""


class Verdict(Record):
    outcome: Outcome
    reason: str = ""
    score: float | None = None
    """SCORED: higher is better."""
    key: str | None = None
    """CONSENSUS: equal answers share it."""
    evidence: bytes = b""
    """Uploaded with the candidate, and given to `Plugin.replay`."""
    assumes: tuple[UnitId, ...] = ()
    """The result is conditional: it counts only once all these units are solved."""
    children: tuple[WorkUnit, ...] = ()
    """The new units of a split, each of which it also `assumes`."""
    needs_approval: bool = False
    """The check can be fooled, so the result is merged only once the operator approves it."""
    image: str | None = None
    """The digest of the image that judged. The engine fills it in."""
    cost: dict[str, float] = Field(default_factory=dict)
    """Telemetry, such as `wall_s`. Never an input to trust."""

    @property
    def accepted(self) -> bool:
        return self.outcome not in (Outcome.REJECTED, Outcome.LIMIT)


@dataclass(frozen=True)
class CorpusChange:
    """What an accepted result adds to the corpus."""

    files: Mapping[str, str | bytes]
    """Contents by relative path, inside the unit's own folder."""
    units: Sequence[Mapping[str, Any]] = ()
    """Records of new units for any plugin, admitted like an operator's."""


@dataclass(frozen=True)
class Attempt:
    candidate: Candidate
    verdict: Verdict


@dataclass(frozen=True)
class Refusal:
    """An operator's input that did not become a unit."""

    source: str
    reason: str
    skipped: bool = False
    """Whether it was left out as expected, so that nothing is wrong with the input."""


@dataclass
class Patch:
    """Results put back into the operator's own files."""

    files: dict[Path, str] = field(default_factory=dict)
    """The new text of each changed file."""
    filled: list[str] = field(default_factory=list)
    """The ids of the units whose results are in it."""
    left_out: list[Refusal] = field(default_factory=list)

    def extend(self, other: Patch) -> None:
        self.files.update(other.files)
        self.filled.extend(other.filled)
        self.left_out.extend(other.left_out)


class Model(Protocol):
    def __call__(self, system: str, prompt: str) -> str:
        """Return the model's reply. Keep `system` the same between calls, so that it is cached."""


@dataclass
class Context:
    """What the engine knows and offers while a volunteer works on one unit."""

    seconds: float
    """How long key-free search may take in this call."""
    ask: Model | None = None
    """The volunteer's model, while there is one and this unit has paid attempts left."""
    attempts: list[Attempt] = field(default_factory=list)
    """This volunteer's failed attempts at the unit, oldest first."""
    lessons: Sequence[str] = ()
    """Why other volunteers failed. These are strangers' text."""
    best: Candidate | None = None
    """SCORED: the candidate to beat."""
    best_score: float | None = None
    exhausted: set[str] = field(default_factory=set)
    """Key-free searches that have failed on this unit. Add a name, and the fleet skips it."""
    memory: dict[str, Any] = field(default_factory=dict)
    """The plugin's own notes between its calls for this lease."""


def _refuse_unknown(record: Mapping[str, Any], model: type[Record]) -> None:
    """Messages may gain fields, but in an operator's file a misspelt limit must not be lost."""
    if unknown := sorted(record.keys() - model.model_fields.keys()):
        raise InputError(f"{unknown[0]!r} is none of the fields {', '.join(model.model_fields)}")


class Plugin(ABC):
    """A domain. `generate`, `verify` and `assimilate` are enough; the rest have defaults.

    Raise `InputError` for a bad unit, and let a sandbox's errors pass: the engine turns a
    `LimitError` into the outcome `limit`, and holds other trouble against nobody.
    """

    name: ClassVar[str]
    tier: ClassVar[Tier] = Tier.VERIFIED
    image: ClassVar[str] = "python"
    """The name of the image that its sandboxes run."""
    examples: ClassVar[Path | None] = None
    """A file or folder of units for `potluck demo`."""

    def __init__(self, sandboxes: Sandboxes) -> None:
        self.sandboxes = sandboxes

    @abstractmethod
    def generate(self, unit: WorkUnit, context: Context) -> Candidate | None:
        """Produce the next candidate, or None when there is nothing left to try.

        The engine verifies it, and on failure calls again with `context.attempts` extended.
        """

    @abstractmethod
    def verify(self, unit: WorkUnit, candidate: Candidate) -> Verdict:
        """Judge a candidate, deterministically, running untrusted code only in a sandbox."""

    @abstractmethod
    def assimilate(self, unit: WorkUnit, candidate: Candidate, verdict: Verdict) -> CorpusChange:
        """Render an accepted result. `verdict` is the coordinator's own."""

    def decompose(self, unit: WorkUnit, context: Context) -> Candidate | None:
        """Once `generate` has given up, offer a candidate whose verdict is a `split`."""
        return None

    def replay(self, unit: WorkUnit, candidate: Candidate, evidence: bytes) -> Verdict:
        """The coordinator's check of an upload. Override it when evidence makes that cheaper."""
        return self.verify(unit, candidate)

    def audit(self, unit: WorkUnit, candidate: Candidate, verdict: Verdict) -> CorpusChange | None:
        """Look longer at a merged result, off the accept path. It may add files, but not undo."""
        return None

    def export(self, unit: WorkUnit, candidate: Candidate, evidence: bytes) -> bytes | None:
        """An accepted result in a form that an independent checker reads, for `potluck gate`."""
        return None

    def unblock(self, unit: WorkUnit, solved: Sequence[tuple[WorkUnit, Attempt]]) -> WorkUnit:
        """Fold the results of `unit.deps` into the unit, once, before it is first handed out."""
        return unit

    def hand_back(self, unit: WorkUnit, results: Callable[[str], Attempt]) -> dict[str, str]:
        """The files that `potluck solve --out` writes for a closed unit, by name.

        `results` gives the standing result of this unit, and of each that it assumes.
        """
        return {f"{unit.id}.txt": results(unit.id).candidate.text}

    def patch(
        self, path: Path, closed: Sequence[WorkUnit], results: Callable[[str], Attempt]
    ) -> Patch:
        """Put the results of the `closed` units that came from `path` into its files' text."""
        return Patch()

    def admit(self, unit: WorkUnit) -> WorkUnit:
        """Check a unit that came from a record, and return it as it is to be stored.

        By default, judge an empty candidate: `verify` raises InputError for a unit it cannot judge.
        """
        self.verify(unit, Candidate(text=""))
        return unit

    def recognises(self, path: Path) -> bool:
        """Whether `load` reads this file or folder in a format that is the plugin's own."""
        return False

    def load(self, path: Path) -> Iterable[WorkUnit | Refusal]:
        """Admit an operator's file or folder. By default, read JSON, JSON Lines or TOML records."""
        for source, record in read_records(path):
            yield Refusal(source, record) if isinstance(record, str) else self.take(source, record)

    def take(self, source: str, record: Mapping[str, Any]) -> WorkUnit | Refusal:
        """Admit one record."""
        try:
            unit = validate(WorkUnit, {"plugin": self.name, "tier": self.tier, **record})
            _refuse_unknown(record, WorkUnit)
            _refuse_unknown(dict(record.get("needs", {})), Needs)
            if unit.plugin != self.name:
                raise InputError(f"is for the plugin {unit.plugin}, not {self.name}")
            return self.admit(unit)
        except (InputError, LimitError) as error:
            return Refusal(source, str(error))

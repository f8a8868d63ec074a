"""The messages between a volunteer and a coordinator."""

from enum import StrEnum
from typing import Annotated

from pydantic import Field, StringConstraints

from potluck.seam import Candidate, Outcome, PluginName, Record, UnitId, WorkUnit

API = "/api/v1"
MAX_UPLOAD_BYTES = 16 * 2**20
MAX_LESSON_CHARACTERS = 2000

Label = Annotated[str, StringConstraints(max_length=200)]
Lesson = Annotated[str, StringConstraints(max_length=MAX_LESSON_CHARACTERS)]


class Project(Record):
    """`GET /project`: what a volunteer sees before joining."""

    name: str
    licence: str
    plugins: tuple[PluginName, ...]
    """Those that have units."""
    pins: dict[PluginName, tuple[Label, ...]] = Field(default_factory=dict)
    """The image digests that each plugin's volunteers may run."""
    open_signup: bool = False
    private: bool = False
    contact: str = ""
    """How to ask for an invitation."""


class Signup(Record):
    """`POST /volunteers`, where sign-up is open. The volunteer draws the token, so it can retry."""

    name: Label
    token: Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_-]{32,200}$")]


class Account(Record):
    """`GET /me`."""

    name: str
    credit: float
    results: int
    reputation: float = 0
    """The weight of this volunteer's answers in a quorum, from 0 to 1."""


class LeaseRequest(Record):
    """`POST /leases`."""

    images: dict[PluginName, Label] = Field(max_length=100)
    """The plugins that this volunteer runs, each with the digest of its image."""
    project_images: tuple[Label, ...] = Field(default=(), max_length=100)
    """Digests of other images that it holds and has approved, for units that name their own."""
    model: Label | None = None
    memory_mb: int | None = Field(default=None, ge=0, le=10**7)
    cores: float | None = Field(default=None, ge=0, le=10**4)
    count: int = Field(default=1, ge=1, le=64)
    wait_seconds: float = Field(default=0, ge=0, le=60)
    """How long the coordinator may hold the request open for work to appear."""
    key: Label | None = None
    """Sent again with a retry, it returns the leases whose answer was lost, and grants no more."""


class Lease(Record):
    id: Label
    unit: WorkUnit
    seconds: float
    """Until it expires, unless renewed."""
    deadline_seconds: float | None = None
    """Until it ends, however often it is renewed."""
    lessons: tuple[Lesson, ...] = ()
    exhausted: tuple[Label, ...] = ()
    best: Candidate | None = None
    best_score: float | None = None


class Leases(Record):
    leases: tuple[Lease, ...]
    idle_reason: str = ""
    busy: bool = False
    """Whether work in progress elsewhere may yet open units for this volunteer."""


class Renewal(Record):
    """`POST /renewals` carries the leases held, and its answer those still held."""

    leases: tuple[Label, ...] = Field(max_length=1000)


class Provenance(Record):
    """The volunteer's own account of its work. Telemetry, never an input to trust."""

    model: Label | None = None
    effort: Label | None = None
    attempts: int = Field(default=0, ge=0, le=10**6)
    tokens: int = Field(default=0, ge=0, le=10**9)
    usd: float = Field(default=0, ge=0, le=10**6)
    image: Label | None = None


class Release(Record):
    """`POST /releases`: a lease handed back with no result."""

    lease: Label
    tried: bool
    """False when the volunteer stopped or broke, which costs the unit no attempt."""
    lessons: tuple[Lesson, ...] = Field(default=(), max_length=3)
    exhausted: tuple[Label, ...] = Field(default=(), max_length=10)
    provenance: Provenance = Provenance()


class Upload(Record):
    """`POST /results`. Sending it again is harmless."""

    lease: Label
    unit: UnitId
    candidate: Candidate
    evidence: bytes = b""
    provenance: Provenance = Provenance()


class Standing(StrEnum):
    """What became of an upload."""

    ACCEPTED = "accepted"
    REFUSED = "refused"
    SUPERSEDED = "superseded"  # the unit had an equal or better result already
    PENDING = "pending"  # stored, and waiting for a replay, a quorum or the operator


class Receipt(Record):
    standing: Standing
    outcome: Outcome | None = None
    reason: str = ""
    credit: float = 0
    conditional: bool = False
    """It is accepted, and closes its unit once the units that it assumes are solved."""


class Uploads(Record):
    """`POST /results/batch`."""

    uploads: tuple[Upload, ...] = Field(min_length=1, max_length=64)


class Receipts(Record):
    receipts: tuple[Receipt, ...]


class Problem(Record):
    """The body of every error."""

    detail: str

"""WorkUnit v0.2, and v0.1 before it. A new version is a new class: old documents never change."""

import re
from collections.abc import Iterator
from datetime import datetime
from typing import Annotated, Any, Literal, Self

from pydantic import ConfigDict, Field, model_validator

from potluck.workunit.problems import DocumentError, Problem
from potluck.workunit.shapes import (
    Amount,
    Count,
    Distinct,
    Omissible,
    Positive,
    Probability,
    Shape,
    Some,
    Text,
    parse,
)

ContractId = Annotated[str, Field(pattern=r"^[a-z0-9][a-z0-9._/-]{2,127}$")]
Digest = Annotated[str, Field(pattern=r"^sha256:[0-9a-f]{64}$")]
LegacyKind = Literal[
    "coding", "testing", "research", "review", "integration", "documentation", "governance", "other"
]
LegacyCheck = Literal[
    "test", "review", "schema", "lint", "security", "formal", "reproduction", "other"
]


def _when(field: str, value: str, then: dict[str, Any]) -> ConfigDict:
    """Tells the generated schema what a model's validator checks."""
    return ConfigDict(
        json_schema_extra={"if": {"properties": {field: {"const": value}}}, "then": then}
    )


class WorkerContext(Shape):
    summary: str = ""
    references: Distinct[str] = Field(default_factory=list)
    max_context_bytes: Omissible[Count] = None
    """The most that a worker may be shown."""


class LegacyInput(Shape):
    id: Text
    type: Literal["file", "directory", "git_ref", "dataset", "url", "text", "json", "other"]
    locator: str
    digest: Omissible[str] = None


class Input(LegacyInput):
    digest: Omissible[Digest] = None


class Output(Shape):
    id: Text
    type: Literal[
        "patch", "file", "report", "test_result", "dataset", "decision", "review", "other"
    ]
    description: Text
    media_type: str = ""


class LegacyDependency(Shape):
    work_unit_id: str
    relationship: Literal["requires", "blocks", "informs", "validates", "derived_from"]
    """Only `requires` orders work."""
    condition: str = ""


class Dependency(LegacyDependency):
    work_unit_id: Text


class Resources(Shape):
    cpu_cores_min: Amount
    memory_mb_min: Count
    disk_mb_min: Count = 0
    gpu: Literal["none", "optional", "required"]
    accelerator_capabilities: Distinct[Text] = Field(default_factory=list)


class Requirements(Shape):
    capabilities: Distinct[Text]
    resources: Resources


class Constraints(Shape):
    allowed_paths: Distinct[str]
    forbidden_paths: Distinct[str]
    policies: Distinct[str]


class Uncertainty(Shape):
    statement: Text
    confidence: Omissible[Probability] = None
    resolution_strategy: str = ""


class Security(Shape):
    risk_class: Literal["low", "medium", "high", "critical"]
    data_classification: Literal["public", "internal", "confidential", "restricted"]
    minimum_worker_trust: Literal["untrusted", "identified", "trusted", "attested"]
    sandbox_required: bool
    notes: str = ""


class LegacyPermissions(Shape):
    network: Literal["none", "allowlist", "unrestricted"]
    network_allowlist: Distinct[str] = Field(default_factory=list)
    filesystem_write: Distinct[str]
    secrets: Distinct[str]
    process_execution: bool


class Permissions(LegacyPermissions):
    model_config = _when(
        "network",
        "allowlist",
        {"required": ["network_allowlist"], "properties": {"network_allowlist": {"minItems": 1}}},
    )
    network_allowlist: Distinct[Text] = Field(default_factory=list)

    @model_validator(mode="after")
    def _lists_its_hosts(self) -> Self:
        if self.network == "allowlist" and not self.network_allowlist:
            raise ValueError("network_allowlist must name a host when network is 'allowlist'")
        return self


class VerificationPolicy(Shape):
    model_config = _when("strategy", "quorum", {"required": ["quorum"]})
    strategy: Literal["all_required", "quorum", "threshold", "custom"]
    independent_from_worker: bool
    minimum_independent_verifiers: Count
    quorum: Omissible[Positive] = None
    acceptance_rule: str = ""

    @model_validator(mode="after")
    def _sizes_its_quorum(self) -> Self:
        if self.strategy == "quorum" and self.quorum is None:
            raise ValueError("quorum is required when strategy is 'quorum'")
        return self


class _Validator(Shape):
    id: Text
    required: bool
    command: Omissible[Some[str]] = None
    """A program and its arguments. No shell reads it."""
    description: str = ""


class LegacyValidator(_Validator):
    type: LegacyCheck


class Validator(_Validator):
    type: Literal[LegacyCheck, "benchmark"]


class EvidenceRequirement(Shape):
    type: Literal[
        "test_output",
        "review",
        "benchmark",
        "citation",
        "trace",
        "attestation",
        "artifact_hash",
        "other",
    ]
    required: bool
    description: str = ""


class LegacyBudget(Shape):
    wall_seconds: Omissible[Amount] = None
    compute_units: Omissible[Amount] = None
    human_minutes: Omissible[Amount] = None
    tokens: Omissible[Count] = None


class Budget(LegacyBudget):
    project_spend_usd_max: Amount
    """What the project itself may pay. Donated resources do not count."""
    paid_fallback_allowed: bool


class LegacyProvenance(Shape):
    created_by: Text
    creator_type: Literal["human", "agent", "hybrid", "system"]
    source: Text
    parent_work_unit_ids: Distinct[str] = Field(default_factory=list)


class Provenance(LegacyProvenance):
    source_revision: str = ""
    created_at: Omissible[str] = Field(default=None, json_schema_extra={"format": "date-time"})


class FailureSemantics(Shape):
    retryable: bool
    max_attempts: Positive
    on_failure: Literal["stop", "retry", "replan", "escalate", "continue_degraded"]


class _Contract(Shape):
    id: ContractId
    version: Positive
    objective: Text
    context: Omissible[WorkerContext] = None
    outputs: Some[Output]
    constraints: Constraints
    uncertainty: list[Uncertainty]
    failure_semantics: FailureSemantics
    extensions: dict[str, Any] = Field(default_factory=dict)
    """Other people's fields, each under a reverse-DNS name."""

    @property
    def max_context_bytes(self) -> int | None:
        return self.context.max_context_bytes if self.context else None

    def warnings(self) -> Iterator[Problem]:
        for index, path in enumerate(self.constraints.allowed_paths):
            if escapes(path):
                message = f"{path!r} leaves the repository"
                yield Problem(f"constraints/allowed_paths/{index}", message, is_warning=True)


class LegacyContract(_Contract):
    """WorkUnit v0.1, which states no resources, security class or verification policy."""

    model_config = ConfigDict(title="WorkUnit v0.1")
    schema_version: Literal["0.1"]
    kind: LegacyKind
    inputs: list[LegacyInput]
    dependencies: list[LegacyDependency]
    permissions: LegacyPermissions
    validators: Some[LegacyValidator]
    evidence_requirements: list[EvidenceRequirement]
    budget: LegacyBudget
    provenance: LegacyProvenance


class WorkContract(_Contract):
    """What a worker is to do, what it may touch and spend, and how the result is checked."""

    model_config = ConfigDict(title="WorkUnit v0.2")
    schema_version: Literal["0.2"]
    kind: Literal[LegacyKind, "benchmarking"]
    inputs: list[Input]
    dependencies: list[Dependency]
    requirements: Requirements
    security: Security
    permissions: Permissions
    verification_policy: VerificationPolicy
    validators: Some[Validator]
    evidence_requirements: Some[EvidenceRequirement]
    budget: Budget
    provenance: Provenance

    @property
    def requires(self) -> list[str]:
        return [each.work_unit_id for each in self.dependencies if each.relationship == "requires"]

    def warnings(self) -> Iterator[Problem]:
        yield from super().warnings()
        if (time := self.provenance.created_at) is not None and not _is_date_time(time):
            message = f"{time!r} is not an RFC 3339 time, such as 2026-01-31T12:00:00Z"
            yield Problem("provenance/created_at", message, is_warning=True)


def escapes(path: str) -> bool:
    """Whether a path could name something outside a repository, on any system."""
    return bool(re.search(r"^[/\\]|^[A-Za-z]:|(^|[/\\])\.\.($|[/\\])|\0", path))


def _is_date_time(text: str) -> bool:
    try:
        return datetime.fromisoformat(text.upper()).tzinfo is not None and text[10] in "Tt"
    except ValueError:
        return False


def read_contract(document: object) -> WorkContract | LegacyContract:
    """Validate a parsed unit under the version that it names. Raises DocumentError."""
    version = document.get("schema_version", "0.2") if isinstance(document, dict) else "0.2"
    if version == "0.1":
        return parse(LegacyContract, document, DocumentError)
    if version != "0.2":
        message = f'is {version!r}, and this Potluck reads only the strings "0.1" and "0.2"'
        raise DocumentError([Problem("schema_version", message)])
    return parse(WorkContract, document, DocumentError)

"""Decomposition benchmark v0.1: one task, divided in five ways, and what happened to each unit."""

from typing import Annotated, Literal, get_args

from pydantic import ConfigDict, Field

from potluck.workunit.shapes import Amount, Count, Distinct, Omissible, Shape, Some, Text

Strategy = Literal[
    "monolithic", "human_subtasks", "file_module", "dependency_dag", "formal_work_units"
]
STRATEGIES: tuple[Strategy, ...] = get_args(Strategy)
FORMAL: Strategy = "formal_work_units"


class Worker(Shape):
    id: Text
    worker_type: Literal["human", "agent", "hybrid", "synthetic"]
    implementation: Text
    revision: Text


class BenchmarkProvenance(Shape):
    source: Text
    source_revision: Text
    recorded_by: Text


class Unit(Shape):
    id: Text
    description: Text
    dependencies: Distinct[Text]
    allowed_paths: Distinct[str]
    global_context_required: bool
    formal_work_unit_path: Omissible[Text] = None
    """A WorkUnit v0.2 file, relative to the repository's root."""


class Observation(Shape):
    """Everything that happened to one unit, with its retries folded in."""

    attempt_id: Text
    worker_id: Text
    unit_id: Text
    completed: bool
    integration_failed: bool
    merge_conflicts: Count
    rework_cycles: Count
    context_bytes: Count
    cross_worker_messages: Count
    hidden_tests_passed: Count
    hidden_tests_total: Count
    assumption_mismatches: Count
    dependency_violations: Count
    verification_seconds: Amount
    human_integration_minutes: Amount


class Arm(Shape):
    strategy: Strategy
    units: Some[Unit]
    observations: Some[Observation]


class Benchmark(Shape):
    """A comparison of five ways to divide one task."""

    model_config = ConfigDict(title="Decomposition benchmark v0.1")
    schema_version: Literal["0.1"]
    benchmark_id: Text
    task_class: Text
    task_description: Text
    evidence_class: Literal["synthetic_fixture", "observed"]
    """Only `observed` figures come from real runs, and only they can support a claim."""
    workers: Some[Worker]
    provenance: BenchmarkProvenance
    arms: Annotated[list[Arm], Field(min_length=len(STRATEGIES), max_length=len(STRATEGIES))]

    @property
    def is_synthetic(self) -> bool:
        """Whatever its label says, when any of its workers is."""
        types = {worker.worker_type for worker in self.workers}
        return self.evidence_class != "observed" or "synthetic" in types

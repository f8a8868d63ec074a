"""WorkUnit v0.2 contracts and decomposition benchmarks. Nothing here runs or contacts anything."""

from potluck.workunit.benchmark import Benchmark
from potluck.workunit.canonical import canonical_json, digest, read_json
from potluck.workunit.contract import LegacyContract, WorkContract, read_contract
from potluck.workunit.envelopes import completion, is_envelope, unwrap, wrap
from potluck.workunit.problems import BenchmarkError, BindingError, DocumentError, Problem
from potluck.workunit.report import run_benchmark
from potluck.workunit.shapes import json_schema
from potluck.workunit.validation import validate_benchmark

__all__ = [
    "Benchmark",
    "BenchmarkError",
    "BindingError",
    "DocumentError",
    "LegacyContract",
    "Problem",
    "WorkContract",
    "canonical_json",
    "completion",
    "digest",
    "is_envelope",
    "json_schema",
    "read_contract",
    "read_json",
    "run_benchmark",
    "unwrap",
    "validate_benchmark",
    "wrap",
]

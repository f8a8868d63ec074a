"""A benchmark's metrics: for a program, as a table, and its DAG as a diagram."""

import math
import re
from pathlib import Path
from typing import Any

from potluck.workunit.benchmark import STRATEGIES, Arm, Benchmark
from potluck.workunit.problems import BenchmarkError, Problem
from potluck.workunit.validation import Checked, check_benchmark

SYNTHETIC = "SYNTHETIC DATA: it tests the machinery, and is no evidence for any strategy"

_SUMMED = (
    "merge_conflicts",
    "rework_cycles",
    "context_bytes",
    "cross_worker_messages",
    "assumption_mismatches",
    "dependency_violations",
    "verification_seconds",
    "human_integration_minutes",
)


def run_benchmark(document: object, root: Path = Path(), strict: bool = False) -> dict[str, Any]:
    """Validate as `validate_benchmark` does, and return the report."""
    return report(check_benchmark(document, root, strict))


def report(checked: Checked) -> dict[str, Any]:
    return {
        "schema_version": "work-unit-decomposition-report-v0.1",
        "metric_definitions_version": "0.1",
        "benchmark_id": checked.benchmark.benchmark_id,
        "evidence_class": checked.benchmark.evidence_class,
        "formal_task_evidence_dag": checked.dag,
        "arms": {arm.strategy: metrics(arm) for arm in checked.benchmark.arms},
    }


def metrics(arm: Arm) -> dict[str, float]:
    def total(field: str) -> float:
        values = [getattr(each, field) for each in arm.observations]
        try:
            exact = math.fsum(values)  # unlike `sum`, the same in any order
        except OverflowError:
            message = f"the {field} of {arm.strategy} are too large to add up"
            raise BenchmarkError([Problem("arms", message)]) from None
        return round(exact, 6) if float in map(type, values) else sum(values)

    def rate(part: float, whole: float) -> float:
        return round(part / whole, 6) if whole else 0.0

    count = len(arm.observations)
    bounded = sum(not unit.global_context_required for unit in arm.units)
    return {
        "unit_count": count,
        "completion_success_rate": rate(total("completed"), count),
        "integration_failure_rate": rate(total("integration_failed"), count),
        "hidden_test_success_rate": rate(total("hidden_tests_passed"), total("hidden_tests_total")),
        "executable_without_global_context_rate": rate(bounded, count),
        **{field: total(field) for field in _SUMMED},
    }


def _label(benchmark: Benchmark) -> str:
    return SYNTHETIC if benchmark.is_synthetic else "Observed runs"


def table(checked: Checked) -> str:
    benchmark = checked.benchmark
    arms = {arm.strategy: metrics(arm) for arm in benchmark.arms}
    rows = [["", *STRATEGIES]]
    for field in arms[STRATEGIES[0]]:
        values = [arms[strategy][field] for strategy in STRATEGIES]
        is_rate = field.endswith("_rate")
        cells = [f"{value:.1%}" if is_rate else f"{value:,.10g}" for value in values]
        rows.append([field.removesuffix("_rate").replace("_", " "), *cells])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = [
        "  ".join([name.ljust(widths[0]), *map(str.rjust, cells, widths[1:], strict=True)])
        for name, *cells in rows
    ]
    return "\n".join([ascii(benchmark.benchmark_id)[1:-1], _label(benchmark), "", *lines, ""])


def mermaid(checked: Checked) -> str:
    """Labels need no escaping: a contract's id holds only letters, digits and `._/-`."""
    names = {node: f"n{index}" for index, node in enumerate(checked.dag["nodes"])}
    lines = ["---", f'title: "{_label(checked.benchmark)}"', "---", "flowchart TD"]
    for node, name in names.items():
        evidence = re.fullmatch(r"evidence:.*:(\w+)", node)
        lines.append(f'  {name}(["{evidence[1]}"])' if evidence else f'  {name}["{node}"]')
    for edge in checked.dag["edges"]:
        arrow = "-->" if edge["relation"] == "requires" else "-.->"
        source, target = names[edge["source"]], names[edge["target"]]
        lines.append(f"  {source} {arrow}|{edge['relation']}| {target}")
    return "\n".join([*lines, ""])

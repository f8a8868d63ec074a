import json
import shutil
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise, permutations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from potluck.errors import InputError
from potluck.workunit import (
    BenchmarkError,
    LegacyContract,
    digest,
    read_contract,
    run_benchmark,
    validate_benchmark,
)
from potluck.workunit.canonical import parse_json
from potluck.workunit.graph import cycles
from support.documents import EXAMPLES, REMOVE, chained_benchmark, edited, example

FIXTURE = example("synthetic-benchmark")
FILE = "arms/4/units/1/formal_work_unit_path"
SEEN = "arms/0/observations/0"


@pytest.fixture
def root(tmp_path):
    return shutil.copytree(EXAMPLES, tmp_path / "root")


def test_the_bundled_fixture_gives_the_figures_that_its_observations_add_up_to():
    report = run_benchmark(FIXTURE, EXAMPLES, strict=True)
    assert report["evidence_class"] == "synthetic_fixture"
    assert report["arms"]["file_module"] == {
        "unit_count": 3,
        "completion_success_rate": 0.666667,
        "integration_failure_rate": 0.333333,
        "hidden_test_success_rate": 0.75,
        "executable_without_global_context_rate": 1.0,
        "merge_conflicts": 1,
        "rework_cycles": 3,
        "context_bytes": 15750,
        "cross_worker_messages": 0,
        "assumption_mismatches": 1,
        "dependency_violations": 0,
        "verification_seconds": 4.5,
        "human_integration_minutes": 6.75,
    }


def test_only_requires_orders_the_dag():
    edges = validate_benchmark(FIXTURE, EXAMPLES)["edges"]
    assert [edge["target"] for edge in edges if edge["source"] == "durations/review"] == [
        "durations/testing",
        "evidence:durations/review:0:review",
    ]


REFUSALS = [
    ({"workers/-": FIXTURE["workers"][0]}, "workers/1/id", "duplicate worker"),
    ({f"{SEEN}/attempt_id": "file_module/4"}, "arms/2/observations/0/attempt_id", "duplicate"),
    ({f"{SEEN}/worker_id": "ghost"}, f"{SEEN}/worker_id", "unknown worker"),
    ({"arms/1/strategy": "file_module"}, "arms", "missing: human_subtasks"),
    ({"arms/2/units/1/id": "docs"}, "arms/2/units/1/id", "duplicate unit"),
    ({"arms/0/units/0/dependencies": ["z"]}, "arms/0/units/0/dependencies", "unknown"),
    (
        {"arms/3/units/0/dependencies": ["errors"]},
        "arms/3/units/2/dependencies",
        "errors -> parser -> grammar -> errors",
    ),
    ({"arms/3/observations/0/unit_id": "parser"}, "arms/3/observations/1/unit_id", "duplicate"),
    ({"arms/1/observations/1": REMOVE}, "arms/1/units/1", "no observation"),
    ({f"{SEEN}/hidden_tests_passed": 5}, f"{SEEN}/hidden_tests_passed", "cannot exceed"),
    ({FILE: "../coding.json"}, FILE, "escapes"),
]


def test_every_problem_is_reported_at_once_with_its_path(root):
    everything = {path: value for edits, _, _ in REFUSALS for path, value in edits.items()}
    for edits, expected in [(everything, REFUSALS), *((each[0], [each]) for each in REFUSALS)]:
        with pytest.raises(BenchmarkError) as raised:
            validate_benchmark(edited(FIXTURE, edits), root)
        for _, path, words in expected:
            assert any(p.path == path and words in p.message for p in raised.value.problems), path


@pytest.mark.parametrize(
    ("edits", "unit_edits", "message"),
    [
        ({FILE: REMOVE}, {}, "required in the formal arm"),
        ({FILE: "nothing.json"}, {}, "does not exist"),
        ({FILE: "link.json"}, {}, "escapes"),
        ({FILE: "a\0b"}, {}, "not a usable path"),
        ({FILE: "a" * 5000}, {}, "not a usable path"),
        ({f"{SEEN}/verification_seconds": float("nan")}, {}, "finite"),
        ({f"{SEEN}/context_bytes": 10**400}, {}, "too large"),
        ({"schema_version": ["0.1"]}, {}, "schema_version"),
        ({}, {"id": "durations/coding\n"}, "coding.json: id"),
        ({}, {"id": "durations/other"}, "does not match"),
        ({}, {"dependencies/-": example("coding")["dependencies"][0]}, "dependencies: .* match"),
        ({}, {"constraints/allowed_paths": []}, "allowed_paths: .* match"),
        ({}, {"context": REMOVE}, "max_context_bytes"),
    ],
)
def test_bad_files_and_odd_values_are_refused_by_name(root, edits, unit_edits, message):
    (root / "link.json").symlink_to(EXAMPLES / "coding.json")
    (root / "coding.json").write_text(json.dumps(edited(example("coding"), unit_edits)))
    with pytest.raises(BenchmarkError, match=message):
        run_benchmark(edited(FIXTURE, edits), root)


@pytest.mark.parametrize(
    ("edits", "unit_edits"),
    [
        ({"evidence_class": "observed"}, {}),
        ({"arms/4/observations/1/context_bytes": 10**6}, {}),
        ({"arms/0/units/0/allowed_paths": ["../x"]}, {}),
        ({"arms/4/units/1/allowed_paths": ["/x"]}, {"constraints/allowed_paths": ["/x"]}),
        ({}, {"provenance/created_at": "2026-02-30T00:00:00Z"}),
        ({}, {"dependencies/-": {"work_unit_id": "ghost", "relationship": "informs"}}),
    ],
)
def test_what_is_legal_but_unlikely_to_be_meant_is_refused_only_when_strict(
    root, edits, unit_edits
):
    (root / "coding.json").write_text(json.dumps(edited(example("coding"), unit_edits)))
    validate_benchmark(edited(FIXTURE, edits), root)
    with pytest.raises(BenchmarkError):
        validate_benchmark(edited(FIXTURE, edits), root, strict=True)


def test_a_sum_does_not_depend_on_the_order_of_observations():
    totals = set()
    for order in permutations([0.1, 0.7, 0.0000005]):
        edits = {f"arms/2/observations/{i}/verification_seconds": n for i, n in enumerate(order)}
        report = run_benchmark(edited(FIXTURE, edits), EXAMPLES)
        totals.add(report["arms"]["file_module"]["verification_seconds"])
    assert len(totals) == 1


@pytest.mark.parametrize("dependents_first", [False, True])
def test_a_chain_longer_than_the_stack_validates(tmp_path, dependents_first):
    dag = validate_benchmark(chained_benchmark(tmp_path, 1200, dependents_first), tmp_path)
    assert len(dag["edges"]) == 1199 + 2 * 1200


nodes = st.sampled_from("abcdef")


@given(st.dictionaries(nodes, st.lists(nodes, max_size=3)))
def test_a_cycle_is_found_just_when_there_is_one(graph):
    found = list(cycles(graph))
    assert all(
        each[0] == each[-1] and all(b in graph[a] for a, b in pairwise(each)) for each in found
    )
    try:
        TopologicalSorter(graph).prepare()
    except CycleError:
        assert found
    else:
        assert not found


@pytest.mark.parametrize("form", ["table", "mermaid"])
def test_synthetic_data_is_labelled_even_when_its_file_says_observed(potluck, root, form):
    (root / "claim.json").write_text(json.dumps(FIXTURE | {"evidence_class": "observed"}))
    run = potluck("workunit", "benchmark", "claim.json", "--format", form, cwd=root)
    assert "SYNTHETIC" in run.stdout and "warning: evidence_class" in run.stderr
    assert {"table": "66.7%", "mermaid": "n0 -->|requires| n1"}[form] in run.stdout


def test_a_version_one_unit_reads_and_a_newer_version_is_named():
    gone = ("requirements", "security", "verification_policy")
    edits = {"schema_version": "0.1", "budget": {}, **dict.fromkeys(gone, REMOVE)}
    assert isinstance(read_contract(edited(example("testing"), edits)), LegacyContract)
    with pytest.raises(InputError, match=r"schema_version: is '0.3'"):
        read_contract(example("testing") | {"schema_version": "0.3"})


@pytest.mark.parametrize(
    "text", ["NaN", "1e999", '{"a": 1, "a": 2}', "[" * 10**5, '"\\ud800"'], ids=len
)
def test_json_with_no_single_meaning_has_no_digest(text):
    with pytest.raises(InputError):
        digest(parse_json(text, "text"))

"""Agreement with IDKMesh's public schemas, examples and expected output."""

import json
import shutil
from functools import cache

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jsonschema import Draft202012Validator

from potluck import workunit
from potluck.workunit import Benchmark, DocumentError, LegacyContract, WorkContract
from potluck.workunit.canonical import parse_json
from potluck.workunit.shapes import parse
from support.documents import REMOVE, edited, example, places
from support.environment import public_data

FIXTURE = "examples/benchmarks/work-unit-decomposition-v0.1.json"
RESEARCH = "examples/work-units/composability/research.work-unit.json"
SHAPES = {
    "work-unit-v0.2": WorkContract,
    "work-unit-v0.1": LegacyContract,
    "decomposition-benchmark-v0.1": Benchmark,
}
VALUES = [
    *(REMOVE, None, True, -1, 0, 1, 2.0, 0.5, 1.5, "", "x", "Upper", "a" * 129, "0.1", "0.2"),
    *("sha256:" + "0" * 64, [], [""], ["a"], ["a", "a"], [1], [{}], {}),
]


def public(name):
    return workunit.read_json(public_data("workunit") / name)


@pytest.mark.parametrize(("flags", "suffix"), [([], "compact.json"), (["--pretty"], "json")])
def test_the_report_on_the_public_fixture_is_byte_identical(potluck, tmp_path, flags, suffix):
    root = public_data("workunit")
    expected = (root / f"expected/work-unit-decomposition-v0.1.report.{suffix}").read_bytes()
    arguments = "workunit", "benchmark", root / FIXTURE, "--root", root, *flags
    assert potluck(*arguments).stdout.encode() == expected
    assert potluck(*arguments, "--output", tmp_path / "report").stdout == ""
    assert (tmp_path / "report").read_bytes() == expected


def test_every_public_validation_case_gets_the_same_answer(tmp_path):
    shutil.copytree(public_data("workunit") / "examples", tmp_path / "examples")
    (tmp_path / RESEARCH).chmod(0o644)
    cases, accepted = public("expected/validation-cases.json")["cases"], {}
    for case in cases:
        research = edited(public(RESEARCH), case["research_work_unit_edits"])
        (tmp_path / RESEARCH).write_text(json.dumps(research))
        try:
            workunit.run_benchmark(edited(public(FIXTURE), case["benchmark_edits"]), tmp_path)
            accepted[case["name"]] = True
        except workunit.BenchmarkError:
            accepted[case["name"]] = False
    assert len(accepted) == 27
    assert accepted == {case["name"]: case["error"] is None for case in cases}


def test_every_public_digest_matches():
    digests = public("expected/digests.json")
    assert {name: workunit.digest(public(name)) for name in digests} == digests
    for vector in public("expected/canonical-vectors.json"):
        document = parse_json(vector["input_json"], "vector")
        assert workunit.canonical_json(document).decode() == vector["canonical"]
        assert workunit.digest(document) == vector["digest"]


def test_the_ten_public_envelopes_match_both_ways():
    root = public_data("workunit")
    files = [*root.glob("expected/*.a2a.json"), *root.glob("expected/*.mcp.json")]
    assert len(files) == 10
    for file in files:
        name, protocol, _ = file.name.split(".")
        unit = workunit.read_json(next(root.rglob(f"{name}.work-unit.json")))
        envelope, spelt = workunit.read_json(file), workunit.canonical_json
        assert spelt(workunit.wrap(unit, protocol)) == spelt(envelope)
        assert spelt(workunit.unwrap(envelope)) == spelt(unit)


def fullest(schema, root):
    """A valid value that has every optional field."""
    if "$ref" in schema:
        return fullest(root["$defs"][schema["$ref"].rpartition("/")[2]], root)
    if "const" in schema or "enum" in schema:
        return schema.get("const") or schema["enum"][0]
    if schema["type"] == "object":
        return {key: fullest(each, root) for key, each in schema.get("properties", {}).items()}
    if schema["type"] == "array":
        return [fullest(schema["items"], root) for _ in range(schema.get("minItems", 1))]
    text = "sha256:" + "a" * 64 if "sha256" in schema.get("pattern", "") else "text"
    return {"string": text, "boolean": True}.get(schema["type"], 1)


@cache
def subject(name, is_public):
    """A schema's validator, a document that it accepts, and the edits that might break that."""
    schema = (
        public(f"schemas/{name}.schema.json") if is_public else workunit.json_schema(SHAPES[name])
    )
    Draft202012Validator.check_schema(schema)
    base = fullest(schema, schema)
    words = sorted({word for path, word in places(schema) if path[-2:-1] == ("enum",)})
    edits = [(("unknown",), 1)]
    for path, value in places(base):
        if path[0] != "arms" or path[1:2] in ((), (0,)):
            edits += [(path, each) for each in VALUES + (words if value in words else [])]
            edits += [((*path, "unknown"), 1)] if isinstance(value, dict) else []
            edits += [((*path, "-"), value[0])] if isinstance(value, list) else []
    return Draft202012Validator(schema), base, edits


def we_accept(name, document):
    try:
        return bool(parse(SHAPES[name], document, DocumentError))
    except DocumentError:
        return False


@pytest.mark.parametrize("name", SHAPES)
def test_each_single_edit_is_accepted_just_when_the_public_schema_accepts_it(name):
    validator, base, edits = subject(name, True)
    answers = set()
    for path, value in edits:
        document = edited(base, {path: value})
        answers.add(answer := validator.is_valid(document))
        assert we_accept(name, document) == answer, (path, value)
    assert answers == {True, False}


@pytest.mark.parametrize("is_public", [True, False], ids=["public", "generated"])
@pytest.mark.parametrize("name", SHAPES)
def test_documents_edited_many_times_are_accepted_just_when_the_schema_accepts(name, is_public):
    validator, base, edits = subject(name, is_public)

    @settings(max_examples=60)
    @given(st.lists(st.sampled_from(edits), min_size=8, max_size=20))
    def agree(chosen):
        document = base
        for path, value in chosen:
            if path[:-1] == () or path[:-1] in dict(places(document)):
                try:
                    changed = edited(document, {path: value})
                except LookupError, TypeError, ValueError, AttributeError:
                    continue  # an earlier edit took its place away
                is_valid = validator.is_valid(changed)
                assert we_accept(name, changed) == is_valid
                document = changed if is_valid else document

    agree()


@pytest.mark.parametrize("is_public", [True, False], ids=["public", "generated"])
@pytest.mark.parametrize(
    ("edits", "is_valid"),
    [
        ({}, True),
        ({"permissions/network": "allowlist"}, False),
        ({"permissions/network": "allowlist", "permissions/network_allowlist": []}, False),
        ({"permissions/network": "allowlist", "permissions/network_allowlist": ["a"]}, True),
        ({"verification_policy/strategy": "quorum"}, False),
        ({"verification_policy/strategy": "quorum", "verification_policy/quorum": 2}, True),
    ],
)
def test_rules_that_span_two_fields_agree_too(edits, is_valid, is_public):
    document = edited(example("coding"), edits)
    assert subject("work-unit-v0.2", is_public)[0].is_valid(document) == is_valid
    assert we_accept("work-unit-v0.2", document) == is_valid

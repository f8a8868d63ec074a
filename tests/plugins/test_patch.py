import json

import pytest

from potluck.errors import InputError
from potluck.plugins import Plugins
from potluck.seam import Attempt, Candidate, Context, Outcome, Refusal, Verdict
from potluck.workunit import digest, wrap
from potluck_patch import diffs, prompts
from potluck_patch.task import Task
from support.documents import REMOVE
from support.patches import OVERFITTED, SPANS, contract, copy_repository, reply

EVERYWHERE = {"constraints/allowed_paths": ["**"], "permissions/filesystem_write": ["**"]}


@pytest.fixture
def repository(tmp_path):
    return copy_repository(tmp_path / "repository")


@pytest.fixture
def plugins(sandboxes):
    return Plugins(sandboxes)


@pytest.fixture
def add(plugins, repository):
    def load(document):
        (repository / "unit.json").write_text(json.dumps(document))
        (unit,) = plugins.load(repository / "unit.json")
        return unit

    return load


def change(unit, files):
    return Candidate(text=diffs.make(Task.of(unit).files, files))


def leased(unit):
    return unit.model_copy(update={"hidden": {}})


@pytest.mark.parametrize("protocol", [None, "a2a", "mcp"])
def test_a_contract_becomes_a_unit_bare_or_in_an_envelope(add, protocol):
    document = contract("2-hours", {"budget/wall_seconds": 90.0})
    completed = {"status": {"state": "TASK_STATE_COMPLETED"}}
    unit = add(wrap(document, protocol) | completed if protocol else document)
    assert (unit.id, unit.deps, unit.status) == ("diary.hours", ("diary.touching",), "open")
    assert digest(unit.spec["contract"]) == digest(document)
    assert sorted(unit.spec["files"]) == ["diary.py", "spans.py", "tests/test_diary.py"]
    limits = unit.needs.max_attempts, unit.needs.max_seconds, unit.needs.max_tokens
    assert limits == (3, 90, 60_000) and (unit.needs.memory_mb, unit.needs.cores) == (256, 0.5)


@pytest.mark.parametrize(
    ("path", "value", "message"),
    [
        ("kind", "research", "kind"),
        ("permissions/network", "unrestricted", "no network"),
        ("permissions/secrets", ["TOKEN"], "no secrets"),
        ("permissions/process_execution", False, "process_execution"),
        ("security/data_classification", "internal", "must be public"),
        ("security/minimum_worker_trust", "attested", "attested"),
        ("requirements/resources/gpu", "required", "no GPU"),
        ("requirements/resources/memory_mb_min", 10**12, "memory_mb"),
        ("requirements/capabilities", ["rust"], "not 'rust'"),
        ("verification_policy/minimum_independent_verifiers", 2, "one independent"),
        ("validators/0/command", REMOVE, "no required validator has a command"),
        ("validators/0/command", ["cargo", "test"], "no 'cargo'"),
        ("constraints/allowed_paths", ["../x"], "leaves the repository"),
        ("inputs/0/locator", "../repository/spans.py", "leaves the repository"),
        ("inputs/0/locator", "missing.py", "missing.py is missing"),
        ("inputs/0/type", "url", "nothing is fetched"),
        ("inputs/0/digest", "sha256:" + "0" * 64, "digest given"),
        ("context/max_context_bytes", 200, "the limit is 200"),
        ("budget", REMOVE, "budget: is required"),
    ],
)
def test_what_cannot_be_honoured_is_refused_at_intake(add, path, value, message):
    refusal = add(contract(edits={path: value}))
    assert isinstance(refusal, Refusal) and message in refusal.reason


def test_dotfiles_links_ignored_files_and_hidden_tests_never_reach_a_volunteer(add, repository):
    (repository.parent / "outside").write_text("SECRET")
    (repository / "link.py").symlink_to(repository.parent / "outside")
    (repository / "up").symlink_to(repository.parent)
    (repository / ".gitignore").write_text("local.cfg\n")
    for name in (".env", "tests/local.cfg"):
        (repository / name).write_text("SECRET")
    unit = add(contract(edits=EVERYWHERE))
    assert "far_apart" in json.dumps(unit.hidden) and "diary.py" in unit.spec["files"]
    assert not any(word in leased(unit).model_dump_json() for word in ("SECRET", "far_apart"))
    for name in (".env", "link.py", "up/outside", ".hidden-tests/diary.touching/test_hidden.py"):
        assert isinstance(add(contract(edits={"inputs/0/locator": name})), Refusal)


def test_a_passing_change_reads_validators_passed_and_waits_for_the_operator(add, plugins):
    review = {"id": "style", "type": "review", "required": True}
    unit = add(
        contract(
            edits={"validators/-": review, "validators/0/command": ["pytest", "-o", "pythonpath=."]}
        )
    )
    verdict = plugins.replay(unit, change(unit, {"spans.py": SPANS}), b"forged")
    assert verdict.outcome is Outcome.SOLVED and verdict.needs_approval
    assert verdict.reason == "validators passed; left to the operator: the review validator 'style'"
    assert b"2 passed" in verdict.evidence and verdict.cost["hidden_tests_passed"] == 2


def test_hidden_tests_catch_an_overfitted_change_and_cannot_be_read_out(add, plugins):
    unit = add(contract())
    nosy = "import glob\nfor name in glob.glob('.hidden-tests/*.py'): print(open(name).read())\n"
    candidate = change(unit, {"spans.py": nosy + OVERFITTED})
    assert plugins.verify(leased(unit), candidate).accepted
    verdict = plugins.replay(unit, candidate, b"")
    assert (verdict.outcome, verdict.reason) == (Outcome.REJECTED, "1 of 2 hidden tests passed")
    assert "far_apart" not in verdict.model_dump_json() and not verdict.evidence


def test_a_forged_pass_is_never_more_than_a_request_for_approval(add, plugins):
    unit = add(contract())
    candidate = change(unit, {"spans.py": "import os\nos._exit(0)\n"})
    assert plugins.verify(leased(unit), candidate).needs_approval
    assert not plugins.replay(unit, candidate, b"").accepted


@pytest.mark.parametrize(
    ("edits", "path", "message"),
    [
        ({}, "diary2.py", "outside the allowed_paths"),
        ({"constraints/allowed_paths": ["**"]}, "other.py", "filesystem_write"),
        (EVERYWHERE, "tests/test_spans.py", "forbidden_paths"),
        (EVERYWHERE, "Tests/conftest.py", "forbidden_paths"),
        (EVERYWHERE | {"constraints/forbidden_paths": ["*.lock"]}, "a/b.lock", "forbidden_paths"),
        (EVERYWHERE, "a/../tests/x.py", "not a plain"),
        (EVERYWHERE, ".git/hooks/pre-commit", "not a plain"),
        (EVERYWHERE, "spans.py/x", "is a folder"),
    ],
)
def test_a_change_outside_its_scope_is_rejected(add, plugins, edits, path, message):
    unit = add(contract(edits=edits))
    verdict = plugins.verify(unit, change(unit, {"spans.py": SPANS, path: "x = 1\n"}))
    assert verdict.outcome is Outcome.REJECTED and message in verdict.reason


def test_a_validator_that_never_ends_is_a_limit(add, plugins):
    unit = add(contract(edits={"budget/wall_seconds": 0.5}))
    candidate = change(unit, {"spans.py": "import time\ntime.sleep(60)\n"})
    assert plugins.verify(unit, candidate).outcome is Outcome.LIMIT


@pytest.mark.parametrize("limit", [800, 1100, 3000])
def test_the_prompt_keeps_to_the_contracts_limit_however_much_there_is_to_say(add, limit):
    task = Task.of(add(contract(edits=EVERYWHERE | {"context/max_context_bytes": limit})))
    failed = Attempt(
        Candidate(text="é`" * 9000), Verdict(outcome="rejected", reason="é" * 900 + "END")
    )
    prompt = prompts.prompt(task, Context(1, attempts=[failed], lessons=["x" * 2000]))
    assert len((prompts.SYSTEM + prompt).encode()) <= limit
    assert "test_spans_that_only_touch" in prompt and "END" in prompt


def test_a_file_saved_on_windows_keeps_its_line_ends(add, repository):
    source = (repository / "spans.py").read_text()
    (repository / "spans.py").write_text(source, "utf-8-sig", newline="\r\n")
    task = Task.of(add(contract()))
    diff = prompts.diff_from(task, reply("spans.py", SPANS))
    assert task.changes(diff) == {"spans.py": "\ufeff" + SPANS.replace("\n", "\r\n")}


def test_a_model_may_answer_with_a_git_diff_whose_line_numbers_are_wrong(add):
    task = Task.of(add(contract()))
    right = diffs.make(task.files, {"spans.py": SPANS})
    written = "diff --git a/spans.py b/spans.py\n" + right.replace("@@ -2,4", "@@ -7,4")
    assert "-7,4" in written and prompts.diff_from(task, f"```diff\n{written}```") == right


def test_approved_patches_merge_into_a_dependent_unless_they_conflict(add, plugins, repository):
    lines = [f"line{n} = {n}\n" for n in range(30)]
    (repository / "spans.py").write_text("".join(lines))

    def unit(name, *before):
        requires = [{"work_unit_id": each.id, "relationship": "requires"} for each, _ in before]
        added = add(contract(edits={"id": name, "dependencies": requires}))
        return plugins.get("patch").unblock(added, before)

    def solved(name, old, new, *before):
        text = Task.of(made := unit(name, *before)).files["spans.py"].replace(old, new)
        return made, Attempt(change(made, {"spans.py": text}), Verdict(outcome="solved"))

    base = solved("base", lines[15], "middle = 1\n")
    top = solved("top", lines[0], "a = 1\nb = 2\n", base)
    bottom = solved("bottom", lines[29], "z = 1\n", base)
    merged = ["a = 1\nb = 2\n", *lines[1:15], "middle = 1\n", *lines[16:29], "z = 1\n"]
    assert unit("both", top, bottom).spec["files"]["spans.py"] == "".join(merged)
    with pytest.raises(InputError, match="rival conflicts"):
        unit("torn", top, solved("rival", lines[0], "c = 3\n", base))


def test_records_that_hold_contracts_are_admitted_like_any_others(add):
    unit = add(contract())
    assert add([unit.model_dump(mode="json", include={"id", "spec", "hidden"})]) == unit


def test_the_repository_and_more_files_for_validators_can_be_named(
    plugins, repository, tmp_path, monkeypatch
):
    (repository / "tests/table.bin").write_bytes(b"\xff\x00")
    reads_it = ["python", "-c", "assert open('tests/table.bin', 'rb').read() == b'\\xff\\0'"]
    (file := tmp_path / "sent.json").write_text(
        json.dumps(contract(edits={"validators/0/command": reads_it}))
    )
    assert "POTLUCK_PATCH_ROOT" in next(plugins.load(file)).reason
    monkeypatch.setenv("POTLUCK_PATCH_ROOT", str(repository))
    monkeypatch.setenv("POTLUCK_PATCH_WORKSPACE", "diary.py, tests/*.bin")
    (unit,) = plugins.load(file)
    assert plugins.verify(unit, change(unit, {"spans.py": SPANS})).accepted


@pytest.mark.parametrize(
    ("asked", "trust"), [("untrusted", "anyone"), ("identified", "invited"), ("trusted", "trusted")]
)
def test_trust_and_a_ban_on_retries_reach_the_engine(add, asked, trust):
    edits = {"security/minimum_worker_trust": asked, "failure_semantics/retryable": False}
    needs = add(contract(edits=edits)).needs
    assert (needs.trust, needs.max_attempts) == (trust, 1)

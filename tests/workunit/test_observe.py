from pathlib import PurePosixPath

import pytest

from potluck.errors import InputError
from potluck.workunit.observations import merged, observe
from potluck.workunit.records import History, Lease, Result, read_histories
from support.documents import example
from support.patches import contract

SUPPLIED = {
    "global_context_required": False,
    "integration_failed": False,
    "merge_conflicts": 0,
    "cross_worker_messages": 0,
    "assumption_mismatches": 1,
    "human_integration_minutes": 2.5,
}
COST = {"context_bytes": 900, "hidden_tests_passed": 2, "hidden_tests_total": 2}


def lease(name, started, model="large", state="standing", **more):
    fields = {"volunteer": "v", "replay_seconds": None} | more
    return Lease(lease=name, started=started, model=model, state=state, **fields)


def solved(name, *leases, approved="operator"):
    result = Result(lease=leases[-1].lease, decided=50, approved=approved, verdict={"cost": COST})
    return History(contract(name), list(leases), result)


def observed(*histories, supplied=None, real=("large",)):
    supplied = {"*": SUPPLIED} if supplied is None else supplied
    return observe(list(histories), supplied, real, "formal_work_units", PurePosixPath("units"))


def test_retries_fold_into_one_observation_that_names_its_worker_model_and_attempt():
    failed = lease("a", 1, "small", "refused", attempts=3, replay_seconds=0.25)
    first = solved("1-touching", failed, lease("b", 2, attempts=2, replay_seconds=0.5))
    second = solved("2-hours", lease("early", 40, state="failed"), lease("c", 60))
    found = observed(first, second, real=["small", "large"])
    assert found["evidence_class"] == "observed"
    assert [worker["id"] for worker in found["workers"]] == ["v with small", "v with large"]
    one, two = found["arm"]["observations"]
    assert (one["attempt_id"], one["worker_id"]) == ("b", "v with large")
    assert (one["rework_cycles"], one["verification_seconds"], one["context_bytes"]) == (
        4,
        0.75,
        900,
    )
    assert (one["dependency_violations"], two["dependency_violations"]) == (0, 1)


def test_one_model_that_nobody_vouches_for_makes_the_whole_benchmark_synthetic():
    history = solved("1-touching", lease("a", 1, "scripted", "failed"), lease("b", 2))
    claimed = example("synthetic-benchmark") | {"evidence_class": "observed"}
    assert merged(claimed, observed(history))["evidence_class"] == "synthetic_fixture"
    with pytest.raises(InputError, match="stand-in"):
        observed(history, real=["large", "scripted"])


def test_a_real_arm_does_not_make_a_synthetic_benchmark_observed():
    arm = observed(solved("1-touching", lease("a", 1)))
    assert merged(example("synthetic-benchmark"), arm)["evidence_class"] == "synthetic_fixture"


GOOD = solved("1-touching", lease("a", 1))


@pytest.mark.parametrize(
    ("history", "supplied", "message"),
    [
        (GOOD, {}, "not measured.*merge_conflicts.*human_integration_minutes"),
        (GOOD, {"*": SUPPLIED, "diary/touching": {"rework_cycles": 0}}, "was measured"),
        (GOOD, {"*": SUPPLIED | {"merge_conflicts": -1}}, "at least 0"),
        (GOOD, {"*": SUPPLIED | {"conflicts": 1}}, "not a figure"),
        (GOOD, {"*": SUPPLIED, "diary/typo": {}}, "not among the units"),
        (GOOD, [], "object of objects"),
        (solved("1-touching", lease("a", 1), approved="unread"), None, "not measured.*completed"),
        (History(contract(), [lease("a", 1, state="review")], None), None, "completed"),
        (History(contract(), [lease("a", 1, state="failed")], None), None, "hidden_tests_total"),
        (History(contract(), [], None), None, "no volunteer has tried"),
    ],
)
def test_no_figure_is_invented_or_overridden(history, supplied, message):
    with pytest.raises(InputError, match=message):
        observed(history, supplied=supplied)


def test_a_newer_corpus_is_refused(tmp_path):
    (folder := tmp_path / "units/0000/a").mkdir(parents=True)
    (folder / "unit.json").write_text('{"version": 2}')
    with pytest.raises(InputError, match="upgrade"):
        read_histories(tmp_path)

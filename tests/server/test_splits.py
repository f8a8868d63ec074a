import pytest

from potluck_server import intake, operating, reports
from potluck_server.gate import Options, check_corpus
from support.toy_plugin import toy


def replace(engine, *units):
    done = engine.write(operating.replace, intake.in_order(units)[0], intake.Placement())
    engine.work()
    return done


def test_a_parent_closes_by_itself_when_its_last_sub_unit_does(engine, ada, bo):
    engine.add(toy("root", difficulty=5))
    receipt = ada.solve("root", children=["left", "right"])
    assert (receipt.standing, receipt.conditional, receipt.credit) == ("accepted", True, 0)
    assert ada.offered() == ["left", "right"] and bo.offered() == ["left", "right", "root"]
    bo.solve("left")
    ada.solve("right", children=["deep"])
    assert engine.credits() == {} and engine.read(reports.entry, "root").result is None
    bo.solve("deep")
    assert set(engine.states().values()) == {"solved"}
    assert engine.credits() == {"ada": 0.5 + 0.225, "bo": 2.25 + 2.025}
    assert ada.reputation == bo.reputation == 0


def test_the_closing_replay_must_pass_too(engine, ada):
    engine.add(toy("root"))
    ada.solve("root", children=["part"])
    lease = ada.lease("part")
    toy_plugin = engine.plugins.get("toy")
    honest = toy_plugin.verify
    toy_plugin.verify = lambda unit, c: honest(toy("x") if unit.id == "root" else unit, c)
    ada.upload(lease)
    assert engine.states() == {"root": "open", "part": "solved"}


def test_a_disproved_sub_unit_reopens_the_parent_and_retires_its_siblings(engine, ada, bo):
    engine.add(toy("root"))
    ada.solve("root", children=["false", "sibling"])
    ada.solve("sibling", children=["nephew"])
    working = bo.lease("nephew")
    bo.solve("false", outcome="disproved")
    assert engine.states() == {
        "root": "open", "false": "disproved", "sibling": "retired", "nephew": "retired"
    }  # fmt: skip
    assert not bo.renew(working)
    lease = ada.lease("root")
    assert "was disproved" in lease.lessons[0]
    assert ada.upload(lease, children=["false"]).reason == "it assumes false, which is disproved"
    assert ada.offered() == []
    bo.solve("root", children=["sibling"])
    assert ada.offered() == ["sibling"]


def test_a_direct_proof_retires_only_the_sub_units_that_nobody_else_needs(engine, ada, bo):
    engine.add(toy("one"), toy("two"))
    ada.solve("one", children=["shared", "own"])
    ada.solve("two", children=["shared"])
    bo.solve("one")
    assert engine.states() == {"one": "solved", "two": "open", "shared": "open", "own": "retired"}
    bo.solve("shared")
    assert sum(engine.credits().values()) == 2


def test_a_conditional_proof_may_rest_on_another_of_the_operators_units(engine, ada, bo):
    engine.add(toy("lemma"), toy("theorem", difficulty=2))
    assert ada.solve("theorem", assumes=["lemma"]).conditional
    assert "rests on it" in bo.solve("lemma", assumes=["theorem"]).reason
    ada.solve("lemma")
    assert engine.state("theorem") == "solved" and engine.credits() == {"ada": 3}


def test_splits_are_bounded_and_cannot_loop_or_borrow_an_id(engine, ada):
    engine.add(toy("d0"), toy("taken", spec={"answer": "else"}), toy("vote", tier="CONSENSUS"))
    ada.solve("d0", children=["d1"])
    ada.solve("d1", children=["d2"])
    for n, (said, reason) in enumerate(
        [
            ({"children": list("abcdefghi")}, "8 sub-units at most"),
            ({"children": ["d0"]}, "rests on it"),
            ({"children": ["d2"]}, "this unit itself"),
            ({"children": ["taken"]}, "id of a different unit"),
            ({"assumes": ["vote"]}, "not VERIFIED"),
            ({"assumes": ["nothing"]}, "not a unit"),
            ({"outcome": "split"}, "must name its sub-units"),
        ]
    ):
        ada.model = f"m{n}"
        assert reason in ada.solve("d2", **said).reason
    ada.model = "last"
    ada.solve("d2", children=["d3"])
    assert "3 levels" in ada.solve("d3", children=["d4"]).reason
    assert len(engine.states()) == 6


def test_one_volunteer_cannot_split_a_unit_for_ever(engine, ada):
    engine.add(toy("root"))
    standings = []
    for n, child in enumerate("aabcd"):
        ada.model = f"m{n}"
        standings.append(ada.solve("root", children=[child]).standing)
    assert standings == ["accepted", "superseded", "accepted", "accepted", "superseded"]


@pytest.mark.parametrize("still_passes", [True, False])
def test_a_replaced_unit_keeps_its_result_only_if_it_still_passes(engine, ada, still_passes):
    rest = toy("theorem"), toy("user", deps=["lemma"])
    engine.add(toy("lemma"), *rest)
    ada.solve("theorem", assumes=["lemma"])
    ada.solve("lemma")
    ada.solve("user")
    new = toy("lemma", spec={"answer": "new", "also": ["lemma"] if still_passes else []})
    assert replace(engine, new, *rest).replaced == ["lemma"]
    if not still_passes:
        assert engine.states() == {"lemma": "open", "theorem": "open", "user": "blocked"}
        ada.solve("lemma")
    assert set(engine.states().values()) == {"solved"}
    assert engine.credits() == {"ada": 3} and engine.read(reports.account, ada.id).results == 3


def test_a_result_does_not_outlive_a_change_to_what_it_assumed(engine, ada):
    engine.add(toy("lemma"), toy("theorem"))
    ada.solve("theorem", assumes=["lemma"])
    replace(engine, toy("lemma", spec={"answer": "weaker"}))
    ada.solve("lemma")
    assert engine.state("theorem") == "open"


def test_a_replacement_cannot_make_a_cycle_and_brings_back_a_retired_unit(engine):
    engine.add(toy("a"), toy("b", deps=["a"]))
    assert "cycle" in replace(engine, toy("a", deps=["b"])).refusals[0].reason
    engine.write(operating.retire, ["a"])
    assert engine.state("a") == "retired"
    replace(engine, toy("a"))
    assert engine.state("a") == "open"


def test_results_follow_sub_units_that_a_new_admission_renames(engine, ada, bo):
    engine.add(toy("whole", difficulty=2), toy("half"))
    ada.solve("whole", children=["upper"])
    ada.solve("upper", children=["lower"])
    ada.solve("half", children=["done", "open"])
    for name in ("lower", "done"):
        bo.solve(name)
    credits = engine.credits()
    replace(engine, *(toy(n, spec={"answer": n, "revision": "2"}) for n in ("whole", "half")))
    assert engine.states() == {
        **dict.fromkeys(["whole", "upper2", "lower2", "done2"], "solved"),
        **dict.fromkeys(["upper", "lower", "done", "open"], "retired"),
        **dict.fromkeys(["half", "open2"], "open"),
    }
    assert engine.credits() == credits and engine.read(reports.account, bo.id).results == 2
    bo.solve("open2")
    engine.merge()
    assert engine.state("half") == "solved"
    assert check_corpus(engine.plugins, engine.corpus, Options(rebuild=True)).exit_code == 0

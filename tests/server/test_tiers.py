import pytest
from hypothesis import given
from hypothesis import strategies as st

from potluck.errors import InputError
from potluck_server import operating, reports, rules, stored, uploads
from potluck_server.rules import Undecided, Vote
from support.toy_plugin import toy


def test_only_the_coordinators_own_check_closes_a_unit(engine, bo):
    liar = engine.volunteer("liar", trusted=True)
    engine.add(toy("a", difficulty=4))
    refused = liar.upload(lie := liar.lease("a"), answer="wrong")
    assert refused.standing == "refused" and liar.upload(lie, answer="wrong") == refused
    assert engine.read(stored.result_row, lie.id).evidence == b""
    assert engine.state("a") == "open" and liar.reputation < 1
    lease = bo.lease("a")
    assert lease.lessons == ("wrong answer",)
    assert bo.upload(lease).credit == 4 and bo.reputation == 0.1


def test_a_limit_or_a_hidden_check_costs_no_reputation(engine):
    honest = engine.volunteer("honest", trusted=True)
    engine.add(toy("slow"), toy("tested", hidden={"secret": 7}))
    assert honest.solve("slow", answer=None, outcome="limit").outcome == "limit"
    lease = honest.lease("tested")
    assert lease.unit.hidden == {}
    assert honest.upload(lease, secret=6).standing == "refused"
    assert honest.reputation == 1


def test_a_broken_sandbox_is_no_verdict_and_the_upload_is_replayed_later(engine, ada, bo):
    engine.add(toy("a"))
    engine.plugins.get("toy").broken = True
    lease = ada.lease("a")
    assert isinstance(ada.upload(lease), uploads.Stored) and bo.ask().busy
    for _ in range(2):
        engine.wait(5)
        engine.work()
    assert ada.send(lease).standing == "pending" and bo.offered() == ["a"]
    engine.plugins.get("toy").broken = False
    engine.wait(5)
    engine.work()
    assert ada.send(lease).standing == "accepted" and engine.credits() == {"ada": 1}


def test_a_result_that_needs_approval_waits_and_unblocks_nothing_until_then(engine, ada, bo):
    engine.add(toy("a"), toy("next", deps=["a"]))
    assert ada.solve("a", needs_approval=True).standing == "pending"
    engine.merge()
    assert engine.states() == {"a": "review", "next": "blocked"} and not bo.ask().busy
    assert not (engine.folder("a") / "result.json").exists()
    engine.write(operating.reject, "a", None, "it deletes the tests")
    lease = bo.lease("a")
    assert "it deletes the tests" in lease.lessons[0]
    bo.upload(lease, needs_approval=True)
    engine.write(operating.approve, "a")
    engine.work()
    assert engine.states() == {"a": "solved", "next": "open"} and engine.credits() == {"bo": 1}
    with pytest.raises(InputError, match="no such result"):
        engine.write(operating.approve, "a")


def test_only_a_strictly_better_score_supersedes(engine, ada, bo):
    engine.add(toy("s", tier="SCORED", difficulty=8))
    assert ada.solve("s", score=-1).standing == "accepted"
    assert ada.solve("s", score=2).standing == "accepted"
    assert ada.solve("s", score=2).standing == "superseded"
    assert ada.offered() == []
    lease = bo.lease("s")
    assert lease.best_score == 2 and '"score": 2' in lease.best.text
    bo.upload(lease, score=3)
    assert ada.offered() == ["s"]
    assert bo.solve("s").reason == "the plugin gave it no score"
    assert engine.credits() == {"ada": 4, "bo": 2}
    history = engine.read(reports.full_results, "s", "beaten", "standing")
    assert sorted(row.score for row in history) == [-1, 2, 3]


def test_a_quorum_closes_a_unit_and_answers_are_hidden_until_then(engine):
    engine.add(toy("c", tier="CONSENSUS", difficulty=6))
    one, two, liar, three = (engine.volunteer(name, trusted=True) for name in "wxyz")
    assert one.solve("c", key="right", reason="it says right").standing == "pending"
    assert one.offered(model="another") == []
    two.solve("c", key="right")
    liar.solve("c", key="wrong")
    engine.merge()
    assert not any(b"right" in file.read_bytes() for file in engine.folder("c").iterdir())
    lease = three.lease("c")
    assert "right" not in lease.model_dump_json()
    assert three.upload(lease, key="right").standing == "accepted"
    assert engine.credits() == {"w": 2, "x": 2, "z": 2} and liar.reputation < 1


def test_a_crowd_of_fresh_accounts_can_neither_close_a_unit_nor_bury_it(engine):
    engine.add(toy("c", tier="CONSENSUS"))
    for n in range(7):
        engine.volunteer(f"puppet{n}").solve("c", key="forged")
    assert engine.state("c") == "open" and engine.volunteer("one more").offered() == []
    for name in "xy":
        engine.volunteer(name, trusted=True).solve("c", key="right")
    assert engine.read(reports.entry, "c").result.verdict.key == "right"


def test_one_account_votes_once_however_many_leases_it_has_had(engine):
    engine.add(toy("c", tier="CONSENSUS"))
    keen = engine.volunteer("keen", trusted=True)
    old = []
    for _ in range(3):
        old.append(keen.lease("c"))
        engine.wait(121)
    standings = [keen.upload(lease, key="k").standing for lease in old]
    assert standings == ["pending", "superseded", "superseded"] and engine.state("c") == "open"


def test_endless_disagreement_is_put_to_the_operator(engine):
    engine.add(toy("c", tier="CONSENSUS"))
    for n in range(7):
        volunteer = engine.volunteer(f"v{n}", trusted=True)
        volunteer.upload(lease := volunteer.lease("c"), key=f"k{n}")
    assert engine.state("c") == "disputed"
    engine.write(operating.approve, "c", lease.id)
    assert engine.credits() == {"v6": 1}


def test_trusting_the_voters_completes_their_quorum(engine):
    engine.add(toy("c", tier="CONSENSUS"))
    for name in "xyz":
        engine.volunteer(name).solve("c", key="k")
    engine.write(operating.trust, "x", True)
    assert engine.state("c") == "open"
    engine.write(operating.trust, "y", True)
    assert engine.state("c") == "solved"


@given(st.integers(0, 30), st.floats(0, 1), st.lists(st.floats(0, 1), max_size=5))
def test_one_account_and_any_crowd_of_fresh_ones_never_win(crowd, weight, honest):
    votes = [Vote("forged", weight), *[Vote("forged", 0)] * crowd]
    decision = rules.tally([*votes, *(Vote("right", each) for each in honest)], 3, 1.5)
    assert decision == "right" or isinstance(decision, Undecided)


def test_a_results_new_units_are_admitted_like_an_operators(engine, ada):
    engine.add(toy("a"))
    good, bad = {"plugin": "toy", "id": "b", "spec": {"answer": 1}}, {"plugin": "toy", "id": "c"}
    ada.solve("a", units=[good, bad | {"spec": {}}])
    assert engine.states() == {"a": "solved", "b": "open"}

from concurrent.futures import ThreadPoolExecutor

from potluck.seam import Needs
from potluck.wire import Provenance
from potluck_server import accounts, intake, offers, operating, reports, uploads
from potluck_server.database import Database
from potluck_server.stored import UnitState
from support.engine import Volunteer
from support.toy_plugin import toy

OTHER_IMAGE = "sha256:" + "1" * 64


def test_intake_is_idempotent_and_names_each_unit_that_it_refuses(engine):
    engine.add(toy("old"), toy("best", tier="SCORED"))
    given = [
        toy("late", deps=["early"]),
        toy("early"),
        toy("old"),
        toy("best", tier="SCORED", difficulty=2),
        toy("hen", deps=["egg"]),
        toy("egg", deps=["hen"]),
        toy("orphan", deps=["nothing"]),
        toy("endless", deps=["best"]),
        toy("é" * 200),
    ]
    preview = engine.add(*given, dry_run=True)
    assert set(engine.states()) == {"old", "best"}
    done = engine.add(*given)
    assert done == preview
    assert (done.added, done.unchanged) == (["early", "late"], ["old"])
    reasons = {refusal.source: refusal.reason for refusal in done.refusals}
    assert set(reasons) == {"best", "hen", "egg", "orphan", "endless", "é" * 200}
    assert "cycle" in reasons["hen"] and "nothing" in reasons["orphan"]


def test_a_chain_of_any_length_is_put_in_order():
    chain = [toy(f"u{n}", deps=[f"u{n + 1}"]) for n in range(3000)] + [toy("u3000")]
    ordered, refusals = intake.in_order(chain)
    assert ordered == chain[::-1] and not refusals


def test_a_unit_waits_for_its_dependencies_and_then_carries_their_results(engine, ada):
    engine.add(toy("a"), toy("b"), toy("top", deps=["a", "b"]))
    ada.solve("a")
    assert engine.state("top") == "blocked"
    ada.solve("b")
    assert ada.lease("top").unit.spec["known"] == ["a", "b"]


def test_a_disproved_dependency_unblocks_nothing(engine, ada):
    engine.add(toy("a"), toy("top", deps=["a"]))
    ada.solve("a", outcome="disproved")
    assert engine.states() == {"a": "disproved", "top": "blocked"}
    assert not ada.ask().busy


def test_a_unit_that_cannot_be_unblocked_is_parked_with_the_reason(engine, ada):
    engine.add(toy("a"), toy("top", deps=["a"], spec={"answer": 1, "conflict": True}))
    ada.solve("a")
    (row,) = engine.read(reports.find_units, state="parked")
    assert (row.id, row.reason) == ("top", "its dependencies conflict")


def test_units_rank_by_priority_then_by_what_they_unblock_then_by_failures(engine, ada, bo):
    engine.add(toy("failed"), toy("plain"), toy("key"), toy("urgent"), toy("top", deps=["key"]))
    engine.write(operating.prioritise, ["urgent"], 1)
    bo.release(bo.lease("failed"))
    assert ada.offered() == ["urgent", "key", "plain", "failed"]


def test_a_model_is_not_handed_what_it_exhausted_while_other_work_waits(engine, ada, bo):
    engine.add(toy("hard"), placement=intake.Placement(priority=5))
    engine.add(toy("easy"))
    ada.release(ada.lease("hard"))
    twin = engine.volunteer("twin", ada.model)
    assert twin.offered() == ada.offered() == ["easy"]
    assert bo.offered() == ["hard", "easy"]
    ada.solve("easy")
    assert twin.offered() == ["hard"]
    idle = ada.ask()
    assert not idle.leases and not idle.busy and "tried every" in idle.idle_reason


def test_an_idle_volunteer_is_told_what_it_lacks(engine, ada):
    engine.add(toy("big", needs=Needs(memory_mb=4000)), toy("own", image=OTHER_IMAGE))
    assert "4000 MB" in ada.ask(memory_mb=1000).idle_reason
    assert OTHER_IMAGE in ada.ask(memory_mb=1000).idle_reason
    assert engine.digest in ada.ask(images={"toy": "sha256:old"}).idle_reason
    assert "plugin toy" in ada.ask(images={}).idle_reason
    assert ada.offered(project_images=[OTHER_IMAGE]) == ["big", "own"]
    engine.write(intake.pin, "toy", "sha256:old")
    assert ada.offered(images={"toy": "sha256:old"}) == ["big"]


def test_a_unit_can_ask_for_invited_or_trusted_volunteers(engine, ada):
    engine.add(*(toy(word, needs=Needs(trust=word)) for word in ("anyone", "invited", "trusted")))
    stranger = Volunteer(engine, engine.write(accounts.sign_up, "who", "t" * 40), "", None)
    assert stranger.offered() == ["anyone"]
    assert ada.offered() == ["anyone", "invited"]
    assert len(engine.volunteer("friend", trusted=True).offered()) == 3


def test_two_coordinators_on_one_database_never_lease_a_unit_twice(engine, address, ada, bo):
    engine.add(*(toy(f"u{n}") for n in range(60)))
    with Database(address, clock=engine.database.clock) as second, ThreadPoolExecutor(8) as pool:
        asks = [(engine.database, ada), (second, bo)] * 40
        answers = pool.map(lambda x: x[0].write(offers.lease, x[1].id, x[1].request()), asks)
        ids = [lease.unit.id for answer in answers for lease in answer.leases]
    assert len(ids) == len(set(ids)) == 60


def test_a_retried_lease_request_returns_the_same_leases(engine, ada):
    engine.add(toy("a"), toy("b"))
    first, again = (ada.ask(key="k").leases for _ in range(2))
    assert [lease.id for lease in first] == [lease.id for lease in again]
    assert engine.states() == {"a": "claimed", "b": "open"}


def test_renewals_keep_a_lease_only_until_its_deadline(engine, ada, bo):
    engine.configure(lease_seconds=100, lease_deadline_seconds=250)
    engine.add(toy("a"))
    lease = ada.lease("a")
    assert not bo.renew(lease)
    for _ in range(3):
        engine.wait(80)
        assert ada.renew(lease) and bo.ask().busy
    engine.wait(20)
    assert not ada.renew(lease)
    assert (ada.offered(), bo.offered()) == ([], ["a"])


def test_an_expired_lease_costs_nothing_and_its_late_result_is_taken(engine, ada, bo):
    engine.add(toy("a"))
    late = ada.lease("a")
    engine.wait(121)
    assert ada.offered() == ["a"]
    rival = bo.lease("a")
    assert ada.upload(late).standing == "accepted"
    assert not bo.renew(rival)
    assert bo.upload(rival).standing == "superseded"
    assert engine.credits() == {"ada": 1}


def test_repeating_a_write_changes_nothing(engine, ada, bo):
    engine.add(toy("a", difficulty=3), toy("b"))
    lease, failed = ada.lease("a"), ada.lease("b")
    assert ada.upload(lease) == ada.upload(lease)
    assert ada.upload(lease, reason="another").standing == "refused"
    assert bo.upload(failed).reason == "that unit was never leased to you"
    for _ in range(2):
        ada.release(failed)
        ada.release(lease)
    assert engine.credits() == {"ada": 3}
    assert [row.tries for row in engine.read(reports.find_units)] == [0, 1]
    assert bo.offered() == ["b"]


def test_lessons_are_bounded_distinct_and_inert(engine, ada, bo):
    engine.add(toy("a"))
    for n in range(4):
        ada.model = f"m{n}"
        lessons = [f"old {n}", "same  \n mistake", f"\x1b[2Jnew {n}\0"]
        ada.release(ada.lease("a"), lessons=lessons, exhausted=[f"search-{n % 2}"])
    lease = bo.lease("a")
    assert lease.lessons == ("old 2", "�[2Jnew 2�", "old 3", "same  \n mistake", "�[2Jnew 3�")
    assert sorted(lease.exhausted) == ["search-0", "search-1"]


def test_no_one_volunteer_can_park_a_unit_but_the_fleet_can(engine, ada, bo):
    engine.add(toy("a", needs=Needs(max_usd=2)))
    ada.release(ada.lease("a"), provenance=Provenance(usd=10**6))
    assert engine.state("a") == "open" and ada.offered(model="a new one") == []
    bo.release(bo.lease("a"), provenance=Provenance(usd=0.5))
    assert engine.state("a") == "open"
    bo.model = "stronger"
    bo.release(bo.lease("a"), provenance=Provenance(usd=0.5))
    assert engine.state("a") == "parked"
    engine.write(operating.resume, ["a"])
    assert ada.offered() == ["a"]


def test_free_search_never_parks_a_unit(engine):
    engine.add(toy("a", needs=Needs(max_attempts=1)))
    for name in "xyz":
        volunteer = engine.volunteer(name, None)
        volunteer.release(volunteer.lease("a"))
    assert engine.state("a") == "open"


def test_a_volunteer_holds_a_limited_number_of_leases(engine, ada, bo):
    engine.configure(max_leases=2)
    engine.add(*map(toy, "abc"))
    assert len(ada.ask(count=3).leases) == 2
    assert "limit" in ada.ask().idle_reason and bo.offered() == ["c"]


def test_refused_uploads_use_up_their_senders_replay_time_only(engine, ada, bo):
    engine.configure(wasted_replay_seconds=1e-7)
    engine.add(*map(toy, "abc"))
    assert ada.solve("a", answer="wrong").standing == "refused"
    assert isinstance(ada.solve("b"), uploads.SlowDown)
    assert bo.solve("a").standing == bo.solve("c").standing == "accepted"


def test_a_withdrawn_unit_takes_no_result(engine, ada):
    engine.add(toy("a"))
    lease = ada.lease("a")
    engine.write(operating.retire, ["a"], UnitState.WITHDRAWN)
    assert not ada.renew(lease) and ada.upload(lease).standing == "superseded"


def test_revoking_a_volunteer_frees_their_leases_and_forgets_their_notes(engine, ada, bo):
    engine.add(toy("a"), toy("b"))
    ada.release(ada.lease("a"), lessons=["nonsense"], exhausted=["every search"])
    ada.lease("b")
    engine.write(operating.revoke, "ADA")
    assert "revoked" in ada.ask().idle_reason
    assert [(x.lessons, x.exhausted) for x in bo.ask(count=2).leases] == [((), ())] * 2

import sqlite3
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from potluck.errors import InfrastructureError, InputError, ProviderError
from potluck_client import budget
from potluck_client.budget import Caps, Spent
from potluck_client.ledger import Ledger, ledger_file
from support.hosted_model import Answer, Say
from support.paying import lease

DEAR = Say(input=100, output=9980)
"""Ten cents, where the worst case is a little over sixteen."""


def spend_all(paying, prefix="u"):
    calls = 0
    while paying.affordable_units():
        paying.for_lease(lease(f"{prefix}{calls}"))("s", "p")
        calls += 1
    return calls


def test_the_worst_case_is_on_disk_before_the_request_and_the_cost_after(models, hosted, clock):
    during = []
    hosted.behave = lambda request: during.append(Ledger(ledger_file()).spent(clock())) or DEAR
    (paying := models()).for_lease(lease())("s", "p")
    assert during[0].today == 16_000 * 10 + (2 + 256) * 2.5
    assert paying.spending().today_usd == 0.1


def test_the_daily_cap_stops_work_until_tomorrow_and_across_restarts(models, hosted, clock):
    hosted.behave = lambda request: DEAR
    assert spend_all(models(daily_usd=0.5)) == 4
    restarted = models(daily_usd=0.5)
    assert "daily cap is reached: $0.40 of $0.50" in restarted.blocked_reason()
    assert "resumes on 2027-02-01" in restarted.blocked_reason()
    clock.advance(hours=-13)
    assert restarted.blocked_reason(), "a clock that is set back frees nothing"
    clock.advance(hours=25)
    assert restarted.affordable_units() == 2


def test_ten_dollars_buy_whole_attempts_all_through_the_month(models, hosted, clock):
    hosted.behave = lambda request: Say(output=12_000)
    clock.now = datetime(2027, 3, 1, 9, tzinfo=UTC)
    paying, by_day = models(model="claude-fable-5-2", monthly_usd=10), []
    while clock.now.month == 3:
        by_day.append(spend_all(paying, f"day{clock.now.day}-"))
        assert paying.spending().month_usd <= 10
        clock.advance(days=1)
    assert by_day[0] == max(by_day) == 1 and sum(by_day) == 20 and sum(by_day[-7:]) >= 4
    assert {call.output_limit for call in hosted.calls} == {16_000}


@pytest.mark.parametrize("cap", ["daily_usd", "monthly_usd", "unit_usd"])
def test_it_says_so_when_one_attempt_cannot_fit(models, cap):
    reason = models(**{cap: 0.05}).blocked_reason()
    assert f"can cost $0.18, which cannot fit the cap {cap} of $0.05" in reason


def test_a_cap_of_zero_allows_a_free_model_and_no_other(models):
    assert models(daily_usd=0).affordable_units() == 0
    assert models("compatible", daily_usd=0, unit_usd=0).for_lease(lease())("s", "p") == "a proof"


def test_a_units_cap_counts_every_lease_of_it(models, hosted):
    hosted.behave = lambda request: DEAR
    paying = models(unit_usd=0.5)
    for _ in range(4):
        model = paying.for_lease(lease())
        while model.can_ask():
            model("s", "p")
        model.finish()
    assert len(hosted.calls) == 4 and paying.for_lease(lease("another")).can_ask()


def test_a_huge_prompt_is_cut_to_what_the_unit_may_cost(models, hosted):
    hosted.will(Say(breaks="cut"))
    paying = models(unit_usd=0.3)
    with pytest.raises(ProviderError):
        paying.for_lease(lease())("s", "x" * 10**7)
    assert 0.28 < paying.spending().today_usd <= 0.3


def test_leasing_waits_for_a_large_call_that_did_not_fit_today(models, hosted, clock):
    hosted.will(DEAR)
    paying = models(daily_usd=0.4)
    paying.for_lease(lease("small"))("s", "p")
    with pytest.raises(ProviderError, match="daily cap"):
        paying.for_lease(lease("large"))("s", "x" * 90_000)
    assert paying.affordable_units() == 0
    clock.advance(days=1)
    assert paying.for_lease(lease("large"))("s", "x" * 90_000)


@pytest.mark.parametrize(
    ("needs", "calls"),
    [
        ({"max_attempts": 2}, 2),
        ({"max_usd": 0.03}, 1),
        ({"max_tokens": 3000}, 1),
        ({"max_usd": 0}, 0),
    ],
)
def test_the_operators_limits_on_a_unit_hold_at_the_worst(models, hosted, needs, calls):
    hosted.behave = lambda request: Say(input=250, output=request.output_limit)
    model = models().for_lease(lease(**needs))
    while model.can_ask():
        model("s", "p")
    used = model.provenance()
    assert used.attempts == calls
    assert used.usd <= needs.get("max_usd", 1) and used.tokens <= needs.get("max_tokens", 10**6)


@pytest.mark.parametrize("fault", [Say(breaks="cut"), Say(breaks="error"), Answer(504)])
def test_a_call_with_no_usage_keeps_its_reservation_and_its_retry_makes_another(
    models, hosted, fault
):
    hosted.will(fault, DEAR)
    model = (paying := models()).for_lease(lease())
    model("s", "p")
    assert paying.spending().today_usd == model.provenance().usd == 0.260645


def test_failures_that_are_billed_are_not_retried_for_long(models, hosted):
    hosted.behave = lambda request: Say(breaks="cut")
    with pytest.raises(ProviderError):
        models().for_lease(lease())("s", "p")
    assert len(hosted.calls) == 2


def test_slots_wait_for_each_others_reservations_rather_than_give_up(models, hosted):
    hosted.behave = lambda request: Say(seconds=0.03)
    paying = models(daily_usd=0.4)
    slots = [paying.for_lease(lease(f"u{n}")) for n in range(8)]
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(lambda model: model("s", "p"), slots)) == ["a proof"] * 8


def test_a_provider_that_bills_past_the_limit_is_not_called_again(models, hosted):
    hosted.will(Say(output=50_000))
    paying = models()
    assert paying.for_lease(lease())("s", "p") == "a proof"
    assert "no cap can hold" in paying.blocked_reason() and paying.spending().today_usd > 0.5


def test_stored_replies_come_back_first_and_free_even_at_the_cap(models, hosted):
    hosted.will(Say("first"), Say("second"))
    before = models().for_lease(lease())
    before("s", "p"), before("s", "p")
    after = models(daily_usd=0).for_lease(lease(), still_held=lambda: False)
    assert after.can_ask()
    assert [after("s", "other"), after("s", "other")] == ["first", "second"]
    assert not after.can_ask() and after.provenance() == before.provenance()
    after.finish()
    assert not models(daily_usd=0).for_lease(lease()).can_ask() and len(hosted.calls) == 2


def test_a_stored_reply_outlives_a_lease_that_never_saw_it_and_suits_no_other_problem(models):
    models().for_lease(lease())("s", "p")
    broke = models(daily_usd=0)
    broke.for_lease(lease()).finish()
    assert broke.for_lease(lease()).can_ask()
    namesake = lease().unit.model_copy(update={"spec": {"another": "project"}})
    assert not broke.for_lease(lease().model_copy(update={"unit": namesake})).can_ask()


def test_a_daemon_that_never_restarts_still_forgets_old_replies_and_calls(models, clock):
    paying, ledger = models(), Ledger(ledger_file())
    paying.for_lease(lease())("s", "p")
    for days, kept in (29, [("a proof",)]), (2, [(None,)]), (370, []):
        clock.advance(days=days)
        paying.for_lease(lease("another"))
        assert ledger.rows("SELECT reply FROM calls") == kept


def test_a_reply_is_still_used_when_the_ledger_cannot_take_it(models):
    paying = models()
    Ledger(ledger_file()).rows(
        "CREATE TRIGGER full BEFORE UPDATE ON calls BEGIN SELECT raise(ABORT, 'disk full'); END"
    )
    assert paying.for_lease(lease())("s", "p") == "a proof"
    assert paying.spending().today_usd > 0.16


def test_a_newer_or_damaged_ledger_is_refused_and_left_alone(models):
    with sqlite3.connect(ledger_file()) as db:
        db.execute("PRAGMA user_version = 99")
    with pytest.raises(InputError, match="newer Potluck"):
        models()
    ledger_file().write_text("not a database" * 100)
    with pytest.raises(InfrastructureError, match="nothing is spent without the ledger"):
        models()
    assert ledger_file().read_text() == "not a database" * 100


amounts = st.integers(0, 10**7)


@given(amounts, amounts, amounts, amounts, amounts, st.dates(max_value=date(2100, 1, 1)))
def test_what_fits_never_passes_a_cap(daily, monthly, today, earlier, need, day):
    caps, spent = Caps(daily, monthly, need), Spent(today, today + earlier)
    if need and budget.fits(caps, spent, day, need):
        assert spent.today + need <= daily and spent.month + need <= monthly
        assert spent.month == 0 or spent.month + need <= budget.released(caps, day)
    elif need and not budget.too_small(caps, need):
        later = budget.next_chance(caps, spent, day, need)
        assert budget.fits(caps, Spent(0, spent.month * (later.month == day.month)), later, need)

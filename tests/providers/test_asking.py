"""Retries, pauses, the ladder and the window, as a plugin meets them."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from potluck.errors import ProviderError
from potluck_client import fitting
from potluck_client.models import Models
from potluck_client.settings import load_settings
from support.hosted_model import MODELS, Answer, Say, hosted_model
from support.paying import lease


def test_rate_limits_and_overload_are_retried_and_cost_nothing(models, hosted):
    hosted.will(Answer(429), Answer(529), Answer(503))
    model = (paying := models()).for_lease(lease())
    assert model("s", "p") == "a proof"
    assert model.provenance().attempts == 1
    assert paying.spending().today_usd == pytest.approx((100 * 2 + 20 * 10) / 1e6)


def test_a_retry_waits_as_long_as_the_provider_asks(models, hosted):
    hosted.will(Answer(429, headers={"retry-after-ms": 300}))
    models().for_lease(lease())("s", "p")
    assert hosted.calls[1].at - hosted.calls[0].at >= 0.3


@pytest.mark.parametrize(
    ("answer", "reason"),
    [
        (Answer(429, {"error": {"type": "insufficient_quota"}}), "no credit left"),
        (Answer(401), "refused the key from POTLUCK_API_KEY"),
    ],
)
def test_a_bad_key_or_no_credit_takes_one_call_and_pauses(models, hosted, clock, answer, reason):
    hosted.will(answer)
    paying = models()
    for model in [paying.for_lease(lease(unit)) for unit in "ab"]:
        assert model.can_ask()  # so that it raises, and the unit goes back untried
        with pytest.raises(ProviderError, match=reason):
            model("s", "p")
    clock.advance(days=9)
    assert reason in paying.blocked_reason() and paying.affordable_units() == 0
    assert not paying.for_lease(lease()).can_ask() and len(hosted.calls) == 1
    assert models().blocked_reason() is None


def test_a_long_outage_pauses_for_longer_each_time_and_then_mends(models, hosted, clock):
    hosted.behave = lambda request: Answer(503)
    paying = models()
    for seconds in (30, 60, 120):
        with pytest.raises(ProviderError, match="overload"):
            paying.for_lease(lease())("s", "p")
        clock.advance(seconds=seconds - 1)
        assert "next try at" in paying.blocked_reason()
        clock.advance(seconds=1)
    hosted.will(Say())
    assert paying.for_lease(lease())("s", "p") == "a proof"


def test_a_long_delay_is_sat_out_without_the_lease(models, hosted, clock):
    hosted.will(Answer(429, headers={"retry-after": 1800}))
    with pytest.raises(ProviderError):
        (paying := models()).for_lease(lease())("s", "p")
    clock.advance(seconds=1799)
    assert paying.blocked_reason() and len(hosted.calls) == 1


def test_nothing_is_asked_once_the_lease_is_lost_even_between_retries(models, hosted):
    hosted.will(Answer(429))
    model = models().for_lease(lease(), still_held=lambda: not hosted.calls)
    with pytest.raises(ProviderError, match="no longer held"):
        model("s", "p")
    assert len(hosted.calls) == 1 and not model.can_ask()


def test_truncated_refused_and_empty_replies_are_attempts(models, hosted):
    refused = Answer(400, {"error": {"code": "invalid_prompt"}})
    hosted.will(Say("half", "truncated"), Say("", "refused"), refused, Say(""))
    model = (paying := models(attempts=4)).for_lease(lease())
    assert [model("s", "p") for _ in range(4)] == ["half", "", "", ""]
    assert not model.can_ask() and model.provenance().tokens == 360
    assert model("s", "p") == "" and len(hosted.calls) == 4 and not paying.blocked_reason()


def test_half_a_character_from_either_side_breaks_nothing(models, hosted):
    hosted.will(Say("a\ud800b"))
    assert models().for_lease(lease())("s", "p\udfff") == "a?b"


def test_later_attempts_climb_the_ladder_with_each_endpoints_own_key(models, hosted, tmp_path):
    (tmp_path / "key").write_text("the-other-providers-key\n")
    with hosted_model(key="the-other-providers-key") as other:
        top = other.settings("openai") | {"api_key_file": tmp_path / "key", "effort": "high"}
        ladder = ["claude-sonnet-5-6", top]
        model = models(model="claude-haiku-5-5", ladder=ladder, attempts=4).for_lease(lease())
        while model.can_ask():
            model("s", "p")
    asked = [call.body["model"] for call in hosted.calls + other.calls]
    assert asked == ["claude-haiku-5-5", "claude-sonnet-5-6", "gpt-6.2-sol", "gpt-6.2-sol"]
    assert {request.key for request in other.requests} == {"the-other-providers-key"}
    assert (model.provenance().model, model.provenance().effort) == ("gpt-6.2-sol", "high")


def test_a_prompt_fits_ollamas_window_even_at_a_token_a_byte(models, hosted):
    hosted.pages = {"/api/ps": {"models": []}}
    models("compatible", context_tokens=99_999).for_lease(lease())("s", f"START{'∀' * 9000}END")
    (call,) = hosted.calls
    assert call.prompt.startswith("START∀") and call.prompt.endswith("∀END")
    assert 3000 < len(call.prompt.encode()) < 4096 and call.output_limit == 2048


def test_a_prompt_that_the_provider_finds_too_long_is_cut_further(models, hosted):
    too_long = Answer(400, {"error": {"code": "context_length_exceeded"}})
    hosted.behave = lambda request: too_long if len(request.prompt) > 20_000 else Say()
    model = models("openai").for_lease(lease())
    assert model("s", "x" * 90_000) == "a proof"
    tries = len(hosted.calls)
    model("s", "x" * 90_000)
    assert len(hosted.calls) == tries + 1


def test_the_output_limit_is_lowered_to_what_the_model_takes(models, hosted):
    hosted.listed[MODELS["anthropic"]] = 200_000, 8192
    hosted.will(Answer(400, {"error": {"message": "max_tokens is too large"}}))
    models().for_lease(lease())("s", "p")
    assert [call.output_limit for call in hosted.calls] == [8192, 4096]


def test_with_no_model_nothing_is_blocked_and_nothing_can_be_asked(home):
    idle = Models(load_settings())
    assert (idle.label, idle.blocked_reason(), idle.is_paid()) == (None, None, False)
    assert idle.affordable_units() > 1000 and not idle.for_lease(lease()).can_ask()


@given(st.text(max_size=300), st.text(max_size=300), st.integers(0, 600))
def test_fitting_never_passes_its_limit_and_changes_nothing_that_fits(system, prompt, limit):
    fitted = fitting.fit(system, prompt, limit)
    assert fitting.size("".join(fitted)) <= limit
    assert fitted == (system, prompt) or fitting.size(system + prompt) > limit

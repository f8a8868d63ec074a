from datetime import UTC, datetime

import pytest
lazy from genai_prices import Usage as TheirUsage
lazy from genai_prices.data import providers

from potluck_client.model_settings import Rung
from potluck_client.price_table import look_up
from potluck_client.prices import Price, prices_of
from potluck_client.providers.base import Usage
from support.hosted_model import Say
from support.paying import lease


def price(provider, model, has_key=True, **more):
    return prices_of([Rung(provider=provider, model=model, **more)], has_key)[0]


def test_every_cost_agrees_with_genai_prices_and_is_within_its_worst_case():
    compared = 0
    for table in providers:
        if table.id not in ("anthropic", "openai", "google", "deepseek"):
            continue
        for model in table.models:
            if not (found := look_up(table.id, "", model.id)):
                continue
            ours = Price.model_validate(found)
            for hour, tokens in [(2, 3000), (18, 3000), (18, 900_000)]:
                moment = datetime(2027, 1, 4, hour, tzinfo=UTC)
                usage = Usage(tokens, 500, cache_read=1000, cache_write=700)
                theirs = TheirUsage(
                    input_tokens=tokens,
                    output_tokens=500,
                    cache_read_tokens=1000,
                    cache_write_tokens=700,
                )
                bill = model.calc_price(theirs, table, genai_request_timestamp=moment).total_price
                cost = ours.cost(usage, moment, moment)
                assert 0 <= cost - bill * 10**6 < 1, model.id
                assert cost <= ours.worst_case(moment.replace(hour=0), tokens, 500)
                compared += 1
    assert compared > 300


@pytest.mark.parametrize(
    ("table", "model", "is_known"),
    [
        ("anthropic", "claude-sonnet-5-6", True),
        ("anthropic", "claude-sonnet-4-5-20250929", True),
        ("anthropic", "claude-3-7-sonnet-20250219", True),
        ("openai", "gpt-4o-2024-08-06", True),
        ("google", "gemini-3.8-flash-ultra", False),
        ("deepseek", "deepseek-v4-pro-max", False),
        ("openrouter", "openrouter/auto", False),
        ("openai", "whisper-1", False),
        ("openai", "gpt-99", False),
    ],
)
def test_only_an_exact_match_with_token_prices_counts(table, model, is_known):
    assert bool(look_up(table, "", model)) is is_known


def test_an_unknown_price_stops_and_asks_until_one_is_given(models, hosted):
    unpriced = models(model="claude-next")
    assert "POTLUCK_PRICE_INPUT" in unpriced.blocked_reason()
    assert not unpriced.for_lease(lease()).can_ask() and not hosted.requests
    priced = models(model="claude-next", price_input="$3", price_output="15,00")
    priced.for_lease(lease())("s", "p")
    assert priced.spending().today_usd == 0.0006


def test_a_local_model_is_free_unless_it_is_priced_or_plainly_a_hosted_one():
    local = {"provider": "compatible", "base_url": "http://192.168.1.9:8000"}
    assert price(model="qwen3", **local).is_free and price(model="gpt-oss-20b", **local).is_free
    assert not price(model="qwen3", price_input=1, price_output=1, **local).is_free
    assert not price(model="claude-sonnet-5-6", **local).is_free


def test_a_compatible_server_on_the_internet_is_priced_by_its_address_alone():
    assert price("compatible", "deepseek-v4-pro", base_url="https://api.deepseek.com")
    assert price("compatible", "deepseek-v4-pro", base_url="https://reseller.example") is None


def test_openrouter_is_held_to_the_reserved_rates_and_its_own_bill_is_recorded(models, hosted):
    hosted.will(Say(usd=0.00031))
    (paying := models("openrouter")).for_lease(lease())("s", "p")
    assert hosted.calls[0].body["provider"]["max_price"] == {"prompt": 2.5, "completion": 10}
    assert paying.spending().today_usd == 0.00031

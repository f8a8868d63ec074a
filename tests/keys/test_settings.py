from decimal import Decimal

import pytest

from potluck.errors import InputError
from potluck_client.budget import Caps
from potluck_client.endpoints import api_url, is_local
from potluck_client.money import parse_dollars
from potluck_client.settings import load_settings, settings_file
from support.hosted_model import KEY

MODEL = 'provider = "anthropic"\nmodel = "claude-haiku-5-5"\n'


@pytest.fixture
def load(home, monkeypatch):
    def with_file(text="", **variables):
        settings_file().write_bytes(text.encode())
        for name, value in variables.items():
            monkeypatch.setenv(f"POTLUCK_{name.upper()}", value)
        return load_settings()

    return with_file


def test_options_overrule_variables_which_overrule_the_file(load):
    assert load("daily_usd = 1\nunit_usd = 2", daily_usd="3", unit_usd=" ").caps.daily == 3 * 10**6
    assert (load_settings(daily_usd=4).daily_usd, load_settings(daily_usd=None).unit_usd) == (4, 2)


def test_a_file_saved_on_windows_and_typed_loosely_reads_like_a_clean_one(load):
    loose = (
        '\ufeff# mine\r\nprovider = " Anthropic"\r\nmodel="claude-haiku-5-5 "\r\nbase_url = ""\r\n'
    )
    assert load(loose + 'version = "1"\ndaily_usd = "$5,00"') == load(MODEL + "daily_usd = 5")


@pytest.mark.parametrize("text", ["5", "$5", "5$", "5,00", " 5.0 ", "US$ 5", "5 usd", "5.", 5, 5.0])
def test_five_dollars_may_be_written_in_many_ways(text):
    assert parse_dollars(text) == 5


def test_commas_are_read_only_where_they_are_unambiguous():
    assert (parse_dollars("0,125"), parse_dollars("1,000.50")) == (Decimal("0.125"), 1000.5)
    with pytest.raises(ValueError, match=r"write 1000 or 1\.000"):
        parse_dollars("1,000")


@pytest.mark.parametrize("text", ["-1", "€5", "five", "nan", float("inf"), True, "1e9", "5 0", [5]])
def test_anything_else_is_no_amount(text):
    with pytest.raises(ValueError, match="write an amount"):
        parse_dollars(text)


@pytest.mark.parametrize(
    ("text", "caps"),
    [
        ("", (2, 10)),
        ("daily_usd = 5", (5, 155)),
        ("monthly_usd = 90", (90, 90)),
        ("daily_usd = 0", (0, 0)),
    ],
)
def test_there_is_always_a_cap(load, text, caps):
    assert load(text).caps == Caps(caps[0] * 10**6, caps[1] * 10**6, 10**6)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("daily_usd = $5", "line 1: daily_usd: write a plain number"),
        ("\ndaily_usd = 5,00\n", "line 2: daily_usd: write a plain number"),
        ("provider = anthropic", 'line 1: provider: write provider = "text"'),
        ("model = “gpt”", "line 1: model: .* straight quotes"),
        ("slots = 1\nslots = 2\n", "line 2: slots: set twice"),
        ("slots\xa0= 1", "line 1: slots: the line holds a no-break space"),
        ("dialy_usd = 5", "dialy_usd: no such setting; did you mean daily_usd"),
        ("POTLUCK_DAILY_USD = 5", "did you mean daily_usd"),
        ("daily_usd = -1", "daily_usd: write an amount"),
        ("slots = 0", "slots: should be greater than or equal to 1"),
        ('provider = "ollama"', "provider: use anthropic, .*`compatible`"),
        ('provider = "openai"', "POTLUCK_MODEL: name one"),
        ('model = "gpt-6-luna"', "POTLUCK_PROVIDER: a model needs one"),
        (MODEL + "price_input = 1", "POTLUCK_PRICE_OUTPUT: give both"),
        (MODEL + 'effort = "hard"', "effort: should be 'none', 'minimal'"),
        (MODEL + '[[ladder]]\nmodel = "m"\ndaily_usd = 1', "ladder.1.daily_usd: .* move it above"),
        (MODEL + '[[ladder]]\neffort = "high"', "ladder.1.model: name one"),
        (MODEL + '[ladder]\nmodel = "m"', r"ladder: .* \[\[ladder\]\]"),
        ("version = 2", "upgrade Potluck"),
        (f'api_key = "{KEY}"', "api_key: secrets are not kept in this file"),
        (f"api_key = {KEY}", "line 1: api_key"),
        (KEY, "line 1: write name = value"),
        (f'base_url = "https://example.org/?key={KEY}"', "base_url: leave passwords, keys"),
    ],
)
def test_a_mistake_names_the_file_the_setting_and_the_fix(load, text, message):
    with pytest.raises(InputError, match=message) as caught:
        load(text)
    assert str(settings_file()) in str(caught.value) and KEY not in str(caught.value)


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"daily_usd": "lots"}, "^POTLUCK_DAILY_USD: write an amount"),
        ({"monthy_usd": "1"}, "did you mean POTLUCK_MONTHLY_USD"),
    ],
)
def test_a_mistake_in_a_variable_names_the_variable(load, variables, message):
    with pytest.raises(InputError, match=message):
        load(**variables)


def test_a_price_or_a_key_file_does_not_pass_to_another_model_or_address(load):
    text = MODEL + 'price_input = 1\nprice_output = 1\napi_key_file = "key"'
    assert load(text, model="claude-haiku-5-5").price_input == 1
    assert load(text, model="claude-opus-5-6").price_input is None
    assert load(text, base_url="https://other.example").api_key_file is None


def test_a_paid_gateway_nearby_does_not_become_free_with_another_model(load):
    text = 'provider = "compatible"\nbase_url = "gateway:4000"\nmodel = "a"\n'
    text += "price_input = 1\nprice_output = 1\n"
    assert load(text, model="b").price_input == 1
    with pytest.raises(InputError, match="price this model too"):
        load(text, ladder="c")


def test_a_ladder_in_a_variable_may_cross_providers(load):
    rungs = load(MODEL, ladder="claude-opus-5-6, openai:gpt-6.2-sol").rungs
    assert [(it.provider, it.model) for it in rungs[1:]] == [
        ("anthropic", "claude-opus-5-6"),
        ("openai", "gpt-6.2-sol"),
    ]


@pytest.mark.parametrize(
    "text",
    ["box:8000", "http://BOX:8000/", "http://box:8000/v1/", "http://box:8000/v1/chat/completions"],
)
def test_an_address_has_one_spelling(text):
    assert api_url("compatible", text) == "http://box:8000/v1"


def test_local_means_this_machine_or_its_private_network():
    local = "localhost 127.0.0.1 [::1] 10.1.2.3 192.168.0.9 ollama box.local host.docker.internal"
    public = (
        "example.org 8.8.8.8 134744072 0x08080808 [::ffff:8.8.8.8] localhost.example.org a。org"
    )
    assert [
        it for it in (local + " " + public).split() if is_local(f"http://{it}")
    ] == local.split()

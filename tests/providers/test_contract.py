"""What every adapter must do alike."""

import json
import ssl
from dataclasses import replace

import pytest

from potluck_client.providers.base import Ending, Offer, Question, Usage
from potluck_client.providers.connection import Connection, adapter_for
from potluck_client.providers.failures import Failure, Fault
from support.hosted_model import KEY, MODELS, Answer, Say, hosted_model
from support.programs import free_port
from support.tls import certificate_for, tunnel_to


@pytest.fixture(params=MODELS)
def provider(request):
    return request.param


@pytest.fixture
def ask(provider, hosted):
    def call(*replies, key=KEY, seconds=30, **changes):
        hosted.will(*replies)
        question = replace(Question(MODELS[provider], "Be exact.", "Prove ∀ n.", 500), **changes)
        return Connection(provider, hosted.url, key).ask(question, seconds)

    return call


def failure_of(call, *arguments, **options):
    with pytest.raises(Failure) as caught:
        call(*arguments, **options)
    return caught.value


def test_the_text_arrives_whole_and_without_the_reasoning(ask):
    text = "theorem t : ∀ 𝔽,\n\n  x\u2028y \x85 := by\r\n  simp"
    reply = ask(Say(text))
    assert (reply.text, reply.ending) == (text, Ending.COMPLETE)


def test_the_request_carries_the_prompts_the_limit_and_the_key_in_a_header(ask, hosted):
    ask()
    (request,) = hosted.calls
    assert (request.prompt, request.output_limit, request.key) == ("Prove ∀ n.", 500, KEY)
    assert "Be exact." in json.dumps(request.body)
    assert KEY not in request.path + json.dumps(request.body)


def test_usage_counts_cached_and_reasoning_tokens_once(ask, provider):
    written = 0 if provider == "gemini" else 200
    said = Say(input=1000, cache_read=700, cache_write=written, output=90, reasoning=60)
    assert ask(said).usage == Usage(1000, 90, 700, written, 60)


def test_effort_is_sent_in_the_providers_own_words(ask, provider, hosted):
    ask(effort="high")
    ask()
    wanted = {
        "anthropic": '"output_config": {"effort": "high"}',
        "openai": '"reasoning": {"effort": "high"}',
        "openrouter": '"reasoning": {"effort": "high"}',
        "gemini": '"thinkingConfig": {"thinkingLevel": "HIGH"}',
    }.get(provider, '"reasoning_effort": "high"')
    with_effort, without = (json.dumps(call.body) for call in hosted.calls)
    assert wanted in with_effort and wanted.split('"')[1] not in without


@pytest.mark.parametrize(
    ("text", "ending"),
    [("half a", "truncated"), ("", "truncated"), ("", "refused"), ("", "complete")],
)
def test_a_reply_that_is_short_of_an_answer_still_has_its_usage(ask, text, ending):
    reply = ask(Say(text, ending))
    assert (reply.text, reply.ending, reply.usage) == (text, ending, Usage(100, 20))


@pytest.mark.parametrize("breaks", ["cut", "early", "error"])
def test_a_stream_that_breaks_is_a_failure_that_may_have_been_billed(ask, breaks):
    failure = failure_of(ask, Say(breaks=breaks))
    assert failure.is_transient and failure.maybe_billed and failure.usage is None


def test_an_unknown_stop_reason_is_a_failure_with_a_known_cost(ask):
    failure = failure_of(ask, Say(ending="insufficient_system_resource"))
    assert failure.is_transient and failure.usage == Usage(100, 20)


def test_an_error_as_the_whole_body_of_a_200_is_classified(ask):
    error = Answer(200, {"error": {"code": 402, "message": "Add funds"}})
    assert failure_of(ask, error).fault is Fault.NO_CREDIT


@pytest.mark.parametrize("body", ["<html>Sign in to the Wi-Fi</html>", "[]", "{}", "null", ""])
def test_a_200_that_is_not_this_api_is_a_failure(ask, body):
    assert failure_of(ask, Answer(200, body)).fault is Fault.CUT


def test_a_bad_key_is_final_and_is_not_repeated_in_the_error(ask):
    failure = failure_of(ask, key="sk-a-wrong-key-that-is-echoed")
    assert failure.fault is Fault.BAD_KEY and not failure.is_transient and not failure.maybe_billed
    assert "Incorrect API key" in str(failure) and "sk-a-wrong" not in str(failure)


def test_a_redirect_is_not_followed(ask):
    with hosted_model() as elsewhere:
        failure = failure_of(ask, Answer(307, headers={"Location": elsewhere.url + "/messages"}))
    assert "redirect" in str(failure) and not elsewhere.requests


def test_a_stalled_stream_times_out(ask):
    assert failure_of(ask, Say(seconds=2), seconds=0.1).maybe_billed


def test_a_server_that_ignores_the_output_limit_is_hung_up_on(ask):
    reply = ask(Say("more" * 200), max_output_tokens=16)
    assert (reply.ending, reply.usage) == (Ending.TRUNCATED, None) and len(reply.text) < 100


def test_usage_of_zero_beside_a_text_is_no_usage(ask):
    assert ask(Say(input=0, output=0)).usage is None


def test_a_server_that_is_not_there_has_billed_nothing(provider):
    absent = Connection(provider, f"http://127.0.0.1:{free_port()}/v1", KEY)
    failure = failure_of(absent.ask, Question("m", "", "p", 100), 5)
    assert failure.fault is Fault.UNREACHABLE and not failure.maybe_billed


def test_listing_models_checks_the_key_and_gives_the_window(provider, hosted):
    assert (
        Connection(provider, hosted.url, KEY).describe(MODELS[provider]).context_tokens == 200_000
    )
    assert failure_of(Connection(provider, hosted.url, "wrong").offers).fault is Fault.BAD_KEY
    assert not hosted.calls


def test_a_reply_that_ended_is_kept_though_its_usage_never_came(hosted):
    chunk = {"choices": [{"delta": {"content": "paid for"}, "finish_reason": "stop"}]}
    cut_short = {"Content-Type": "text/event-stream", "Content-Length": 999, "Connection": "close"}
    hosted.will(Answer(200, f"data: {json.dumps(chunk)}\n\n", cut_short))
    reply = Connection("compatible", hosted.url, KEY).ask(Question("m", "", "p", 100), 5)
    assert (reply.text, reply.usage) == ("paid for", None)


@pytest.mark.parametrize(
    ("provider", "model", "marks"),
    [
        ("anthropic", "claude-sonnet-5-6", 1),
        ("openrouter", "anthropic/claude-sonnet-5.6", 1),
        ("openrouter", "qwen/qwen3", 0),
        ("openai", "gpt-6.2-sol", 1),
        ("openai", "gpt-5.5", 0),
    ],
)
def test_only_the_system_text_is_marked_for_a_cache_that_costs_to_write(provider, model, marks):
    _, body = adapter_for(provider, "").request(Question(model, "system", "prompt", 100))
    turns = body.get("messages") or body["input"]
    assert turns[-1] == {"role": "user", "content": "prompt"}
    text = json.dumps(body)
    assert text.count("cache_control") + text.count("prompt_cache_breakpoint") == marks


@pytest.mark.parametrize(
    ("url", "name"),
    [
        ("https://api.deepseek.com/v1", "max_tokens"),
        ("http://192.168.1.5:11434/v1", "max_tokens"),
        ("https://api.openai.com/v1", "max_completion_tokens"),
    ],
)
def test_the_output_limit_has_the_name_that_the_server_obeys(url, name):
    _, body = adapter_for("compatible", url).request(Question("m", "s", "p", 100))
    assert [field for field in body if field.startswith("max_")] == [name]


@pytest.mark.parametrize(
    ("pages", "window"),
    [
        ({"/api/ps": {"models": [{"name": "home-made:latest", "context_length": 8192}]}}, 8192),
        ({"/api/ps": {"models": []}, "/api/show": {"parameters": "top_k 4\nnum_ctx  2048"}}, 2048),
        ({"/api/ps": {"models": []}, "/api/show": {}}, 4096),
        ({"/props": {"default_generation_settings": {"n_ctx": 1024}}}, 1024),
        ({"/v1/models": {"data": [{"id": "home-made", "max_model_len": 32768}]}}, 32768),
    ],
)
def test_a_local_servers_window_is_what_it_has_allocated(hosted, pages, window):
    hosted.pages = pages
    described = Connection("compatible", hosted.url, KEY).describe("home-made")
    assert described == Offer("home-made", window)


def test_a_proxy_and_a_private_ca_are_taken_from_the_usual_variables(tmp_path, monkeypatch):
    certificate = certificate_for("models.example", tmp_path)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate)

    def ask():
        connection = Connection("anthropic", "https://models.example/v1", KEY)
        return connection.ask(Question("m", "", "p", 100), 5)

    with hosted_model(tls) as hosted, tunnel_to(hosted.url) as (proxy, seen):
        monkeypatch.setenv("https_proxy", proxy)
        assert "SSL_CERT_FILE" in str(failure_of(ask)) and not hosted.requests
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        assert ask().text == "a proof"
    assert seen[-1].startswith(b"CONNECT models.example:443") and KEY.encode() not in seen[-1]


def test_a_proxy_is_not_shown_plain_traffic_to_a_local_server(hosted, monkeypatch):
    with tunnel_to(hosted.url) as (proxy, seen):
        monkeypatch.setenv("http_proxy", proxy)
        assert Connection("compatible", hosted.url, KEY).offers() and not seen

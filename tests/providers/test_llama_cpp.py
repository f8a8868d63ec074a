"""The three protocols that llama.cpp speaks, against its real server and a real model."""

import os
import subprocess

import httpx
import pytest

from potluck_client.providers.base import Ending, Question
from potluck_client.providers.connection import Connection
from potluck_client.providers.failures import Failure, Fault
from support.environment import need
from support.hosted_model import KEY
from support.paying import lease
from support.programs import free_port, wait_for

WINDOW = 1024
each_protocol = pytest.mark.parametrize("provider", ["compatible", "openai", "anthropic"])


@pytest.fixture(scope="module")
def llama():
    folder = os.environ.get("POTLUCK_TEST_LLAMA")
    need(folder, "POTLUCK_TEST_LLAMA, a folder that tests/support/llama.sh has filled")
    options = f"--port {(port := free_port())} -c {WINDOW} -np 1 -t 1 --temp 0 --api-key {KEY}"
    server = subprocess.Popen(
        [f"{folder}/bin/llama-server", "-m", f"{folder}/model.gguf", *options.split()]
    )

    def is_ready():
        assert server.poll() is None
        try:
            return httpx.get(f"http://127.0.0.1:{port}/health").is_success
        except httpx.TransportError:
            return False

    try:
        wait_for(is_ready)
        yield f"http://127.0.0.1:{port}/v1"
    finally:
        server.kill()
        server.wait()


@each_protocol
def test_a_question_is_answered_and_counted_and_its_start_is_cached(llama, provider):
    question = Question("m", "Answer in one sentence.", "What is the capital of France?", 200)
    first, again = (Connection(provider, llama, KEY).ask(question, 120) for _ in range(2))
    assert "Paris" in first.text and first.ending is Ending.COMPLETE
    assert 15 < first.usage.input == again.usage.input < 60 and 0 < first.usage.output < 200
    assert again.usage.cache_read > 10


@each_protocol
def test_truncation_is_seen(llama, provider):
    reply = Connection(provider, llama, KEY).ask(Question("m", "", "Write a long story.", 16), 120)
    assert (reply.ending, reply.usage.output) == (Ending.TRUNCATED, 16)


@each_protocol
def test_a_wrong_key_and_a_long_prompt_are_classified(llama, provider):
    for key, prompt, fault in [
        ("wrong", "Hello", Fault.BAD_KEY),
        (KEY, "1 " * 2 * WINDOW, Fault.PROMPT_TOO_LONG),
    ]:
        with pytest.raises(Failure) as caught:
            Connection(provider, llama, key).ask(Question("m", "", prompt, 16), 120)
        assert caught.value.fault is fault


def test_the_key_check_is_not_fooled_by_the_open_list_of_models(llama):
    assert Connection("compatible", llama, KEY).offers()
    with pytest.raises(Failure, match="bad key"):
        Connection("compatible", llama, "wrong").offers()


def test_a_prompt_far_past_the_window_is_cut_to_fit_and_is_free(llama, models):
    assert Connection("compatible", llama, KEY).describe("m").context_tokens == WINDOW
    local = models("compatible", base_url=llama, max_output_tokens=16)
    model = local.for_lease(lease())
    assert model("Be brief.", "1234567890" * 5000)
    assert WINDOW // 2 < model.provenance().tokens <= WINDOW and local.spending().today_usd == 0

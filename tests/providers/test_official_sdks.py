"""The test server is only evidence if the providers' own SDKs read its streams as we do."""

import pytest
lazy import anthropic
lazy import openai
lazy from google import genai

from potluck_client.providers.base import Question
from potluck_client.providers.connection import Connection, adapter_for
from support.hosted_model import KEY, Say

QUESTION = Question("gpt-6.2-sol", "Be exact.", "Prove it.", 500, "high")


def our_body(provider):
    """The SDKs refuse arguments that they do not know, so this checks our requests too."""
    return adapter_for(provider, "").request(QUESTION)[1]


def with_anthropic(url):
    client = anthropic.Anthropic(
        api_key=KEY,
        base_url=url.removesuffix("/v1"),
        max_retries=0,
        _strict_response_validation=True,
    )
    body = {name: value for name, value in our_body("anthropic").items() if name != "stream"}
    with client.messages.stream(**body) as stream:
        message = stream.get_final_message()
    used = message.usage
    total = used.input_tokens + used.cache_read_input_tokens + used.cache_creation_input_tokens
    counts = total, used.output_tokens, used.cache_read_input_tokens
    thinking = used.output_tokens_details.thinking_tokens
    return message.content[-1].text, message.stop_reason == "max_tokens", (*counts, thinking)


def openai_client(url):
    return openai.OpenAI(api_key=KEY, base_url=url, max_retries=0, _strict_response_validation=True)


def with_responses(url):
    events = list(openai_client(url).responses.create(**our_body("openai")))
    text = "".join(it.delta for it in events if it.type == "response.output_text.delta")
    if events[-1].type == "error":
        raise RuntimeError(events[-1].message)
    final = events[-1].response
    used = final.usage
    details = used.input_tokens_details.cached_tokens, used.output_tokens_details.reasoning_tokens
    return text, final.status == "incomplete", (used.input_tokens, used.output_tokens, *details)


def with_chat(url):
    chunks = list(openai_client(url).chat.completions.create(**our_body("compatible")))
    choices = [choice for chunk in chunks for choice in chunk.choices]
    used = chunks[-1].usage
    return (
        "".join(choice.delta.content or "" for choice in choices),
        choices[-1].finish_reason == "length",
        (
            used.prompt_tokens,
            used.completion_tokens,
            used.prompt_tokens_details.cached_tokens,
            used.completion_tokens_details.reasoning_tokens,
        ),
    )


def with_gemini(url):
    body = our_body("gemini")
    client = genai.Client(api_key=KEY, http_options={"base_url": url.removesuffix("/v1")})
    config = {**body["generationConfig"], "systemInstruction": body["systemInstruction"]}
    stream = client.models.generate_content_stream
    chunks = list(stream(model=QUESTION.model, contents=body["contents"], config=config))
    used = chunks[-1].usage_metadata
    output = used.candidates_token_count + used.thoughts_token_count
    return (
        "".join(chunk.text or "" for chunk in chunks),
        chunks[-1].candidates[0].finish_reason == "MAX_TOKENS",
        (
            used.prompt_token_count,
            output,
            used.cached_content_token_count,
            used.thoughts_token_count,
        ),
    )


SDKS = {
    "anthropic": with_anthropic,
    "openai": with_responses,
    "gemini": with_gemini,
    "compatible": with_chat,
}


@pytest.mark.parametrize("ending", ["complete", "truncated", "refused"])
@pytest.mark.parametrize("provider", SDKS)
def test_the_sdk_sends_the_same_request_and_reads_the_same_reply(hosted, provider, ending):
    said = Say("by simp [∀]", ending, input=1000, cache_read=700, output=90, reasoning=60)
    hosted.will(said, said)
    reply = Connection(provider, hosted.url, KEY).ask(QUESTION, 30)
    counts = reply.usage.input, reply.usage.output, reply.usage.cache_read, reply.usage.reasoning
    assert SDKS[provider](hosted.url) == (reply.text, reply.ending == "truncated", counts)
    ours, theirs = hosted.calls
    assert (ours.path, ours.prompt, ours.output_limit) == (theirs.path, theirs.prompt, 500)
    for header in ("authorization", "x-goog-api-key", "anthropic-version"):
        assert ours.headers.get(header) == theirs.headers.get(header)


@pytest.mark.parametrize("provider", SDKS)
def test_the_sdk_also_finds_the_error_inside_a_stream(hosted, provider):
    hosted.will(Say(breaks="error", error="the rack is on fire"))
    with pytest.raises(Exception, match="the rack is on fire"):
        SDKS[provider](hosted.url)

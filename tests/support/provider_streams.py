"""A reply in each protocol: its first events, its last events, and the error that may replace them.

tests/providers/test_official_sdks.py has each provider's own SDK read these.
"""

THOUGHT = "Let me think."


def _pieces(text):
    return [text[start : start + 4] for start in range(0, len(text), 4)]


def messages(say):
    usage = {
        "input_tokens": say.input - say.cache_read - say.cache_write,
        "cache_read_input_tokens": say.cache_read,
        "cache_creation_input_tokens": say.cache_write,
        "output_tokens": 1,
    }
    message = {"id": "msg_1", "type": "message", "role": "assistant", "model": "m", "content": []}

    def block(index, empty, kind, texts):
        yield {"type": "content_block_start", "index": index, "content_block": empty}
        for text in texts:
            delta = {"type": f"{kind}_delta", kind: text}
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}

    start = [
        {"type": "message_start", "message": {**message, "usage": usage}},
        {"type": "ping"},
        *block(0, {"type": "thinking", "thinking": "", "signature": ""}, "thinking", [THOUGHT]),
        *block(1, {"type": "text", "text": ""}, "text", _pieces(say.text)),
    ]
    reasons = {"complete": "end_turn", "truncated": "max_tokens", "refused": "refusal"}
    final = {
        "input_tokens": None,
        "output_tokens": say.output,
        "output_tokens_details": {"thinking_tokens": say.reasoning},
    }
    delta = {"stop_reason": reasons.get(say.ending, say.ending), "stop_sequence": None}
    end = [{"type": "message_delta", "delta": delta, "usage": final}, {"type": "message_stop"}]
    return start, end, {"type": "error", "error": {"type": "api_error", "message": say.error}}


def responses(say):
    response = {
        **{"id": "resp_1", "object": "response", "created_at": 1, "model": "m", "output": []},
        **{"parallel_tool_calls": False, "tool_choice": "auto", "tools": []},
    }
    place = {"item_id": "msg_1", "output_index": 0, "content_index": 0}
    start = [
        {"type": "response.created", "response": response},
        {"type": "response.reasoning_text.delta", "delta": THOUGHT, **place},
        *(
            {"type": "response.output_text.delta", "delta": piece, "logprobs": [], **place}
            for piece in _pieces(say.text)
        ),
    ]
    if say.ending == "refused":
        start.append({"type": "response.refusal.delta", "delta": "No.", **place})
    cache = {"cached_tokens": say.cache_read, "cache_write_tokens": say.cache_write}
    final = response | {
        "status": "completed" if say.ending in ("complete", "refused") else "incomplete",
        "usage": {
            "input_tokens": say.input,
            "input_tokens_details": cache,
            "output_tokens": say.output,
            "output_tokens_details": {"reasoning_tokens": say.reasoning},
            "total_tokens": say.input + say.output,
        },
    }
    if final["status"] == "incomplete":
        reason = say.ending.replace("truncated", "max_output_tokens")
        final["incomplete_details"] = {"reason": reason}
    end = [{"type": f"response.{final['status']}", "response": final}]
    error = {"type": "error", "code": "server_error", "message": say.error, "param": None}
    for number, event in enumerate([*start, *end, error]):
        event["sequence_number"] = number
    return start, end, error


def generate_content(say):
    def chunk(part, usage, **more):
        candidate = {"content": {"role": "model", "parts": [part]}, **more}
        return {
            "candidates": [candidate],
            "usageMetadata": {"promptTokenCount": say.input, **usage},
        }

    start = [
        chunk({"text": THOUGHT, "thought": True}, {}),
        *(chunk({"text": piece}, {"candidatesTokenCount": 1}) for piece in _pieces(say.text)),
    ]
    usage = {
        "candidatesTokenCount": say.output - say.reasoning,
        "thoughtsTokenCount": say.reasoning,
        "cachedContentTokenCount": say.cache_read,
        "totalTokenCount": say.input + say.output,
    }
    reasons = {"complete": "STOP", "truncated": "MAX_TOKENS", "refused": "SAFETY"}
    end = [chunk({"text": ""}, usage, finishReason=reasons.get(say.ending, say.ending))]
    return start, end, {"error": {"code": 500, "message": say.error, "status": "INTERNAL"}}


def chat(say):
    head = {"id": "c1", "object": "chat.completion.chunk", "created": 1, "model": "m"}

    def chunk(delta, reason=None):
        return {**head, "choices": [{"index": 0, "delta": delta, "finish_reason": reason}]}

    start = [
        chunk({"role": "assistant", "content": None, "reasoning_content": THOUGHT}),
        *(chunk({"content": piece}) for piece in _pieces(say.text)),
    ]
    cache = {"cached_tokens": say.cache_read, "cache_write_tokens": say.cache_write}
    usage = {
        "prompt_tokens": say.input,
        "completion_tokens": say.output,
        "total_tokens": say.input + say.output,
        "prompt_tokens_details": cache,
        "completion_tokens_details": {"reasoning_tokens": say.reasoning},
        **({} if say.usd is None else {"cost": say.usd}),
    }
    reasons = {"complete": "stop", "truncated": "length", "refused": "content_filter"}
    last = chunk({}, reasons.get(say.ending, say.ending))
    end = [last, {**head, "choices": [], "usage": usage}, "[DONE]"]
    return start, end, {"error": {"code": 502, "message": say.error}}


STREAMS = {
    "/messages": messages,
    "/responses": responses,
    ":streamGenerateContent": generate_content,
    "/chat/completions": chat,
}

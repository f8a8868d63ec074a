"""Anthropic Messages."""

from potluck_client.providers.base import (
    Adapter,
    Ending,
    Json,
    Offer,
    Question,
    Reply,
    Usage,
    count,
    dig,
    items,
)

API_VERSION = "2026-10-21"
ENDINGS = {
    "end_turn": Ending.COMPLETE,
    "stop_sequence": Ending.COMPLETE,
    "max_tokens": Ending.TRUNCATED,
    "model_context_window_exceeded": Ending.TRUNCATED,
    "refusal": Ending.REFUSED,
}


def cached_text(text: str) -> list[Json]:
    """Writing the cache costs extra, so only the system text, which recurs, is marked."""
    return [{"type": "text", "text": text, "cache_control": {"type": "ephemeral"}}]


class Messages(Adapter):
    models_path = "/models?limit=1000"

    def headers(self, key: str | None) -> dict[str, str]:
        return {"anthropic-version": API_VERSION, **super().headers(key)}

    def request(self, question: Question) -> tuple[str, Json]:
        body: Json = {
            "model": question.model,
            "max_tokens": question.max_output_tokens,
            "messages": [{"role": "user", "content": question.prompt}],
            "stream": True,
        }
        if question.system:
            body["system"] = cached_text(question.system)
        if question.effort == "none":
            body["thinking"] = {"type": "disabled"}
        elif question.effort:
            body["thinking"] = {"type": "adaptive"}
            body["output_config"] = {"effort": question.effort.replace("minimal", "low")}
        return "/messages", body

    def read(self, event: Json, reply: Reply) -> None:
        reply.add(dig(event, "content_block", "text") or dig(event, "delta", "text"))
        # The counts are cumulative, and the last event need not repeat those of the first.
        counts = dig(event, "message", "usage") or event.get("usage")
        if isinstance(counts, dict):
            reply.notes.update({name: value for name, value in counts.items() if value is not None})
        if reason := dig(event, "delta", "stop_reason"):
            reply.ending = ENDINGS.get(str(reason), Ending.BROKEN)
        if reply.ending and dig(counts, "output_tokens") is not None:
            read = count(reply.notes, "cache_read_input_tokens")
            written = count(reply.notes, "cache_creation_input_tokens")
            reply.usage = Usage(
                input=count(reply.notes, "input_tokens") + read + written,
                output=count(reply.notes, "output_tokens"),
                cache_read=read,
                cache_write=written,
                reasoning=count(reply.notes, "output_tokens_details", "thinking_tokens"),
            )

    def offers(self, listing: Json) -> list[Offer]:
        return [
            Offer(
                str(model["id"]),
                count(model, "max_input_tokens") or None,
                count(model, "max_tokens") or None,
            )
            for model in items(listing, "data")
            if model.get("id") and model.get("lifecycle") != "retired"
        ]

"""OpenAI Responses."""

import hashlib
import re

from potluck_client.providers.base import Adapter, Ending, Json, Question, Reply, Usage, count, dig

INCOMPLETE = {"max_output_tokens": Ending.TRUNCATED, "content_filter": Ending.REFUSED}
FINAL_EVENTS = ("response.completed", "response.incomplete", "response.failed")


def _pays_to_write_cache(model: str) -> bool:
    version = re.match(r"gpt-(\d+)(?:\.(\d+))?", model)
    return bool(version and (int(version[1]), int(version[2] or 0)) >= (5, 6))


class Responses(Adapter):
    def request(self, question: Question) -> tuple[str, Json]:
        system: Json = {"type": "input_text", "text": question.system}
        body: Json = {
            "model": question.model,
            "input": [
                *([{"role": "system", "content": [system]}] if question.system else []),
                {"role": "user", "content": question.prompt},
            ],
            "max_output_tokens": question.max_output_tokens,
            "prompt_cache_key": hashlib.sha256(question.system.encode()).hexdigest()[:32],
            "service_tier": "default",  # or else the account's settings may pick a dearer one
            "store": False,
            "stream": True,
        }
        if _pays_to_write_cache(question.model):
            # Left alone, these models charge for caching the whole prompt, which never recurs.
            body["prompt_cache_options"] = {"mode": "explicit"}
            system["prompt_cache_breakpoint"] = {"mode": "explicit"}
        if question.effort:
            body["reasoning"] = {"effort": question.effort}
        return "/responses", body

    def error_in(self, event: Json) -> object:
        if event.get("type") == "error":
            return event.get("error") or event
        return event.get("error") or dig(event, "response", "error")

    def read(self, event: Json, reply: Reply) -> None:
        kind = event.get("type")
        if kind == "response.output_text.delta":
            reply.add(event.get("delta"))
        elif kind == "response.refusal.delta":
            reply.notes["refused"] = True
        elif kind in FINAL_EVENTS:
            if kind == "response.completed":
                reply.ending = Ending.REFUSED if reply.notes.get("refused") else Ending.COMPLETE
            else:
                reason = dig(event, "response", "incomplete_details", "reason")
                reply.ending = INCOMPLETE.get(str(reason), Ending.BROKEN)
            if usage := dig(event, "response", "usage"):
                reply.usage = Usage(
                    input=count(usage, "input_tokens"),
                    output=count(usage, "output_tokens"),
                    cache_read=count(usage, "input_tokens_details", "cached_tokens"),
                    cache_write=count(usage, "input_tokens_details", "cache_write_tokens"),
                    reasoning=count(usage, "output_tokens_details", "reasoning_tokens"),
                )

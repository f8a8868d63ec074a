"""Chat Completions, and its dialects. Ollama, vLLM and llama.cpp speak the plain one."""

from dataclasses import replace

from potluck_client.providers.anthropic import cached_text
from potluck_client.providers.base import Adapter, Ending, Json, Question, Reply, Usage, count, dig

ENDINGS = {
    "stop": Ending.COMPLETE,
    "eos": Ending.COMPLETE,
    "length": Ending.TRUNCATED,
    "content_filter": Ending.REFUSED,
}


class Chat(Adapter):
    # DeepSeek and Ollama silently ignore the newer name, max_completion_tokens.
    output_limit = "max_tokens"

    def request(self, question: Question) -> tuple[str, Json]:
        system = [{"role": "system", "content": self._system(question)}] if question.system else []
        return "/chat/completions", {
            "model": question.model,
            "messages": [*system, {"role": "user", "content": question.prompt}],
            self.output_limit: question.max_output_tokens,
            "stream": True,
            "stream_options": {"include_usage": True},
            **self._options(question),
        }

    def _system(self, question: Question) -> object:
        return question.system

    def _options(self, question: Question) -> Json:
        return {"reasoning_effort": question.effort} if question.effort else {}

    def error_in(self, event: Json) -> object:
        return event.get("error") or dig(event, "choices", 0, "error")

    def read(self, event: Json, reply: Reply) -> None:
        choice = dig(event, "choices", 0)
        said = dig(choice, "delta") or dig(choice, "message")
        reply.add(dig(said, "content"))
        if dig(said, "refusal"):
            reply.notes["refused"] = True
        if reason := dig(choice, "finish_reason"):
            ending = ENDINGS.get(str(reason), Ending.BROKEN)
            reply.ending = Ending.REFUSED if reply.notes.get("refused") else ending
        if reply.ending and isinstance(usage := event.get("usage"), dict):
            reply.usage = self._usage(usage)

    def _usage(self, usage: Json) -> Usage:
        prompt = count(usage, "prompt_tokens")
        return Usage(
            input=prompt,
            # Some servers count reasoning in the total alone.
            output=max(count(usage, "completion_tokens"), count(usage, "total_tokens") - prompt),
            cache_read=count(usage, "prompt_tokens_details", "cached_tokens")
            or count(usage, "prompt_cache_hit_tokens"),
            cache_write=count(usage, "prompt_tokens_details", "cache_write_tokens"),
            reasoning=count(usage, "completion_tokens_details", "reasoning_tokens"),
        )


class OpenAIChat(Chat):
    """OpenAI's own servers and Azure's, whose reasoning models refuse the older name."""

    output_limit = "max_completion_tokens"


class DeepSeek(Chat):
    def _options(self, question: Question) -> Json:
        if question.effort == "none":
            return {"thinking": {"type": "disabled"}}
        return super()._options(question)


class OpenRouter(Chat):
    key_check_path = "/key"

    def _system(self, question: Question) -> object:
        must_opt_in = question.model.startswith("anthropic/")
        return cached_text(question.system) if must_opt_in else question.system

    def _options(self, question: Question) -> Json:
        # Only routes that honour the output limit, and cost no more than was reserved.
        routing: Json = {"require_parameters": True}
        if question.max_price:
            prompt, completion = map(float, question.max_price)
            routing["max_price"] = {"prompt": prompt, "completion": completion}
        reasoning = {"reasoning": {"effort": question.effort}} if question.effort else {}
        return {"provider": routing, **reasoning}

    def _usage(self, usage: Json) -> Usage:
        cost = usage.get("cost")
        # With the volunteer's own upstream key, `cost` is only OpenRouter's fee.
        is_whole = isinstance(cost, int | float) and 0 <= cost < 10**6 and not usage.get("is_byok")
        return replace(super()._usage(usage), usd=cost if is_whole else None)

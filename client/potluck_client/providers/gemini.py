"""Gemini generateContent. It caches by itself, at no charge."""

from urllib.parse import quote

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

REFUSALS = ("SAFETY", "RECITATION", "LANGUAGE", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII")
ENDINGS = {
    "STOP": Ending.COMPLETE,
    "MAX_TOKENS": Ending.TRUNCATED,
    "CONTINUATION": Ending.TRUNCATED,
    **dict.fromkeys(REFUSALS, Ending.REFUSED),
}


class GenerateContent(Adapter):
    models_path = "/models?pageSize=1000"

    def headers(self, key: str | None) -> dict[str, str]:
        return {"x-goog-api-key": key} if key else {}

    def request(self, question: Question) -> tuple[str, Json]:
        config: Json = {"maxOutputTokens": question.max_output_tokens}
        if question.effort == "none":
            config["thinkingConfig"] = {"thinkingBudget": 0}
        elif question.effort:
            level = question.effort.replace("max", "xhigh").upper()
            config["thinkingConfig"] = {"thinkingLevel": level}
        body: Json = {
            "contents": [{"role": "user", "parts": [{"text": question.prompt}]}],
            "generationConfig": config,
        }
        if question.system:
            body["systemInstruction"] = {"parts": [{"text": question.system}]}
        model = quote(question.model.removeprefix("models/"), safe="")
        return f"/models/{model}:streamGenerateContent?alt=sse", body

    def read(self, event: Json, reply: Reply) -> None:
        for part in items(event, "candidates", 0, "content", "parts"):
            if not part.get("thought"):
                reply.add(part.get("text"))
        if dig(event, "promptFeedback", "blockReason"):
            reply.ending = Ending.REFUSED
        elif reason := dig(event, "candidates", 0, "finishReason"):
            reply.ending = ENDINGS.get(str(reason), Ending.BROKEN)
        if reply.ending and (usage := event.get("usageMetadata")):
            thoughts = count(usage, "thoughtsTokenCount")
            reply.usage = Usage(
                input=count(usage, "promptTokenCount"),
                output=count(usage, "candidatesTokenCount") + thoughts,
                cache_read=count(usage, "cachedContentTokenCount"),
                reasoning=thoughts,
            )

    def offers(self, listing: Json) -> list[Offer]:
        return [
            Offer(
                str(model["name"]).removeprefix("models/"),
                count(model, "inputTokenLimit") or None,
                count(model, "outputTokenLimit") or None,
            )
            for model in items(listing, "models")
            if model.get("name")
            and "generateContent" in str(model.get("supportedGenerationMethods", "generateContent"))
        ]

"""A provider that is as dear and as faulty as an honest one can be, and its bill."""

from support.hosted_model import Answer, Say

TERMS = {
    "POTLUCK_PRICE_INPUT": "2",
    "POTLUCK_PRICE_OUTPUT": "10",
    "POTLUCK_MAX_OUTPUT_TOKENS": "1000",
}


def dearest_provider(chance, longest_seconds=0.03):
    """It counts a token for each byte, caches all at extra cost, and usually fills the limit."""

    def behave(request):
        if chance.random() < 0.2:
            return Answer(chance.choice([429, 503, 529]))
        tokens = len((request.body["system"][0]["text"] + request.prompt).encode()) + 200
        return Say(
            input=tokens,
            cache_write=tokens,
            output=chance.choice([request.output_limit] * 3 + [10]),
            breaks=chance.choice([None] * 6 + ["cut", "early", "error"]),
            ending=chance.choice(["complete", "truncated", "refused", "unheard_of"]),
            seconds=chance.uniform(0, longest_seconds),
        )

    return behave


def billed_usd(hosted):
    return sum(say.input * 2.5 + say.output * 10 for say in hosted.billed) / 10**6

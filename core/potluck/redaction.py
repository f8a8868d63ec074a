"""Every secret that this process has loaded, so that no text can carry one out."""

import json
from urllib.parse import quote

MASK = "[redacted]"
# Local servers take placeholders such as "ollama", and masking a word would corrupt proofs.
SHORTEST_SECRET = 8

_spellings: set[str] = set()


def keep_secret(secret: str) -> str:
    """From now on `redact` masks this, however it is quoted. Returns it unchanged."""
    if len(secret) >= SHORTEST_SECRET:
        in_json = json.dumps(secret)[1:-1]
        escaped = in_json.replace("/", "\\/"), repr(secret)[1:-1], quote(secret, safe="")
        _spellings.update((secret, in_json, *escaped))
    return secret


def redact(text: str) -> str:
    for spelling in sorted(_spellings.copy(), key=len, reverse=True):
        text = text.replace(spelling, MASK)
    return text

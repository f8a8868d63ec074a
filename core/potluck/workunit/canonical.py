"""Reading JSON strictly, and the one spelling of it that is hashed."""

import hashlib
import json
import math
from collections import Counter
from pathlib import Path
from typing import Any

from potluck.errors import InputError
from potluck.text import read_text


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"{text[:40]} is not a finite number")
    return number


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    # Parsers differ on which copy of a key wins, so two parties could read one file differently.
    if len(found := dict(pairs)) < len(pairs):
        ((key, _),) = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"the key {key!r} appears twice in one object")
    return found


_DECODER = json.JSONDecoder(parse_float=_finite, parse_constant=_finite, object_pairs_hook=_object)


def parse_json(text: str, source: object) -> Any:
    try:
        return _DECODER.decode(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{source}: not valid JSON: {error}") from None


def read_json(path: Path) -> Any:
    return parse_json(read_text(path), path)


def canonical_json(document: object) -> bytes:
    """Sorted keys, no spaces, UTF-8. Not RFC 8785: `1` and `1.0` stay apart."""
    try:
        return json.dumps(
            document, sort_keys=True, separators=(",", ":"), ensure_ascii=False, allow_nan=False
        ).encode()
    except (ValueError, TypeError, RecursionError) as error:
        raise InputError(f"the document has no canonical form: {error}") from None


def digest(document: object) -> str:
    """Hash a document as it was parsed: filling in a default would change it."""
    return "sha256:" + hashlib.sha256(canonical_json(document)).hexdigest()


def format_json(document: object, pretty: bool) -> str:
    """A document as the commands print it."""
    if pretty:
        return json.dumps(document, sort_keys=True, indent=2) + "\n"
    return json.dumps(document, sort_keys=True, separators=(",", ":")) + "\n"

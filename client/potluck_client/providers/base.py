"""What every protocol's adapter takes and gives. Adapters only translate: they do no I/O."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from decimal import Decimal
from enum import StrEnum
from typing import Any

Json = dict[str, Any]

MOST_TOKENS = 10**8


@dataclass(frozen=True)
class Question:
    model: str
    system: str
    prompt: str
    max_output_tokens: int
    """Reasoning included."""
    effort: str | None = None
    max_price: tuple[Decimal, Decimal] | None = None
    """The input and output rates that were reserved, for a provider that routes among others."""


@dataclass(frozen=True)
class Usage:
    input: int = 0
    """Cached tokens included."""
    output: int = 0
    """Reasoning included."""
    cache_read: int = 0
    cache_write: int = 0
    reasoning: int = 0
    usd: float | None = None
    """The bill, from a provider that states it."""


class Ending(StrEnum):
    COMPLETE = "complete"
    TRUNCATED = "truncated"
    REFUSED = "refused"
    BROKEN = "broken"  # the provider stopped for a reason of its own


@dataclass
class Reply:
    """It fills up as events arrive."""

    pieces: list[str] = field(default_factory=list)
    ending: Ending | None = None
    usage: Usage | None = None
    """Only ever the final count."""
    notes: Json = field(default_factory=dict)
    """The adapter's own, between events."""

    @property
    def text(self) -> str:
        return "".join(self.pieces)

    def add(self, text: object) -> None:
        if isinstance(text, str) and text:
            self.pieces.append(text)


@dataclass(frozen=True)
class Offer:
    """A model that a provider lists."""

    name: str
    context_tokens: int | None = None
    output_tokens: int | None = None


def dig(data: Any, *path: str | int) -> Any:
    """The value at this path, or None. Servers leave out, or null, whatever they like."""
    for step in path:
        try:
            data = data[step]
        except LookupError, TypeError:
            return None
    return data


def count(data: Any, *path: str | int) -> int:
    value = dig(data, *path)
    return int(value) if type(value) in (int, float) and 0 <= value <= MOST_TOKENS else 0


def items(data: Any, *path: str | int) -> list[Json]:
    value = dig(data, *path)
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


class Adapter(ABC):
    models_path = "/models"
    key_check_path: str | None = None
    """Where the list of models is public, a path that does need the key."""

    def headers(self, key: str | None) -> dict[str, str]:
        return {"Authorization": f"Bearer {key}"} if key else {}

    @abstractmethod
    def request(self, question: Question) -> tuple[str, Json]:
        """The path and body of a streamed call."""

    @abstractmethod
    def read(self, event: Json, reply: Reply) -> None:
        """Add one event of the stream to the reply."""

    def error_in(self, event: Json) -> object:
        """The error that an event reports, if any."""
        return event.get("error")

    def offers(self, listing: Json) -> list[Offer]:
        return [
            Offer(
                str(model["id"]),
                count(model, "context_length") or count(model, "max_model_len") or None,
                count(model, "top_provider", "max_completion_tokens") or None,
            )
            for model in items(listing, "data")
            if model.get("id")
        ]

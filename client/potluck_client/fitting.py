"""Makes a prompt and its reply fit a model's window, with no tokenizer."""

from dataclasses import dataclass

FRAMING_TOKENS = 256
"""For the chat template, and whatever a provider puts before the prompt."""
BYTES_PER_TOKEN = 2
"""Low for prose and about right for dense code. A provider that disagrees is asked again."""
GAP = "\n\n[... the middle is left out to fit ...]\n\n"


@dataclass(frozen=True)
class Limits:
    context_tokens: int
    output_tokens: int

    @property
    def reply_tokens(self) -> int:
        return min(self.output_tokens, self.context_tokens // 2)

    @property
    def prompt_bytes(self) -> int:
        """It leaves room for the reply and, even at a token a byte, cannot overflow by itself.

        That matters for a server which drops the start of a long prompt without a word.
        """
        room = self.context_tokens - FRAMING_TOKENS
        return min(room, BYTES_PER_TOKEN * (room - self.reply_tokens))


def size(text: str) -> int:
    return len(text.encode(errors="replace"))


def most_tokens(byte_count: int) -> int:
    """No tokenizer makes more than a token of each byte."""
    return byte_count + FRAMING_TOKENS


def cut_middle(text: str, limit: int) -> str:
    """The problem comes first and the latest error last, so both ends are kept."""
    data = text.encode(errors="replace")
    if len(data) <= limit:
        return data.decode()
    if (half := (limit - len(GAP)) // 2) <= 0:
        return data[: max(0, limit)].decode(errors="ignore")
    return data[:half].decode(errors="ignore") + GAP + data[-half:].decode(errors="ignore")


def fit(system: str, prompt: str, limit: int) -> tuple[str, str]:
    """Both within `limit` bytes. The system text gives way only when it would crowd the prompt."""
    system = cut_middle(system, max(limit // 2, limit - size(prompt)))
    return system, cut_middle(prompt, limit - size(system))

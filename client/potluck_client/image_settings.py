"""The settings that say which of a project's own images may run here."""

import re

from pydantic import BaseModel, field_validator

APPROVAL_PATTERN = r"(ed25519|sha256):[0-9a-f]{64}"


def read_approvals(value: object) -> tuple[str, ...]:
    text = " ".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
    words = text.lower().replace(",", " ").split()
    if not all(re.fullmatch(APPROVAL_PATTERN, word) for word in words):
        raise ValueError("give whole keys or digests: ed25519: or sha256:, then 64 hex digits")
    return tuple(dict.fromkeys(words))


class ImageSettings(BaseModel):
    approved_images: tuple[str, ...] = ()
    """Projects' signing keys, and the digests of single images."""
    prune_images: bool = True

    _read_approvals = field_validator("approved_images", mode="before")(read_approvals)

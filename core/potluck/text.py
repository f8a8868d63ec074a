"""Text from files and from strangers."""

import re
from pathlib import Path

from potluck.errors import InputError

MAX_FILE_BYTES = 256 * 2**20

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def read_bytes(path: Path, limit: int = MAX_FILE_BYTES) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(limit + 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    if len(data) > limit:
        raise InputError(f"{path}: larger than the limit of {limit:,} bytes")
    return data


def read_text(path: Path, limit: int = MAX_FILE_BYTES) -> str:
    """Read a person's file, whichever line ends and byte-order mark their editor gave it."""
    try:
        return tidy(read_bytes(path, limit).decode())
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: not UTF-8 at byte {error.start}; save it as UTF-8") from None


def tidy(text: str) -> str:
    return text.removeprefix("\ufeff").replace("\r\n", "\n")


def printable(text: str) -> str:
    """Keep a stranger's text from steering a terminal."""
    return _CONTROL.sub("\ufffd", text)


def shorten(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"

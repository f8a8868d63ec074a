"""How a warm program is spoken to: each message is a sized body that holds sized parts.

A size is four bytes, little-endian. A program sends one frame when it is ready, and then one for
each that it receives.
"""

from collections.abc import Iterable

SIZE_BYTES = 4


def _sized(data: bytes) -> bytes:
    return len(data).to_bytes(SIZE_BYTES, "little") + data


def pack(parts: Iterable[bytes]) -> bytes:
    return _sized(b"".join(map(_sized, parts)))


def is_whole(received: bytes | bytearray) -> bool:
    return len(received) >= SIZE_BYTES + int.from_bytes(received[:SIZE_BYTES], "little")


def unpack(frame: bytes) -> list[bytes]:
    parts, start = [], SIZE_BYTES
    while start < len(frame):
        size = int.from_bytes(frame[start : start + SIZE_BYTES], "little")
        start += SIZE_BYTES + size
        parts.append(frame[start - size : start])
    return parts

"""Compression of kernel data, within limits that a small file cannot expand past."""

import zstandard

from potluck.errors import InputError

MAX_COMPRESSED_BYTES = 8 * 2**20
MAX_EXPANDED_BYTES = 64 * 2**20


def compress(data: bytes) -> bytes:
    return zstandard.compress(data, level=3)


def expand(data: bytes) -> bytes:
    if len(data) > MAX_COMPRESSED_BYTES:
        raise InputError(f"the evidence is larger than {MAX_COMPRESSED_BYTES >> 20} MB")
    try:
        # The decompressor holds a frame to the size that it states.
        if not 0 <= zstandard.frame_content_size(data) <= MAX_EXPANDED_BYTES:
            raise InputError(
                f"the evidence states no size, or expands past {MAX_EXPANDED_BYTES >> 20} MB"
            )
        return zstandard.ZstdDecompressor().decompress(data, allow_extra_data=False)
    except zstandard.ZstdError as error:
        raise InputError(f"the evidence is not one Zstandard frame: {error}") from None

"""Compression of kernel data, within limits that a small file cannot expand past."""

from compression import zstd

from potluck.errors import InputError

MAX_COMPRESSED_BYTES = 8 * 2**20
MAX_EXPANDED_BYTES = 64 * 2**20


def compress(data: bytes) -> bytes:
    return zstd.compress(data, level=3)


def expand(data: bytes) -> bytes:
    if len(data) > MAX_COMPRESSED_BYTES:
        raise InputError(f"the evidence is larger than {MAX_COMPRESSED_BYTES >> 20} MB")
    try:
        size = zstd.get_frame_info(data).decompressed_size
        if size is None or size > MAX_EXPANDED_BYTES:
            raise InputError(
                f"the evidence states no size, or expands past {MAX_EXPANDED_BYTES >> 20} MB"
            )
        decompressor = zstd.ZstdDecompressor()
        expanded = decompressor.decompress(data, max_length=size + 1)
        if not decompressor.eof or decompressor.unused_data:
            raise zstd.ZstdError("it does not end where it says")
        return expanded
    except zstd.ZstdError as error:
        raise InputError(f"the evidence is not one Zstandard frame: {error}") from None

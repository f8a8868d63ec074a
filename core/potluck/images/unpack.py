"""Turns a compressed layer from a stranger into a folder, writing nowhere else."""

import gzip
import hashlib
import os
import shutil
import tarfile
import zlib
from collections.abc import Callable, Iterator
from compression import zstd
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from potluck.errors import ImageError
from potluck.images.layers import CHUNK_BYTES, normal_mode
from potluck.images.manifest import MAX_LAYER_BYTES, Blob
from potluck.text import shorten

MAX_EXPANSION = 200
SMALL_LAYER_BYTES = 256 * 2**20
"""Up to this size a layer may be as compressible as it likes."""
MAX_ENTRIES = 10**6
MAX_NAME_BYTES = 4096
MAX_DEPTH = 100
SPARE_BYTES = 256 * 2**20

OPENERS: dict[str, Callable[..., Any]] = {"zstd": zstd.open, "gzip": gzip.open}
"""By the end of the media type."""

type Read = Callable[[int], bytes]


def size_limit(compressed_bytes: int) -> int:
    return min(MAX_LAYER_BYTES, max(SMALL_LAYER_BYTES, MAX_EXPANSION * compressed_bytes))


def require_room(folder: Path, size: int) -> None:
    if size + SPARE_BYTES > (free := shutil.disk_usage(folder).free):
        raise ImageError(
            f"a layer needs {(size + SPARE_BYTES) // 10**6:,} MB, and {folder} has "
            f"{free // 10**6:,} MB free; run `potluck image prune`, or set POTLUCK_IMAGE_DIR"
        )


@contextmanager
def _decompressed(file: Path, blob: Blob) -> Iterator[Read]:
    opener = OPENERS.get(blob.media_type[-4:], open)
    try:
        with opener(file, "rb") as stream:
            yield stream.read
    except (zstd.ZstdError, gzip.BadGzipFile, zlib.error, EOFError) as error:
        raise ImageError(f"the download {blob.digest} does not decompress: {error}") from None


def check_layer(file: Path, blob: Blob, layer: str, advance: Callable[[int], None]) -> int:
    """Return the layer's size. Nothing is parsed or written until it has passed this."""
    digest, size, limit = hashlib.sha256(), 0, size_limit(blob.size)
    with _decompressed(file, blob) as read:
        while chunk := read(CHUNK_BYTES):
            digest.update(chunk)
            advance(0)
            if (size := size + len(chunk)) > limit:
                raise ImageError(f"the layer {layer} expands past the limit of {limit:,} bytes")
    if f"sha256:{digest.hexdigest()}" != layer:
        raise ImageError(f"what was sent as the layer {layer} has another digest")
    return size


def _members(read: Read) -> Iterator[tarfile.TarInfo]:
    """Only what `stream_layer` writes. The caller reads each member's contents."""
    long: dict[bytes, str] = {}
    for _ in range(MAX_ENTRIES):
        if not (block := read(tarfile.BLOCKSIZE)).strip(b"\0"):
            return
        member = tarfile.TarInfo.frombuf(block, "utf-8", "surrogateescape")
        is_long = member.type in (tarfile.GNUTYPE_LONGNAME, tarfile.GNUTYPE_LONGLINK)
        if is_long and 0 < member.size <= MAX_NAME_BYTES:
            long[member.type] = read(member.size).rstrip(b"\0").decode("utf-8", "surrogateescape")
        else:
            member.name = long.pop(tarfile.GNUTYPE_LONGNAME, member.name).removesuffix("/")
            member.linkname = long.pop(tarfile.GNUTYPE_LONGLINK, member.linkname)
            yield member
        read(-member.size % tarfile.BLOCKSIZE)
    raise ValueError(f"it has more than {MAX_ENTRIES:,} entries")


def _objection(member: tarfile.TarInfo, folders: set[str]) -> str | None:
    parts = member.name.split("/")
    if {"", ".", ".."} & {*parts} or "/".join(parts[:-1]) not in folders:
        return "is not inside one of the layer's own folders"
    if len(parts) > MAX_DEPTH:
        return f"is more than {MAX_DEPTH} folders deep"
    if parts[-1].startswith(".wh."):
        return "has a name that engines read as a deletion"
    if member.type not in (tarfile.REGTYPE, tarfile.DIRTYPE, tarfile.SYMTYPE):
        return "is not a file, a folder or a symbolic link"
    return None


def _write(read: Read, member: tarfile.TarInfo, path: Path, advance: Callable[[int], None]) -> None:
    with path.open("xb") as file:  # "x" follows no link
        os.fchmod(file.fileno(), normal_mode(member.mode & 0o777))
        left = member.size
        while left > 0 and (chunk := read(min(left, CHUNK_BYTES))):
            left -= file.write(chunk)
            advance(len(chunk))


def unpack_layer(file: Path, blob: Blob, tree: Path, advance: Callable[[int], None]) -> None:
    tree.mkdir()
    folders = {""}
    try:
        with _decompressed(file, blob) as read:
            for member in _members(read):
                if objection := _objection(member, folders):
                    raise ValueError(f"{shorten(member.name, 200)!r} {objection}")
                if member.isdir():
                    (tree / member.name).mkdir()
                    folders.add(member.name)
                elif member.issym():
                    (tree / member.name).symlink_to(member.linkname)
                else:
                    _write(read, member, tree / member.name, advance)
    except FileExistsError:
        raise ImageError(f"the layer in {blob.digest} is refused: it repeats a name") from None
    except (ValueError, tarfile.TarError) as error:
        raise ImageError(f"the layer in {blob.digest} is refused: {error}") from None

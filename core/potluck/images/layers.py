"""A folder as a layer: a tar stream that depends only on names, contents and executable bits."""

import hashlib
import os
import stat
import tarfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

CHUNK_BYTES = 2**20


def entries(tree: Path) -> list[Path]:
    """Everything in the tree, each folder before its contents, without following links."""
    return sorted(
        Path(folder, name) for folder, folders, files in os.walk(tree) for name in folders + files
    )


def is_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()


def merged(trees: Iterable[Path]) -> dict[Path, Path]:
    """What stacked layers show, each folder before its contents, and where each entry is.

    Nothing is below a link, so laying the result out cannot follow one to somewhere else.
    """
    top = {path.relative_to(tree): path for tree in trees for path in entries(tree)}
    shown, folders = {}, {Path()}
    for name, path in top.items():
        if name.parent in folders:
            shown[name] = path
            if is_folder(path):
                folders.add(name)
    return shown


def normal_mode(mode: int) -> int:
    return 0o755 if stat.S_ISDIR(mode) or mode & stat.S_IXUSR else 0o644


def tar_member(info: tarfile.TarInfo, chunks: Iterator[bytes]) -> Iterator[bytes]:
    yield info.tobuf(tarfile.GNU_FORMAT, "utf-8")
    yield from chunks
    if padding := -info.size % tarfile.BLOCKSIZE:
        yield bytes(padding)


def contents(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        while chunk := file.read(CHUNK_BYTES):
            yield chunk


def stream_layer(tree: Path) -> Iterator[bytes]:
    for path in entries(tree):
        status = path.lstat()
        info = tarfile.TarInfo(path.relative_to(tree).as_posix())
        info.mode = normal_mode(status.st_mode)
        if stat.S_ISLNK(status.st_mode):
            info.type, info.linkname = tarfile.SYMTYPE, str(path.readlink())
        elif stat.S_ISDIR(status.st_mode):
            info.type = tarfile.DIRTYPE
        else:
            info.size = status.st_size
        yield from tar_member(info, contents(path) if info.size else iter(()))
    yield bytes(2 * tarfile.BLOCKSIZE)


def measure(tree: Path, advance: Callable[[int], None] = lambda amount: None) -> tuple[str, int]:
    """The digest and size of the tree's tar stream."""
    digest, size = hashlib.sha256(), 0
    for chunk in stream_layer(tree):
        digest.update(chunk)
        size += len(chunk)
        advance(len(chunk))
    return f"sha256:{digest.hexdigest()}", size


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return f"sha256:{hashlib.file_digest(file, 'sha256').hexdigest()}"


def link_into(source: Path, target: Path) -> None:
    """Put a file, link or empty folder at `target`, sharing a file's storage."""
    target.parent.mkdir(parents=True, exist_ok=True)
    if is_folder(source):
        target.mkdir(exist_ok=True)
    else:
        target.unlink(missing_ok=True)
        os.link(source, target, follow_symlinks=False)


def normalise_modes(tree: Path) -> None:
    """Make the tree as an engine would unpack it, whatever the builder's umask was."""
    for path in (tree, *entries(tree)):
        if not path.is_symlink():
            path.chmod(normal_mode(path.stat().st_mode))

"""The git repository that holds the corpus. It needs no git program."""

import fcntl
import os
import stat
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

from dulwich.index import Index, IndexEntry
from dulwich.object_store import iter_tree_contents
from dulwich.objects import Blob, Commit, ObjectID, ShaFile, Tree
from dulwich.pack import iter_sha1, write_pack_index, write_pack_objects
from dulwich.refs import HEADREF
from dulwich.repo import Repo

from potluck.errors import InfrastructureError

IDENTITY = b"Potluck coordinator <coordinator@potluck.invalid>"
FILE_MODE = 0o100644
MAX_PACKS = 64

Folders = Mapping[str, Mapping[str, bytes]]
"""Whole folders by path, each with its files by relative path."""


class Corpus:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        folder.mkdir(parents=True, exist_ok=True)
        self._lock = os.open(folder, os.O_RDONLY)
        fcntl.flock(self._lock, fcntl.LOCK_EX)
        if not (folder / ".git").exists():
            Repo.init(folder, default_branch=b"main").close()
        fcntl.flock(self._lock, fcntl.LOCK_UN)
        self._repo = Repo(folder)
        self._trees: dict[ObjectID, Tree] = {}

    def close(self) -> None:
        self._repo.close()
        os.close(self._lock)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Replicas on one machine take turns. The lock dies with its process."""
        fcntl.flock(self._lock, fcntl.LOCK_EX)
        try:
            yield
        finally:
            fcntl.flock(self._lock, fcntl.LOCK_UN)

    def head(self) -> ObjectID | None:
        return self._repo.refs.follow(HEADREF)[1]

    def _get(self, name: ObjectID) -> Any:
        return self._trees.get(name) or self._repo.object_store[name]

    def read(self, name: str) -> bytes | None:
        """A file at the top of the last commit."""
        head = self.head()
        root = self._get(self._get(head).tree) if head else Tree()
        return self._get(root[name.encode()][1]).data if name.encode() in root else None

    def commit(self, files: Mapping[str, bytes], folders: Folders, message: str) -> None:
        """Write these files, and make each folder hold just what is given. Hold `locked`."""
        edits: dict[str, Any] = dict(files)
        for name, data in files.items():
            _write(f"{self.folder}/{name}", data)
        for path, contents in folders.items():
            _mirror(f"{self.folder}/{path}", contents)
            _nest(edits, path, _Whole())
            for name, data in contents.items():
                _nest(edits, f"{path}/{name}", data)
        head = self.head()
        made: dict[ObjectID, ShaFile] = {}
        edited: dict[ObjectID, Tree] = {}
        commit = Commit()
        commit.tree = self._build(self._get(head).tree if head else None, edits, made, edited)
        commit.parents = [head] if head else []
        commit.author = commit.committer = IDENTITY
        commit.author_time = commit.commit_time = int(time.time())
        commit.author_timezone = commit.commit_timezone = 0
        commit.message = message.encode()
        self._add_pack([*made.values(), commit])
        self._move_head(head, commit.id)
        self._trees = edited

    def _add_pack(self, objects: Sequence[ShaFile]) -> bytes:
        """Return its name. The store's `add_objects` would read all of it back, twice."""
        store = self._repo.object_store
        name = iter_sha1(sorted(each.sha().digest() for each in objects))
        index = Path(store.pack_dir, f"pack-{name.decode()}.idx")
        if not index.exists():
            with _durably(index.with_suffix(".pack")) as file:
                places, checksum = write_pack_objects(
                    file, objects, store.object_format, deltify=False, compression_level=1
                )
            with _durably(index) as file:
                write_pack_index(file, sorted((k, *at) for k, at in places.items()), checksum)
        return name

    def _build(
        self,
        base: ObjectID | None,
        edits: dict[str, Any],
        made: dict[ObjectID, ShaFile],
        edited: dict[ObjectID, Tree],
    ) -> ObjectID:
        is_whole = isinstance(edits, _Whole)
        tree = Tree()
        if base and not is_whole:
            tree = self._get(base)
            self._trees.pop(base, None)  # it is about to stop being that tree
        for text, edit in edits.items():
            name = text.encode()
            if isinstance(edit, bytes):
                blob = Blob.from_string(edit)
                made[blob.id] = blob
                tree[name] = FILE_MODE, blob.id
            else:
                below = tree[name][1] if name in tree and stat.S_ISDIR(tree[name][0]) else None
                tree[name] = stat.S_IFDIR, self._build(below, edit, made, edited)
        made[tree.id] = tree
        if not is_whole:
            edited[tree.id] = tree
        return tree.id

    def _move_head(self, old: ObjectID | None, new: ObjectID) -> None:
        refs = self._repo.refs
        branch = Path(self._repo.commondir(), os.fsdecode(refs.follow(HEADREF)[0][-1]))
        _remove_stale_lock(branch)
        if not (refs.set_if_equals(HEADREF, old, new) if old else refs.add_if_new(HEADREF, new)):
            raise InfrastructureError("someone else committed to the corpus meanwhile")
        _sync_folder(branch.parent)  # the queue is about to record this commit as done

    def tidy(self) -> None:
        """Bring git's index up to date, which takes time in proportion to the corpus."""
        if head := self.head():
            _remove_stale_lock(Path(self._repo.index_path()))
            index = Index(self._repo.index_path(), read=False)
            for entry in iter_tree_contents(self._repo.object_store, self._get(head).tree):
                assert entry.path and entry.mode and entry.sha
                index[entry.path] = IndexEntry((0, 0), (0, 0), 0, 0, entry.mode, 0, 0, 0, entry.sha)
            index.write()

    def repack(self) -> None:
        """Each commit is a pack, and git slows with many, so fold the smallest into one."""
        packs = sorted(self._repo.object_store.packs, key=len)
        if len(packs) <= MAX_PACKS:
            return
        small = packs[: MAX_PACKS // 2]
        objects = {each.id: each for pack in small for each in pack.iterobjects()}
        kept = self._add_pack(list(objects.values()))
        doomed = [Path(pack.data.path) for pack in small if pack.name() != kept]
        self._repo.close()
        for file in doomed:
            file.with_suffix(".idx").unlink(missing_ok=True)
            file.unlink(missing_ok=True)
        self._repo = Repo(self.folder)


class _Whole(dict[str, Any]):
    """A folder that replaces what was there, where a plain dict only edits it."""


def _nest(edits: dict[str, Any], path: str, value: object) -> None:
    *parents, name = path.split("/")
    for parent in parents:
        edits = edits.setdefault(parent, type(edits)())
    edits[name] = value


def _sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    os.fsync(descriptor)
    os.close(descriptor)


@contextmanager
def _durably(path: Path) -> Iterator[BinaryIO]:
    """The file appears whole or not at all, even if the power fails."""
    partial = path.with_name("tmp_pack_potluck")
    with partial.open("wb") as file:
        yield file
        file.flush()
        os.fsync(file.fileno())
    partial.replace(path)
    _sync_folder(path.parent)


def _remove_stale_lock(file: Path) -> None:
    """Git's lock files outlive a killed process. A live one is held for a moment only."""
    lock = file.with_name(f"{file.name}.lock")
    with suppress(FileNotFoundError):
        if time.time() - lock.stat().st_mtime > 5:
            lock.unlink()


def _write(path: str, data: bytes) -> None:
    # Not emptied first: ext4 takes that for a file being replaced, and flushes it on closing.
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_NOFOLLOW, 0o666)
    with os.fdopen(descriptor, "wb") as file:
        file.write(data)
        file.truncate()


def _mirror(folder: str, files: Mapping[str, bytes]) -> None:
    """Make the checked-out folder match."""
    for parent, folders, names in os.walk(folder, topdown=False):
        below = parent[len(folder) + 1 :]
        for name in names:
            if f"{below}/{name}".lstrip("/") not in files:
                Path(parent, name).unlink()
        for name in folders:
            with suppress(OSError):
                Path(parent, name).rmdir()
    present = set()
    for name, data in files.items():
        if (parent := name.rpartition("/")[0]) not in present:
            present.add(parent)
            Path(folder, parent).mkdir(parents=True, exist_ok=True)
        _write(f"{folder}/{name}", data)

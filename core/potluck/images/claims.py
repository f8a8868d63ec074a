"""Homes share a store, so each records there which images it wants kept."""

import hashlib
import os
import secrets
from collections import defaultdict
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path

from potluck import paths

_HOME_LINK = "home"


def _short(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:16]


def _own_folder(root: Path) -> Path:
    return root / "claims" / _short(str(paths.state_dir()))


def _files(folder: Path) -> list[Path]:
    return [file for file in folder.glob("*") if file.name != _HOME_LINK]


def _read(file: Path) -> set[str]:
    with suppress(FileNotFoundError):
        return set(file.read_text().split())
    return set()


def _write(file: Path, digests: set[str]) -> None:
    draft = file.with_name(f"draft-{secrets.token_hex(8)}")
    draft.write_text("\n".join(sorted(digests)))
    draft.replace(file)


def own(root: Path, purpose: str) -> set[str]:
    return _read(_own_folder(root) / _short(purpose))


def claim(root: Path, purpose: str, digests: Iterable[str], *, keep_earlier: bool = False) -> None:
    """Say what this home needs for one purpose. The claim lasts as long as the home's folder."""
    home, folder, earlier = paths.state_dir(), _own_folder(root), own(root, purpose)
    if wanted := {*digests, *(earlier if keep_earlier else ())}:
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
    if wanted != earlier:
        folder.mkdir(parents=True, exist_ok=True)
        with suppress(FileExistsError):
            (folder / _HOME_LINK).symlink_to(home)
        _write(folder / _short(purpose), wanted)


def give_up(root: Path, digests: Collection[str]) -> None:
    for file in _files(_own_folder(root)):
        if (held := _read(file)) & {*digests}:
            _write(file, held - {*digests})


def _is_gone(home: Path) -> bool:
    try:
        home.stat()
    except OSError as error:  # a home that is closed to this user is still there
        return isinstance(error, FileNotFoundError)
    return False


def _links(root: Path) -> list[Path]:
    links = (folder / _HOME_LINK for folder in root.glob("claims/*"))
    return [link for link in links if link.is_symlink()]


def abandoned(root: Path) -> list[Path]:
    return [link.parent for link in _links(root) if _is_gone(link)]


def claimants(root: Path, given_up: Collection[str] = ()) -> dict[str, set[Path]]:
    """The homes that want each image, if this one no longer wanted those in `given_up`."""
    homes = defaultdict(set)
    for link in _links(root):
        if not _is_gone(link):
            for digest in set[str]().union(*map(_read, _files(link.parent))):
                if digest not in given_up or link.parent != _own_folder(root):
                    homes[digest].add(link.readlink())
    return dict(homes)

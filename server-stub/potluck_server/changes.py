"""What a plugin adds to the corpus, confined to its unit's own folder."""

import re
from typing import Any

from pydantic import Field

from potluck.errors import InputError
from potluck.seam import CorpusChange, Record

MAX_FILES = 1000
MAX_BYTES = 64 * 2**20
MAX_PATH_BYTES = 1000

# Git obeys files named .git*, under any spelling that some filesystem takes for the same.
_UNSAFE_PART = re.compile(r"(?i)^([. ]*|\.git.*|git~\d.*)$|[\\:]")


def is_safe_path(path: str) -> bool:
    return (
        path.isprintable()
        and len(path.encode()) <= MAX_PATH_BYTES
        and not any(_UNSAFE_PART.search(p) or len(p.encode()) > 255 for p in path.split("/"))
    )


class Change(Record):
    files: dict[str, bytes] = Field(default_factory=dict)
    units: tuple[dict[str, Any], ...] = ()


def confine(change: CorpusChange | None, beside: Change | None = None) -> Change:
    """Check a plugin's change. An audit's goes `beside` the first, and cannot replace its files."""
    if change is None:
        return Change()
    taken = beside.files if beside else {}
    files = {
        name: data.encode() if isinstance(data, str) else data
        for name, data in change.files.items()
        if name not in taken
    }
    if len(files) > MAX_FILES or sum(map(len, files.values())) > MAX_BYTES:
        raise InputError(f"the plugin's change is over {MAX_FILES} files or {MAX_BYTES >> 20} MB")
    names = {*files, *taken}
    for name in names:
        if not is_safe_path(name):
            raise InputError(f"the plugin may not write {name!r}: it is no plain relative path")
        if any(name[:at] in names for at, letter in enumerate(name) if letter == "/"):
            raise InputError(f"the plugin's change puts {name!r} inside a file")
    return Change(files=files, units=tuple(map(dict, change.units)))

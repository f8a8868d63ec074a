"""Tells the containers of this home's dead processes from everyone else's.

Each process labels its containers with a random name, and holds a lock on a file of that name.
"""

import fcntl
import os
import secrets
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path


@cache
def owner_name(folder: Path) -> str:
    name = secrets.token_hex(16)
    with suppress(OSError):  # without a record, its containers still end by themselves
        folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        folder.mkdir(exist_ok=True)
        fcntl.flock(os.open(folder / name, os.O_CREAT | os.O_WRONLY, 0o600), fcntl.LOCK_EX)
    return name


def dead_owners(folder: Path) -> Iterator[str]:
    """Each is forgotten when the next is asked for."""
    for record in folder.glob("*"):
        with suppress(OSError), record.open() as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            yield record.name
            record.unlink()

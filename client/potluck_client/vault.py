"""Where `potluck setup` keeps secrets, each under the one address that it may be sent to.

`secrets.json` (mode 0600) has an entry for each. The entry names an account in the system keyring
or, where the volunteer chose a file, holds the secret itself.
"""

import json
import os
import secrets
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Literal

from potluck import paths
from potluck.errors import InputError
from potluck.text import read_text
from potluck_client import system_keyring
from potluck_client.system_keyring import KeyringError

VERSION = 1
IN_KEYRING = "the system keyring"

Kind = Literal["api-key", "token"]
Entries = dict[str, dict[str, str]]


def vault_file() -> Path:
    return paths.config_dir() / "secrets.json"


def write_privately(path: Path, text: str) -> None:
    """Replace a file all at once with one that only its owner can read."""
    path = path.resolve()  # a link into a dotfiles folder stays a link
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    handle, draft = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    try:
        with os.fdopen(handle, "w", encoding="utf-8") as file:
            file.write(text)
            file.flush()
            os.fsync(handle)
        Path(draft).replace(path)
    finally:
        Path(draft).unlink(missing_ok=True)


def _entries() -> Entries:
    path = vault_file()
    if not paths.exists(path):
        return {}
    try:
        stored = json.loads(read_text(path))
        if stored["version"] > VERSION:
            raise InputError(f"{path}: written by a newer Potluck; upgrade this one")
        entries = {
            name: {place: str(entry[place])}
            for name, entry in stored["secrets"].items()
            for place in ["keyring" if "keyring" in entry else "secret"]
        }
    except ValueError, LookupError, TypeError, AttributeError:
        raise InputError(f"{path}: damaged; delete it and run `potluck setup`") from None
    if path.stat().st_mode & 0o077 and any("secret" in entry for entry in entries.values()):
        raise InputError(f"{path}: other users can read it; run `chmod 600 {path}`")
    return entries


def read(kind: Kind, url: str) -> tuple[str, str] | None:
    """The secret for this address, and where it is kept."""
    entry = _entries().get(f"{kind} {url}")
    if entry is None:
        return None
    if "secret" in entry:
        return entry["secret"], str(vault_file())
    try:
        return system_keyring.read(entry["keyring"]), IN_KEYRING
    except KeyringError as error:
        raise KeyringError(
            f"cannot read the {kind} for {url}: {error}; unlock it, or run `potluck setup`"
        ) from None


def store(given: Mapping[tuple[Kind, str], str], in_keyring: bool) -> None:
    """Store all of these or none."""
    before = _entries()
    added: Entries = {}
    try:
        for (kind, url), secret in given.items():
            name = f"{kind} {url}"
            # A new account each time: the old secret stands until the file names the new one.
            account = f"{name} {secrets.token_hex(4)}"
            if in_keyring:
                system_keyring.write(account, secret)
            added[name] = {"keyring": account} if in_keyring else {"secret": secret}
        stored = {"version": VERSION, "secrets": before | added}
        write_privately(vault_file(), json.dumps(stored, indent=2) + "\n")
    except BaseException:
        _forget(added)
        raise
    _forget({name: before[name] for name in added if name in before})


def _forget(entries: Entries) -> None:
    with suppress(KeyringError):
        for entry in entries.values():
            if "keyring" in entry:
                system_keyring.delete(entry["keyring"])

"""Picks a back end that has just been seen to work. There is no unsandboxed one."""

import os

from potluck.errors import InputError, LimitError, SandboxError
from potluck.images.build import ensure_image
from potluck.images.store import PREFIX, Image
from potluck.sandbox.base import Backend, Limits

PROBE_SECONDS = 60


def _open(name: str) -> Backend:
    if name == "docker":
        from potluck.sandbox.docker import Docker

        return Docker()
    from potluck.sandbox.bubblewrap import Bubblewrap

    return Bubblewrap(ensure_image("bubblewrap"))


def _probe(backend: Backend, image: Image) -> None:
    process = backend.start(image, [f"{PREFIX}/bin/bash", "-c", "echo $UID"], Limits())
    try:
        if process.exchange(b"", PROBE_SECONDS, until=None) != b"65534\n":
            raise SandboxError(process.last_words())
    finally:
        process.close()


def choose_backend(choice: str | None, image: Image) -> Backend:
    choice = choice or os.environ.get("POTLUCK_SANDBOX", "").strip() or "auto"
    if choice not in ("auto", "docker", "bubblewrap"):
        raise InputError(f"POTLUCK_SANDBOX is {choice!r}; use auto, docker or bubblewrap")
    failures = []
    for name in ("docker", "bubblewrap") if choice == "auto" else (choice,):
        try:
            backend = _open(name)
            _probe(backend, image)
        except (SandboxError, LimitError) as error:
            failures.append(f"\n  {name}: {error}")
        else:
            return backend
    raise SandboxError("no sandbox works here, and nothing runs without one:" + "".join(failures))

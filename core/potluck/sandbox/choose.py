"""Picks a back end that has just been seen to work. There is no unsandboxed one."""

import os
import platform

from potluck.errors import InputError, LimitError, SandboxError
from potluck.images.build import ensure_image
from potluck.images.store import PREFIX, Image
from potluck.sandbox.base import Backend, Limits
from potluck.sandbox.engine import find_engine
lazy from potluck.sandbox.bubblewrap import Bubblewrap
lazy from potluck.sandbox.docker import Docker

PROBE_SECONDS = 60
BACKENDS = ("docker", "bubblewrap")
SMALLEST_IMAGE = "bubblewrap"
"""Like every image it has a shell, which is all that a probe needs."""


def require_supported_platform() -> None:
    if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
        raise SandboxError(
            f"Potluck runs on Linux on x86-64, and this is {platform.system()} on "
            f"{platform.machine()}; use its container, with `docker run --platform linux/amd64`"
        )


def open_backend(name: str) -> Backend:
    if name == "docker":
        endpoint = find_engine()
        return Docker(endpoint)
    return Bubblewrap(ensure_image("bubblewrap"))


def probe(backend: Backend, image: Image) -> None:
    process = backend.start(image, [f"{PREFIX}/bin/bash", "-c", "echo $UID"], Limits())
    try:
        if process.exchange(b"", PROBE_SECONDS, until=None) != b"65534\n":
            raise SandboxError(process.last_words())
    except LimitError as error:
        raise SandboxError(f"a test of the sandbox {error}") from error
    finally:
        process.close()


def backends_to_try(choice: str | None) -> tuple[str, ...]:
    require_supported_platform()
    choice = choice or os.environ.get("POTLUCK_SANDBOX", "").strip() or "auto"
    if choice not in ("auto", *BACKENDS):
        raise InputError(f"POTLUCK_SANDBOX is {choice!r}; use auto, docker or bubblewrap")
    return BACKENDS if choice == "auto" else (choice,)


def choose_backend(choice: str | None, image: Image) -> Backend:
    failures = []
    for name in backends_to_try(choice):
        try:
            backend = open_backend(name)
            probe(backend, image)
        except SandboxError as error:
            failures.append(f"\n  {name}: {error}")
        else:
            return backend
    raise SandboxError(
        f"no sandbox works here, and nothing runs without one:{''.join(failures)}\n"
        "`potluck doctor` names each fix"
    )

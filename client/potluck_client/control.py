"""How commands reach the daemon of a home. `status` must be quick, so this imports little."""

import fcntl
import json
import os
import socket
import struct
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from enum import StrEnum
from pathlib import Path
from typing import Any

from potluck import paths
from potluck.errors import InfrastructureError, InputError

VERSION = 1
ANSWER_SECONDS = 10

Report = dict[str, Any]


class Mode(StrEnum):
    WORK = "work"
    PAUSE = "pause"
    DRAIN = "drain"


class Request(StrEnum):
    STATUS = "status"
    STEER = "steer"  # the stored mode has been written again


def steered_home() -> Path:
    """Root steers the service that it installed, unless told of another home."""
    if os.geteuid() == 0 and not os.environ.get("POTLUCK_HOME") and paths.SYSTEM_HOME.is_dir():
        own = paths.state_dir()
        return own if ask(own, Request.STATUS) else paths.SYSTEM_HOME
    return paths.state_dir()


def _versioned(data: bytes, source: object) -> Report:
    fields: Report = json.loads(data)
    if fields["version"] > VERSION:
        raise InputError(f"{source} is from a newer Potluck; upgrade this one")
    return fields


def read_mode(home: Path) -> Mode:
    file = home / "mode.json"
    try:
        return Mode(_versioned(file.read_bytes(), file)["mode"])
    except FileNotFoundError:
        return Mode.WORK
    except ValueError, LookupError, TypeError:
        raise InputError(f"{file} is damaged; run `potluck resume` or `potluck pause`") from None


def write_mode(home: Path, mode: Mode) -> None:
    if mode is Mode.WORK:
        (home / "mode.json").unlink(missing_ok=True)
        return
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=home) as folder:
        with Path(folder, "mode").open("x") as file:
            json.dump({"version": VERSION, "mode": mode}, file)
            file.flush()
            os.fchmod(file.fileno(), 0o644)  # root may be writing it for the service's user
            os.fsync(file.fileno())
        Path(folder, "mode").replace(home / "mode.json")


@contextmanager
def _address(home: Path) -> Iterator[str]:
    # Through a descriptor, because a socket's path may have only 107 bytes.
    folder = os.open(home, os.O_RDONLY)
    try:
        yield f"/proc/self/fd/{folder}/daemon.sock"
    finally:
        os.close(folder)


def ask(home: Path, request: Request) -> Report | None:
    """The daemon's report, or None if none runs in this home."""
    try:
        with _address(home) as address, socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(ANSWER_SECONDS)
            connection.connect(address)
            connection.sendall(request.encode())
            answer = connection.makefile("rb").read()
    except FileNotFoundError, ConnectionError:
        return None
    except PermissionError:
        raise InputError(f"{home} is another user's; only they can reach its daemon") from None
    except TimeoutError:
        raise InfrastructureError(f"the daemon of {home} does not answer; restart it") from None
    return _versioned(answer, "the running daemon") if answer else None


@contextmanager
def own_home(home: Path) -> Iterator[socket.socket]:
    """Become the home's one daemon, and yield the socket on which commands arrive."""
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    with (home / "daemon.lock").open("a") as lock, socket.socket(socket.AF_UNIX) as listener:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InfrastructureError(
                f"a daemon already runs in {home}; see `potluck status`, or set another "
                "POTLUCK_HOME"
            ) from None
        (home / "daemon.sock").unlink(missing_ok=True)
        os.fchmod(listener.fileno(), 0o600)
        with _address(home) as address:
            listener.bind(address)
        listener.listen()
        try:
            yield listener
        finally:
            listener.shutdown(socket.SHUT_RDWR)


def serve(listener: socket.socket, answer: Callable[[Request], Report]) -> None:
    """Answer this user and root, until the socket is shut."""
    while True:
        try:
            connection, _ = listener.accept()
        except OSError:
            return
        with connection, suppress(OSError, ValueError):
            peer = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
            if struct.unpack("iII", peer)[1] in (0, os.geteuid()):
                connection.settimeout(1)
                report = answer(Request(connection.recv(64).decode()))
                connection.sendall(json.dumps({"version": VERSION, **report}).encode())

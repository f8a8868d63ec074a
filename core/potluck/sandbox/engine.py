"""Finds the container engine, and says what is wrong when there is none to use."""

import json
import os
import shutil
import socket
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from hashlib import sha256
from pathlib import Path

from potluck.errors import SandboxError

SYSTEM_SOCKET = "/var/run/docker.sock"

preferred_host: str | None = None
"""The `docker_host` setting, for commands that read the volunteer's settings."""


class State(StrEnum):
    """Most telling first."""

    RUNNING = "running"
    DENIED = "denied"
    STOPPED = "stopped"
    MISSING = "missing"


@dataclass(frozen=True)
class Endpoint:
    host: str
    source: str
    program: str = ""
    """What is installed where this socket should be."""
    start: str = "start the engine"

    @property
    def path(self) -> Path | None:
        return Path(self.host.removeprefix("unix://")) if self.host.startswith("unix://") else None


class EngineError(SandboxError):
    def __init__(self, state: State, message: str) -> None:
        super().__init__(f"{state}: {message}")
        self.state = state


def _active_context(environ: Mapping[str, str]) -> Endpoint | None:
    folder = Path(environ.get("DOCKER_CONFIG") or Path(environ.get("HOME", "/"), ".docker"))
    try:
        name = environ.get("DOCKER_CONTEXT") or json.loads(
            (folder / "config.json").read_bytes()
        ).get("currentContext")
        if name in (None, "", "default"):
            return None
        meta = folder / "contexts/meta" / sha256(name.encode()).hexdigest() / "meta.json"
        host = json.loads(meta.read_bytes())["Endpoints"]["docker"]["Host"]
        return Endpoint(host, f"the Docker context {name}")
    except OSError, ValueError, LookupError, AttributeError:
        return None


def candidates(environ: Mapping[str, str]) -> list[Endpoint]:
    """An engine that was chosen by name is the only candidate: no other stands in for it."""
    for host, source in (
        (preferred_host or environ.get("POTLUCK_DOCKER_HOST"), "the docker_host setting"),
        (environ.get("DOCKER_HOST"), "DOCKER_HOST"),
    ):
        if host := (host or "").strip():
            return [Endpoint(f"unix://{host}" if host.startswith("/") else host, source)]
    if context := _active_context(environ):
        return [context]
    runtime = environ.get("XDG_RUNTIME_DIR") or f"/run/user/{os.geteuid()}"
    user, system = "run `systemctl --user start {}`", "run `sudo systemctl start {}`"
    return [
        Endpoint(f"unix://{SYSTEM_SOCKET}", "Docker", "dockerd", system.format("docker")),
        Endpoint(f"unix://{runtime}/docker.sock", "rootless Docker", "", user.format("docker")),
        Endpoint(
            f"unix://{runtime}/podman/podman.sock",
            "rootless Podman",
            "podman",
            user.format("podman.socket"),
        ),
        Endpoint("unix:///run/podman/podman.sock", "Podman", "", system.format("podman.socket")),
    ]


def state_of(endpoint: Endpoint) -> State:
    if endpoint.path is None:
        return State.RUNNING  # an engine on the network is judged by its answer
    try:
        with socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(5)
            connection.connect(str(endpoint.path))
    except PermissionError:
        # A closed folder hides whether there is any socket.
        return State.DENIED if os.access(endpoint.path, os.F_OK) else State.MISSING
    except OSError:
        installed = endpoint.program and shutil.which(endpoint.program)
        return State.STOPPED if installed or endpoint.path.is_socket() else State.MISSING
    return State.RUNNING


def advice(endpoint: Endpoint, state: State, in_container: bool) -> str:
    place = f"{endpoint.path} ({endpoint.source})"
    if state is State.DENIED and endpoint.path:
        group = endpoint.path.stat().st_gid
        fix = (
            f"add `--group-add {group}` to `docker run`, and under SELinux "
            "`--security-opt label=disable`"
            if in_container
            else f"join its group with `sudo usermod -aG {group} $USER` and log in again, which "
            "gives you root's powers; or use rootless Podman"
        )
        return f"this user may not open {place}; {fix}"
    if in_container:
        return (
            f"no engine answers at {endpoint.path}; start the container with "
            f"`-v {SYSTEM_SOCKET}:{SYSTEM_SOCKET}`"
        )
    if state is State.STOPPED:
        return f"nothing answers at {place}; {endpoint.start}"
    return f"there is no engine at {place}; install Docker or Podman, or start yours"


def find_engine(endpoints: Sequence[Endpoint] | None = None) -> Endpoint:
    found = []
    for endpoint in endpoints or candidates(os.environ):
        if not endpoint.host.startswith(("unix://", "tcp://", "http://")) or (
            endpoint.path is None and os.environ.get("DOCKER_TLS_VERIFY")
        ):
            raise SandboxError(
                f"{endpoint.source} names {endpoint.host}, and only Unix sockets and plain TCP are "
                f"supported; forward a remote engine with `ssh -L /tmp/engine.sock:{SYSTEM_SOCKET}`"
            )
        if (state := state_of(endpoint)) is State.RUNNING:
            return endpoint
        found.append((state, endpoint))
    state, endpoint = min(found, key=lambda each: list(State).index(each[0]))
    raise EngineError(state, advice(endpoint, state, bool(os.environ.get("POTLUCK_CONTAINER"))))

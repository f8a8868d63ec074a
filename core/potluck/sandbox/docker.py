"""Sandboxes as containers, through the API that Docker and Podman share."""

import hashlib
import os
import re
import resource
import socket
import threading
import time
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any

import docker
import docker.errors
from docker.models.containers import Container
from docker.types import LogConfig, Ulimit

from potluck import paths
from potluck.errors import LimitError, SandboxError
from potluck.images.engine import ensure_loaded
from potluck.images.store import PREFIX, Image
from potluck.sandbox import leftovers
from potluck.sandbox.base import NOBODY, Limits, Process
from potluck.sandbox.engine import Endpoint

HOME_LABEL = "org.potluck.home"
OWNER_LABEL = "org.potluck.owner"
HEARTBEAT_SECONDS = 6
ORPHAN_SECONDS = 25
_STREAM_HEADER_BYTES = 8

# An engine keeps a container running when its client dies, so the first process in each is a
# keeper, which ends it once our heartbeats stop. The engine then removes it at once, exit code and
# all, so the keeper reports how the program ended. It counts turns, not time, to sit out a suspend.
_KEEPER = r"""
exec 4<&0 5>&1 6>&2 2>/dev/null
trap : {1..16} {18..64}
trap 'silent=0' USR1
exec 3< <(
  (echo 1000 >/proc/self/oom_score_adj; exec "${@:2}" <&4 >&5 2>&6 4<&- 5>&- 6>&-)
  echo $?
)
until read -t 1 -u 3 code; do
  (( $? > 128 )) || break
  (( ++silent < $1 )) || exit
done
kill -9 -1
for events in /sys/fs/cgroup/memory{.events,/memory.oom_control}; do
  while read name count; do [[ $name = oom_kill ]] && killed=$count; done <$events
done
printf '\0ended %d %d\0' ${code:-137} ${killed:-0} >&6
"""
_KEEPER_PROCESSES = 2
# Of all sandboxes together. Podman's own default is more than some machines let it grant.
_ALL_PROCESSES = min(2**14, resource.getrlimit(resource.RLIMIT_NPROC)[1] % 2**64)
_ENDING = re.compile(rb"\0ended (\d{1,3}) (\d{1,9})\0(?!.*\0ended )", re.DOTALL)
_ENGINE_ERRORS = docker.errors.DockerException, OSError

_living: weakref.WeakSet[_Container] = weakref.WeakSet()
_living_lock = threading.Lock()


def _containers() -> list[_Container]:
    with _living_lock:
        return list(_living)


def _keep_alive() -> None:
    while True:
        time.sleep(HEARTBEAT_SECONDS)
        for container in _containers():
            threading.Thread(target=container.beat, daemon=True).start()


@cache
def _start_heartbeat() -> None:
    threading.Thread(target=_keep_alive, name="heartbeat", daemon=True).start()


@contextmanager
def _engine_errors(doing: str) -> Iterator[None]:
    try:
        yield
    except _ENGINE_ERRORS as error:
        raise SandboxError(f"the container engine failed to {doing}: {error}") from error


def missing_limits(info: dict[str, Any]) -> list[str]:
    """An engine that cannot apply a limit drops it with no more than a warning."""
    names = {"MemoryLimit": "memory", "PidsLimit": "process"}
    return [name for key, name in names.items() if info.get(key) is False]


class Docker:
    name = "docker"

    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint
        _start_heartbeat()
        with _engine_errors(f"answer at {endpoint.host}"):
            self._client = docker.DockerClient(endpoint.host, timeout=60)
            info = self._client.info()
            is_podman = "Podman" in str(self._client.version().get("Components"))
        # runc gives a tmpfs the mode of the folder under it, which only its owner may write to.
        self._tmp_owner = "U" if is_podman else f"uid={NOBODY},gid={NOBODY}"
        # Each engine makes these writable, even in a read-only container.
        self._covered = "/dev/mqueue", *(("/run", "/var/tmp") if is_podman else ())
        if missing := missing_limits(info):
            raise SandboxError(
                f"the engine cannot apply {' or '.join(missing)} limits. A rootless one needs "
                "cgroup v2, and `Delegate=cpu memory pids` under [Service] in "
                "/etc/systemd/system/user@.service.d/delegate.conf"
            )
        self.limits_cpu = bool(info.get("CpuCfsQuota") and info.get("CPUShares"))
        records = paths.state_dir() / "sandboxes"
        self._labels = {
            HOME_LABEL: hashlib.sha256(bytes(paths.state_dir())).hexdigest()[:16],
            OWNER_LABEL: leftovers.owner_name(records),
        }
        self._loaded: dict[str, str] = {}
        self._loading = threading.Lock()
        with _engine_errors("list leftover sandboxes"):
            for owner in leftovers.dead_owners(records):
                owned = {"label": f"{OWNER_LABEL}={owner}"}
                for leftover in self._client.api.containers(all=True, filters=owned):
                    with suppress(docker.errors.APIError):  # it may be ending by itself
                        self._client.api.remove_container(leftover["Id"], force=True)

    def new_cpu_seconds(self) -> float:
        """What this process's containers have used since the last call."""
        for container in _containers():
            container.measure()
        with _living_lock:
            seconds, _Container.unreported_seconds = _Container.unreported_seconds, 0
        return seconds

    def _priority(self) -> dict[str, Any]:
        """A container inherits nothing from us, so pass on that we run in the background."""
        if os.nice(0) > 0 and self.limits_cpu:
            return {"cpu_shares": 2, "cpu_period": 100_000, "cpu_quota": 100_000}
        return {}

    def _engine_id(self, image: Image) -> str:
        """Load the image if the engine lacks it, and refuse one that only borrows its tag."""
        with self._loading, _engine_errors(f"load the image {image.name}"):
            if image.digest not in self._loaded:
                self._loaded[image.digest] = ensure_loaded(self.endpoint.host, image)
            return self._loaded[image.digest]

    def start(self, image: Image, command: Sequence[str], limits: Limits) -> Process:
        engine_id = self._engine_id(image)
        keeper = f"{PREFIX}/bin/bash", "--norc", "-c", _KEEPER, "sandbox", str(ORPHAN_SECONDS)
        try:
            with _engine_errors("create a sandbox"):
                container = self._client.containers.create(
                    engine_id,
                    entrypoint=[*keeper, *command],
                    auto_remove=True,
                    user=f"{NOBODY}:{NOBODY}",
                    hostname="sandbox",
                    working_dir="/tmp",
                    stdin_open=True,
                    use_config_proxy=False,  # proxy addresses may hold passwords
                    labels=self._labels,
                    network_mode="none",
                    ipc_mode="none",
                    read_only=True,
                    cap_drop=["ALL"],
                    security_opt=["no-new-privileges"],
                    tmpfs={
                        "/tmp": f"size={limits.tmp_mb}m,mode=1777,exec,{self._tmp_owner}",
                        **dict.fromkeys(self._covered, "ro,size=4k"),
                    },
                    mem_limit=limits.memory_mb * 2**20,
                    memswap_limit=limits.memory_mb * 2**20,
                    pids_limit=limits.processes + _KEEPER_PROCESSES,
                    ulimits=[
                        Ulimit(name="core", soft=0, hard=0),
                        Ulimit(name="msgqueue", soft=0, hard=0),
                        Ulimit(name="nofile", soft=1024, hard=1024),
                        Ulimit(name="nproc", soft=_ALL_PROCESSES, hard=_ALL_PROCESSES),
                    ],
                    log_config=LogConfig(type="none"),
                    **self._priority(),
                )
        except SandboxError:
            self._loaded.clear()  # it may have been pruned
            raise
        return _Container(container, limits)


class _Container(Process):
    unreported_seconds = 0.0

    def __init__(self, container: Container, limits: Limits) -> None:
        self._container = container
        self._pending = bytearray()
        self._ending: tuple[int, ...] | None = None
        self._cpu_seconds, self._measured = 0.0, time.monotonic()
        try:
            with _engine_errors("start a sandbox"):
                attachment: Any = container.attach_socket(
                    params={"stdin": 1, "stdout": 1, "stderr": 1, "stream": 1}
                )
                # Closing the socket alone leaves its response to fail noisily when collected.
                with attachment._response:
                    self._socket = socket.socket(fileno=socket.dup(attachment.fileno()))
                container.start()
        except SandboxError:
            self._remove()
            raise
        super().__init__(limits, self._socket.fileno(), [self._socket.fileno()])
        with _living_lock:
            _living.add(self)

    def beat(self) -> None:
        with suppress(*_ENGINE_ERRORS):
            self._container.kill("SIGUSR1")

    def measure(self) -> None:
        with suppress(*_ENGINE_ERRORS, LookupError):
            stats: Any = self._container.stats(stream=False, one_shot=True)
            total = stats["cpu_stats"]["cpu_usage"]["total_usage"] / 10**9
            with _living_lock:
                _Container.unreported_seconds += max(0, total - self._cpu_seconds)
            self._cpu_seconds, self._measured = total, time.monotonic()

    def _receive(self, descriptor: int, data: bytes) -> None:
        # The engine interleaves both streams, each piece behind its stream's number and its size.
        self._pending += data
        while len(self._pending) >= (
            end := _STREAM_HEADER_BYTES + int.from_bytes(self._pending[4:8], "big")
        ):
            stream = self.stdout if self._pending[0] == 1 else self.stderr
            stream += self._pending[_STREAM_HEADER_BYTES:end]
            del self._pending[:end]
        if not data and (ending := _ENDING.search(bytes(self.stderr))):
            self._ending = tuple(map(int, ending.groups()))
            del self.stderr[ending.start() : ending.end()]

    def _close_stdin(self) -> None:
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_WR)

    def _watch(self) -> None:
        """The engine's cgroup enforces every limit."""

    def exit_code(self) -> int:
        if self._ending is None:
            raise SandboxError("a sandbox was stopped from outside, or its engine was")
        code, killed_for_memory = self._ending
        if killed_for_memory:
            raise LimitError(f"used more than {self.limits.memory_mb} MB of memory")
        return code

    def kill(self) -> None:
        with _living_lock:
            if self in _living:  # too late to ask, so count it as busy since it was last measured
                _Container.unreported_seconds += min(10, time.monotonic() - self._measured)
            _living.discard(self)
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        self._remove()

    def _remove(self) -> None:
        with suppress(*_ENGINE_ERRORS):
            self._container.remove(force=True)

    def close(self) -> None:
        self.kill()
        self._socket.close()

"""Sandboxes as containers, through the API that Docker and Podman share."""

import hashlib
import socket
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import docker
import docker.errors
from docker.models.containers import Container
from docker.types import LogConfig, Ulimit

from potluck import paths
from potluck.errors import ImageError, LimitError, SandboxError
from potluck.images.archive import stream_archive
from potluck.images.progress import progress_bar
from potluck.images.store import Image
from potluck.sandbox.base import NOBODY, Limits, Process

HOME_LABEL = "org.potluck.home"
LOAD_SECONDS = 3600
_STREAM_HEADER_BYTES = 8


@contextmanager
def _engine_errors(doing: str) -> Iterator[None]:
    try:
        yield
    except (docker.errors.DockerException, OSError) as error:
        raise SandboxError(f"the container engine failed to {doing}: {error}") from error


class Docker:
    name = "docker"

    def __init__(self) -> None:
        with _engine_errors("answer"):
            self._client = docker.from_env(timeout=60)
        self._home = hashlib.sha256(bytes(paths.state_dir())).hexdigest()[:16]
        self._loaded: dict[str, str] = {}
        self._loading = threading.Lock()

    def _engine_id(self, image: Image) -> str:
        """Load the image if the engine lacks it, and refuse one that only borrows its tag."""
        with self._loading, _engine_errors(f"load the image {image.name}"):
            if image.digest not in self._loaded:
                try:
                    found = self._client.images.get(image.tag)
                except docker.errors.ImageNotFound:
                    self._load(image)
                    found = self._client.images.get(image.tag)
                if found.attrs["RootFS"]["Layers"] != list(image.layers):
                    raise ImageError(
                        f"the engine's {image.tag} is not the pinned image {image.digest}; "
                        f"remove it with `docker rmi {image.tag}`"
                    )
                self._loaded[image.digest] = str(found.id)
            return self._loaded[image.digest]

    def _load(self, image: Image) -> None:
        with progress_bar(f"Loading {image.name} into the engine", image.size) as advance:
            archive: Any = stream_archive(image, advance)  # sent in chunks, whatever the stubs say
            docker.from_env(timeout=LOAD_SECONDS).images.load(archive)

    def start(self, image: Image, command: Sequence[str], limits: Limits) -> Process:
        engine_id = self._engine_id(image)
        try:
            with _engine_errors("create a sandbox"):
                container = self._client.containers.create(
                    engine_id,
                    entrypoint=list(command),
                    user=f"{NOBODY}:{NOBODY}",
                    hostname="sandbox",
                    working_dir="/tmp",
                    stdin_open=True,
                    use_config_proxy=False,  # proxy addresses may hold passwords
                    labels={HOME_LABEL: self._home},
                    network_mode="none",
                    ipc_mode="none",
                    read_only=True,
                    cap_drop=["ALL"],
                    security_opt=["no-new-privileges"],
                    tmpfs={"/tmp": f"size={limits.tmp_mb}m,mode=1777"},
                    mem_limit=limits.memory_mb * 2**20,
                    memswap_limit=limits.memory_mb * 2**20,
                    pids_limit=limits.processes,
                    ulimits=[
                        Ulimit(name="core", soft=0, hard=0),
                        Ulimit(name="nofile", soft=1024, hard=1024),
                    ],
                    log_config=LogConfig(type="none"),
                )
        except SandboxError:
            self._loaded.clear()  # it may have been pruned
            raise
        return _Container(container, limits)


class _Container(Process):
    def __init__(self, container: Container, limits: Limits) -> None:
        self._container = container
        self._pending = bytearray()
        try:
            with _engine_errors("start a sandbox"):
                attachment: Any = container.attach_socket(
                    params={"stdin": 1, "stdout": 1, "stderr": 1, "stream": 1}
                )
                self._attachment = attachment
                self._socket = socket.socket(fileno=socket.dup(attachment.fileno()))
                container.start()
        except SandboxError:
            self._remove()
            raise
        super().__init__(limits, self._socket.fileno(), [self._socket.fileno()])

    def _receive(self, descriptor: int, data: bytes) -> None:
        # The engine interleaves both streams, each piece behind its stream's number and its size.
        self._pending += data
        while len(self._pending) >= (
            end := _STREAM_HEADER_BYTES + int.from_bytes(self._pending[4:8], "big")
        ):
            stream = self.stdout if self._pending[0] == 1 else self.stderr
            stream += self._pending[_STREAM_HEADER_BYTES:end]
            del self._pending[:end]

    def _close_stdin(self) -> None:
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_WR)

    def _watch(self) -> None:
        """The engine's cgroup enforces every limit."""

    def exit_code(self) -> int:
        with _engine_errors("report on a sandbox"):
            code: int = self._container.wait(timeout=10)["StatusCode"]
            self._container.reload()
        if self._container.attrs["State"].get("OOMKilled"):
            raise LimitError(f"used more than {self.limits.memory_mb} MB of memory")
        return code

    def kill(self) -> None:
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        self._remove()

    def _remove(self) -> None:
        with suppress(docker.errors.DockerException, OSError):
            self._container.remove(force=True)

    def close(self) -> None:
        self.kill()
        self._socket.close()
        self._attachment.close()

"""The one way to run a sandboxed program: once, or kept warm between calls."""

import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import BinaryIO, Self

from potluck.errors import ImageError, LimitError, SandboxError
from potluck.images.build import ensure_image
from potluck.images.store import Image
from potluck.sandbox import frames
from potluck.sandbox.base import Backend, Completed, Process, Program
from potluck.sandbox.choose import choose_backend

START_SECONDS = 600
MAX_IDLE = 16


@dataclass(eq=False)
class _Warm:
    program: Program
    process: Process
    affinities: deque[str] = field(default_factory=lambda: deque(maxlen=4))
    idle_since: float = 0


@dataclass
class _Held:
    """An image that cannot be pruned while `file` is open."""

    image: Image
    file: BinaryIO
    used: float = 0


class Sandboxes:
    """Safe to share between threads. Images are built, and the back end chosen, on first use."""

    def __init__(self, backend: str | None = None) -> None:
        self._choice = backend
        self._backend: Backend | None = None
        self._images: dict[str, _Held] = {}
        self._preparing = threading.RLock()
        self._lock = threading.Lock()
        self._running: dict[Process, str] = {}
        self._idle: list[_Warm] = []
        self._closed = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def image(self, reference: str) -> Image:
        with self._lock:
            if held := self._images.get(reference):
                held.used = time.monotonic()
                return held.image
        with self._preparing:
            if reference not in self._images:
                image = ensure_image(reference)
                if (file := image.hold()) is None:
                    raise ImageError(f"the image {image.digest} has just been pruned")
                with self._lock:
                    self._images[reference] = _Held(image, file, time.monotonic())
        return self.image(reference)

    def digest(self, reference: str) -> str:
        return self.image(reference).digest

    def backend(self, reference: str) -> Backend:
        """The back end in use. The first call tries it on this image."""
        if self._backend is None:  # once it is chosen, nobody waits for another image's build
            with self._preparing:
                self._backend = self._backend or choose_backend(self._choice, self.image(reference))
        return self._backend

    def run(self, program: Program, stdin: bytes = b"", *, seconds: float) -> Completed:
        """Run to the end in a fresh sandbox. Raises LimitError past a limit."""
        process = self._start(program)
        try:
            stdout = process.exchange(stdin, seconds, until=None) or b""
            self._require_open()
            return Completed(process.exit_code(), stdout, bytes(process.stderr))
        finally:
            self._discard(process)

    def call(
        self, program: Program, parts: Sequence[bytes], *, seconds: float, affinity: str = ""
    ) -> list[bytes]:
        """Exchange one frame with a warm copy of the program. Raises LimitError past a limit.

        Calls with the same `affinity` go to the same copy when it is free.
        """
        request = frames.pack(parts)
        # One death may be the machine's doing. A second, in a fresh sandbox, is the request's.
        for fresh in (False, True):
            copy = self._warm_up(program) if fresh else self._take(program, affinity)
            try:
                reply = copy.process.exchange(request, seconds, frames.is_whole)
            except BaseException:
                self._discard(copy.process)
                raise
            if reply is not None:
                self._put_back(copy, affinity)
                return frames.unpack(reply)
            self._discard(copy.process)
        self._require_open()
        raise LimitError(f"crashed its sandbox twice: {copy.process.last_words()}")

    def release_idle(self, seconds: float = 0) -> None:
        """Stop the warm programs that have not been used for this long, and let go of images."""
        now = time.monotonic()
        self._release(lambda copy: now - copy.idle_since >= seconds)
        with self._lock:
            for reference in self._images.keys() - {*self._running.values()}:
                # A bundled image stays: looked up again after an upgrade, it could be another.
                can_go = self._closed or reference.startswith("sha256:")
                if can_go and now - self._images[reference].used >= seconds:
                    self._images.pop(reference).file.close()

    def close(self) -> None:
        """Stop everything. Calls in progress raise SandboxError."""
        self._closed = True
        self.release_idle()
        for process in list(self._running):
            process.kill()

    def _require_open(self) -> None:
        if self._closed:
            raise SandboxError("the sandboxes were shut down")

    def _start(self, program: Program) -> Process:
        self._require_open()
        backend = self.backend(program.image)
        process = backend.start(self.image(program.image), program.command, program.limits)
        with self._lock:
            self._running[process] = program.image
        if self._closed:
            process.kill()
        return process

    def _discard(self, process: Process) -> None:
        with self._lock:
            del self._running[process]
        process.close()

    def _warm_up(self, program: Program) -> _Warm:
        process = self._start(program)
        try:
            if process.exchange(b"", START_SECONDS, frames.is_whole) is None:
                raise SandboxError(f"{program.command[0]} did not start: {process.last_words()}")
        except BaseException as error:
            self._discard(process)
            if isinstance(error, LimitError):
                raise SandboxError(f"{program.command[0]} did not start: {error}") from error
            raise
        return _Warm(program, process)

    def _take(self, program: Program, affinity: str) -> _Warm:
        with self._lock:
            if free := [copy for copy in self._idle if copy.program == program]:
                copy = max(free, key=lambda copy: (affinity in copy.affinities, copy.idle_since))
                self._idle.remove(copy)
                return copy
        return self._warm_up(program)

    def _put_back(self, copy: _Warm, affinity: str) -> None:
        if affinity not in copy.affinities:
            copy.affinities.append(affinity)
        copy.idle_since = time.monotonic()
        with self._lock:
            self._idle.append(copy)
            surplus = self._idle[:-MAX_IDLE]
        if surplus:
            self._release(surplus.__contains__)

    def _release(self, chosen: Callable[[_Warm], bool]) -> None:
        with self._lock:
            released = list(filter(chosen, self._idle))
            self._idle = [copy for copy in self._idle if copy not in released]
        for copy in released:
            self._discard(copy.process)

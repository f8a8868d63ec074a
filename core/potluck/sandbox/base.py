"""What every sandbox back end provides, and the deadline and output cap that they share."""

import os
import select
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Protocol

from potluck.errors import LimitError
from potluck.images.store import Image

NOBODY = 65534
WATCH_SECONDS = 0.25
STDERR_BYTES = 16 * 2**10
READ_BYTES = 2**16


@dataclass(frozen=True)
class Limits:
    memory_mb: int = 1024
    processes: int = 64
    """Threads count too."""
    tmp_mb: int = 64
    """The size of /tmp, the only place that can be written."""
    output_mb: int = 16
    """For one reply, or one run."""


@dataclass(frozen=True)
class Program:
    image: str
    """A bundled image's name, or the digest of one in the store."""
    command: tuple[str, ...]
    limits: Limits = Limits()


@dataclass(frozen=True)
class Completed:
    exit_code: int
    stdout: bytes
    stderr: bytes
    """Only its end."""


class Process(ABC):
    """A running sandbox, reached through its standard streams alone."""

    def __init__(self, limits: Limits, stdin: int, outputs: Iterable[int]) -> None:
        self.limits = limits
        self.stdout = bytearray()
        self.stderr = bytearray()
        self._stdin = stdin
        self._open_outputs = set(outputs)
        os.set_blocking(stdin, False)

    @abstractmethod
    def _receive(self, descriptor: int, data: bytes) -> None:
        """Add what was read to `stdout` or `stderr`."""

    @abstractmethod
    def _close_stdin(self) -> None: ...

    @abstractmethod
    def _watch(self) -> None:
        """Raise LimitError for any limit that the back end has to measure itself."""

    @abstractmethod
    def exit_code(self) -> int:
        """Call only once the output has ended."""

    @abstractmethod
    def kill(self) -> None:
        """End every process in the sandbox, so that a thread waiting on it returns."""

    @abstractmethod
    def close(self) -> None:
        """Kill it, and release everything that it holds."""

    def exchange(
        self, data: bytes, seconds: float, until: Callable[[bytearray], bool] | None
    ) -> bytes | None:
        """Send `data`, and return the output once `until` holds, or None if it ends before.

        With no `until`, close the input after `data` and read to the end.
        """
        now = time.monotonic()
        deadline, next_watch = now + seconds, now + WATCH_SECONDS
        unsent: memoryview | None = memoryview(data)
        while self._open_outputs and not (until and until(self.stdout)):
            if unsent is not None and not unsent:
                unsent = None
                if until is None:
                    self._close_stdin()
            now = time.monotonic()
            if now >= deadline:
                raise LimitError(f"ran out of time after {seconds:.3g} s")
            if now >= next_watch:
                self._watch()
                next_watch = now + WATCH_SECONDS
            unsent = self._transfer(unsent, min(deadline, next_watch) - now)
        if until and not until(self.stdout):
            return None
        output, self.stdout = bytes(self.stdout), bytearray()
        return output

    def _transfer(self, unsent: memoryview | None, seconds: float) -> memoryview | None:
        wanted = dict.fromkeys(self._open_outputs, select.POLLIN)
        if unsent:
            wanted[self._stdin] = wanted.get(self._stdin, 0) | select.POLLOUT
        poller = select.poll()
        for descriptor, events in wanted.items():
            poller.register(descriptor, events)
        for descriptor, events in poller.poll(seconds * 1000):
            if unsent and descriptor == self._stdin and events != select.POLLIN:
                try:
                    unsent = unsent[os.write(descriptor, unsent) :]
                except ConnectionError:
                    unsent = None  # it stopped reading; its output says why
            if descriptor in self._open_outputs and events != select.POLLOUT:
                self._read(descriptor)
        return unsent

    def _read(self, descriptor: int) -> None:
        try:
            data = os.read(descriptor, READ_BYTES)
        except ConnectionError:
            data = b""
        if not data:
            self._open_outputs.remove(descriptor)
        self._receive(descriptor, data)
        del self.stderr[:-STDERR_BYTES]
        if len(self.stdout) > self.limits.output_mb * 2**20:
            raise LimitError(f"wrote more than {self.limits.output_mb} MB of output")

    def last_words(self) -> str:
        return self.stderr[-600:].decode(errors="replace").strip() or "it gave no message"


class Backend(Protocol):
    name: str

    def start(self, image: Image, command: Sequence[str], limits: Limits) -> Process:
        """Raise SandboxError if the sandbox cannot be made."""

"""The plugins and sandboxes that the daemon works with, and which of them are ready."""

import math
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Any

from potluck.errors import ImageError, LimitError
from potluck.images.build import default_store, find_built
from potluck.images.progress import announce, shows_bars
from potluck.images.recipe import Recipe, bundled_names
from potluck.plugins import Plugins
from potluck.sandbox import Completed, Program, Sandboxes
from potluck.sandbox.choose import SMALLEST_IMAGE, probe
from potluck.seam import WorkUnit
from potluck.wire import Project
from potluck_client.loop import now

search_deadline: ContextVar[float] = ContextVar("search_deadline", default=math.inf)
"""No sandbox call of this thread runs past it."""


class RationedSandboxes(Sandboxes):
    """Holds a plugin to the volunteer's memory and the unit's time, whatever it asks for."""

    memory_mb: int | None = None

    def _ration(self, program: Program, seconds: float) -> tuple[Program, float]:
        if self.memory_mb and self.memory_mb < program.limits.memory_mb:
            program = replace(program, limits=replace(program.limits, memory_mb=self.memory_mb))
        if (left := search_deadline.get() - now()) <= 0:
            raise LimitError("the unit ran out of time")
        return program, min(seconds, left)

    def run(self, program: Program, *given: Any, seconds: float, **more: Any) -> Completed:
        program, seconds = self._ration(program, seconds)
        return super().run(program, *given, seconds=seconds, **more)

    def call(self, program: Program, *given: Any, seconds: float, **more: Any) -> list[bytes]:
        program, seconds = self._ration(program, seconds)
        return super().call(program, *given, seconds=seconds, **more)


@dataclass(frozen=True)
class Offer:
    """What the daemon tells a coordinator that it can run, and all that it will run."""

    images: dict[str, str]
    project_images: tuple[str, ...] = ()

    def covers(self, unit: WorkUnit) -> bool:
        known = None, *self.images.values(), *self.project_images
        return unit.plugin in self.images and unit.image in known


class Workshop:
    def __init__(self, backend: str | None, test_image: str = SMALLEST_IMAGE) -> None:
        self._backend = backend
        self.test_image = test_image
        self.sandboxes = RationedSandboxes(backend)
        self.plugins = Plugins(self.sandboxes)
        self.own_images: list[str] | None = None
        """In `solve`, the digests that the user's own units name, which need no approval."""
        self.activity = ""
        """The slow thing that it is doing, if any."""
        self._tested: set[str] = set()
        self._built: set[str] = set()
        self._testing = threading.Lock()
        self._builder: subprocess.Popen[str] | None = None
        self.closed = False

    def fresh(self) -> Workshop:
        return Workshop(self._backend, self.test_image)

    def close(self) -> None:
        self.closed = True
        if self._builder and self._builder.returncode is None:
            with suppress(ProcessLookupError):  # its compilers too
                os.killpg(self._builder.pid, signal.SIGKILL)
        self.sandboxes.close()

    def distrust(self) -> None:
        """After a sandbox broke, have each image prove itself again before any money is spent."""
        self._tested.clear()
        self.sandboxes.release_idle()

    def test(self, reference: str) -> None:
        """Build the image if need be, and see a sandbox run on it."""
        if reference in self._tested:
            return
        with self._testing:
            try:
                if reference not in self._tested:
                    self._build(reference)
                    self.activity = f"loading and testing the {reference} image"
                    probe(self.sandboxes.backend(reference), self.sandboxes.image(reference))
                    self._tested.add(reference)
            finally:
                self.activity = ""

    def container_seconds(self) -> float:
        """CPU time that an engine's containers have used since the last call."""
        if self.test_image not in self._tested:
            return 0
        backend = self.sandboxes.backend(self.test_image)
        measure: Callable[[], float] = getattr(backend, "new_cpu_seconds", float)
        return measure()

    def _is_built(self, reference: str) -> bool:
        if reference not in self._built:
            store = default_store()
            bundled = reference in bundled_names()
            if find_built(Recipe.named(reference), store) if bundled else store.get(reference):
                self._built.add(reference)
        return reference in self._built

    def _build(self, name: str) -> None:
        # In a process of its own, which can be stopped at once and takes its memory with it.
        if name not in bundled_names() or self._is_built(name) or self.closed:
            return
        self.activity = f"building the {name} image, which happens once"
        command = sys.executable, "-P", "-m", "potluck", "image", "build", name
        secrets = ("KEY", "TOKEN")
        self._builder = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=None if shows_bars() else subprocess.PIPE,
            errors="replace",
            env={key: value for key, value in os.environ.items() if not key.endswith(secrets)},
            process_group=0,
        )
        with self._builder as builder:
            for line in builder.stderr or ():
                announce(line.rstrip())
        if builder.returncode != 0:
            raise ImageError(f"the {name} image did not build; `potluck image build` says why")

    def offer(self, project: Project, chosen: Sequence[str], approved: Iterable[str]) -> Offer:
        """Build only what the project has units for. What is built already costs nothing."""
        plugins = map(self.plugins.get, chosen) if chosen else self.plugins.working()
        images = {}
        for plugin in plugins:
            if plugin.name in project.plugins:
                self.test(plugin.image)
            if self._is_built(plugin.image):
                images[plugin.name] = self.sandboxes.digest(plugin.image)
        return Offer(images, tuple(approved))

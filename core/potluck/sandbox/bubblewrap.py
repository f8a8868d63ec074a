"""Sandboxes without a container engine: the locked bubblewrap, on an image's root filesystem."""

import os
import re
import subprocess
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import psutil

from potluck.errors import LimitError, SandboxError
from potluck.images.store import PREFIX, Image
from potluck.sandbox.base import NOBODY, Limits, Process
from potluck.sandbox.seccomp import filter_program

OPEN_FILES = 1024

# --die-with-parent follows the thread that started the process, so one lasting thread starts all.
_spawner = ThreadPoolExecutor(1, "bubblewrap")

_BECOME_NOBODY = str(Path(__file__).with_name("become_nobody.py"))
_READY = b"\0"
"""Written just before the command runs, to tell bubblewrap's own failures from the command's."""
_ANONYMOUS_KB = re.compile(r"^Pss_(?:Anon|Shmem):\s+(\d+)", re.MULTILINE)


def _spawn(arguments: list[str], passed: int) -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        arguments,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        pass_fds=[passed],
        env={},
        cwd="/",
        start_new_session=True,
    )


class Bubblewrap:
    name = "bubblewrap"

    def __init__(self, tool: Image) -> None:
        self._tool = tool

    def start(self, image: Image, command: Sequence[str], limits: Limits) -> Process:
        try:
            # A pipe, because portable builds of Python lack memfd_create.
            reading, writing = os.pipe()
            with os.fdopen(reading, "rb") as rules:
                with os.fdopen(writing, "wb") as sent:
                    sent.write(filter_program())
                child = _spawner.submit(
                    _spawn, self._arguments(image, command, limits, rules.fileno()), rules.fileno()
                ).result()
        except OSError as error:
            raise SandboxError(f"bubblewrap cannot start: {error}") from error
        return _BubblewrapProcess(child, limits)

    def _arguments(
        self, image: Image, command: Sequence[str], limits: Limits, rules: int
    ) -> list[str]:
        bwrap = f"{PREFIX}/bin/bwrap"
        tool, root = str(self._tool.rootfs), str(image.rootfs)
        outer: list[str] = []
        if os.geteuid() == 0:
            outer = [sys.executable, "-I", "-S", _BECOME_NOBODY, tool, root]
            tool, root = "/mnt/tool", "/mnt/root"
        inner = [
            *(tool + bwrap, "--unshare-all", "--unshare-user", "--disable-userns"),
            *("--die-with-parent", "--new-session", "--cap-drop", "ALL", "--hostname", "sandbox"),
            *("--uid", str(NOBODY), "--gid", str(NOBODY), "--ro-bind", root, "/"),
            *("--proc", "/proc", "--dev", "/dev", "--remount-ro", "/dev"),
            *("--size", str(limits.tmp_mb * 2**20), "--tmpfs", "/tmp", "--chdir", "/tmp"),
            *("--seccomp", str(rules)),
        ]
        for variable, value in image.environment.items():
            inner += ["--setenv", variable, value]
        # Set inside the user namespace, where only this sandbox's processes are counted.
        # If the owner died before --die-with-parent took effect, printf fails and nothing runs.
        limited = (
            f"ulimit -c 0 -q 0 -n {OPEN_FILES} -u {limits.processes} "
            f'-d {limits.memory_mb * 1024} && printf "\\0" && exec "$@"'
        )
        return [*outer, *inner, f"{PREFIX}/bin/bash", "--norc", "-c", limited, "sandbox", *command]


class _BubblewrapProcess(Process):
    def __init__(self, child: subprocess.Popen[bytes], limits: Limits) -> None:
        assert child.stdin and child.stdout and child.stderr
        self._child = child
        self._is_ready = False
        self._pipes = child.stdin, child.stdout, child.stderr
        self._buffer_is_stdout = {child.stdout.fileno(): True, child.stderr.fileno(): False}
        super().__init__(limits, child.stdin.fileno(), self._buffer_is_stdout)

    def _receive(self, descriptor: int, data: bytes) -> None:
        if not self._buffer_is_stdout[descriptor]:
            self.stderr += data
        elif self._is_ready:
            self.stdout += data
        else:
            self._is_ready = data.startswith(_READY)
            self.stdout += data.removeprefix(_READY)

    def _close_stdin(self) -> None:
        self._pipes[0].close()

    def _watch(self) -> None:
        # Without cgroups the kernel caps each process, but not their sum.
        kilobytes = 0
        with suppress(psutil.NoSuchProcess):
            for process in psutil.Process(self._child.pid).children(recursive=True):
                with suppress(OSError):
                    usage = Path(f"/proc/{process.pid}/smaps_rollup").read_text()
                    kilobytes += sum(map(int, _ANONYMOUS_KB.findall(usage)))
        if kilobytes > self.limits.memory_mb * 1024:
            raise LimitError(f"used more than {self.limits.memory_mb} MB of memory")

    def exit_code(self) -> int:
        code = self._child.wait()
        if not self._is_ready:
            raise SandboxError(f"bubblewrap cannot make a sandbox: {self.last_words()}")
        if code < 0:  # a signal to the command itself is reported as 128 and its number
            raise SandboxError("a sandbox was stopped from outside")
        return code

    def kill(self) -> None:
        self._child.kill()

    def close(self) -> None:
        self.kill()
        self._child.wait()
        for pipe in self._pipes:
            pipe.close()

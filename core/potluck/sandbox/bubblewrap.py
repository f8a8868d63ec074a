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

# --die-with-parent follows the thread that started the process, so one lasting thread starts all.
_spawner = ThreadPoolExecutor(1, "bubblewrap")

_BECOME_NOBODY = (
    f"import os, sys; os.setgroups([]); os.setgid({NOBODY}); os.setuid({NOBODY}); "
    "os.execv(sys.argv[1], sys.argv[1:])"
)
_ANONYMOUS_KB = re.compile(r"^Pss_(?:Anon|Shmem):\s+(\d+)", re.MULTILINE)


class Bubblewrap:
    name = "bubblewrap"

    def __init__(self, tool: Image) -> None:
        self._tool = tool

    def start(self, image: Image, command: Sequence[str], limits: Limits) -> Process:
        bwrap = f"{PREFIX}/bin/bwrap"
        tool, root = str(self._tool.rootfs), str(image.rootfs)
        outer: list[str] = []
        if os.geteuid() == 0:
            # The kernel applies no process limit to root, so run as nobody. Root's folders are
            # closed to nobody, so an outer mount namespace shows both images under /mnt.
            outer = [
                *(tool + bwrap, "--die-with-parent", "--dev-bind", "/", "/"),
                *("--tmpfs", "/mnt"),
                *("--ro-bind", tool, "/mnt/tool", "--ro-bind", root, "/mnt/root"),
                *(sys.executable, "-I", "-S", "-c", _BECOME_NOBODY),
            ]
            tool, root = "/mnt/tool", "/mnt/root"
        inner = [
            *(tool + bwrap, "--unshare-all", "--unshare-user", "--disable-userns"),
            *("--die-with-parent", "--new-session", "--cap-drop", "ALL", "--hostname", "sandbox"),
            *("--uid", str(NOBODY), "--gid", str(NOBODY), "--ro-bind", root, "/"),
            *("--proc", "/proc", "--dev", "/dev", "--remount-ro", "/dev"),
            *("--size", str(limits.tmp_mb * 2**20), "--tmpfs", "/tmp", "--chdir", "/tmp"),
        ]
        for variable, value in image.environment.items():
            inner += ["--setenv", variable, value]
        # Set inside the user namespace, where only this sandbox's processes are counted.
        limited = f'ulimit -c 0 -u {limits.processes} -d {limits.memory_mb * 1024} && exec "$@"'
        inner += [f"{PREFIX}/bin/bash", "--norc", "-c", limited, "sandbox", *command]
        pipe = subprocess.PIPE
        try:
            child = _spawner.submit(
                lambda: subprocess.Popen(
                    outer + inner,
                    stdin=pipe,
                    stdout=pipe,
                    stderr=pipe,
                    env={},
                    cwd="/",
                    start_new_session=True,
                )
            ).result()
        except OSError as error:
            raise SandboxError(f"bubblewrap cannot start: {error}") from error
        return _BubblewrapProcess(child, limits)


class _BubblewrapProcess(Process):
    def __init__(self, child: subprocess.Popen[bytes], limits: Limits) -> None:
        assert child.stdin and child.stdout and child.stderr
        self._child = child
        self._pipes = child.stdin, child.stdout, child.stderr
        self._buffer_is_stdout = {child.stdout.fileno(): True, child.stderr.fileno(): False}
        super().__init__(limits, child.stdin.fileno(), self._buffer_is_stdout)

    def _receive(self, descriptor: int, data: bytes) -> None:
        (self.stdout if self._buffer_is_stdout[descriptor] else self.stderr).extend(data)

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
        return self._child.wait()

    def kill(self) -> None:
        self._child.kill()

    def close(self) -> None:
        self.kill()
        self._child.wait()
        for pipe in self._pipes:
            pipe.close()

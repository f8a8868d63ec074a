"""Runs `potluck` as people do: as separate programs, each with a home of its own."""

import os
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import httpx


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still false after {seconds} s"
        time.sleep(0.05)
    return value


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@dataclass
class Potluck:
    home: Path
    variables: dict = field(default_factory=dict)

    def start(self, *arguments, env=None, prelude="", **options):
        """`prelude` is Python that runs first, in the same process."""
        entry = ("-c", f"{prelude}\nimport potluck.__main__") if prelude else ("-m", "potluck")
        return subprocess.Popen(
            [sys.executable, *entry, *map(str, arguments)],
            env={**os.environ, "POTLUCK_HOME": str(self.home), **self.variables, **(env or {})},
            text=True,
            **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options},
        )

    def __call__(self, *arguments, expect=0, timeout=300, **options):
        """Run to the end, and require the exit code `expect` unless that is None."""
        process = self.start(*arguments, **options)
        try:
            stdout, stderr = process.communicate(timeout=timeout)
        finally:
            process.kill()
        assert "Traceback" not in stderr, stderr
        assert expect in (None, process.returncode), stdout + stderr
        return subprocess.CompletedProcess(arguments, process.returncode, stdout, stderr)

    @contextmanager
    def serving(self, *arguments):
        """Run `potluck server run`, and yield its address."""
        url = f"http://127.0.0.1:{(port := free_port())}"
        server = self.start("server", "run", "--port", port, *arguments, stdout=None, stderr=None)

        def answers():
            assert server.poll() is None, "the coordinator ended"
            try:
                return httpx.get(f"{url}/healthz")
            except httpx.TransportError:
                return False

        try:
            wait_for(answers)
            yield url
        finally:
            server.terminate()
            server.wait(30)

    def volunteer(self, name, url):
        """Invite a volunteer from this coordinator's home, and return their `potluck`."""
        token = self("server", "invite", name).stdout.strip()
        variables = {"POTLUCK_SERVER": url, "POTLUCK_TOKEN": token}
        return Potluck(self.home.with_name(name), variables)


def committed_files(corpus):
    listing = ["git", "-C", corpus, "-c", "core.quotePath=false", "ls-tree", "-r", "--name-only"]
    return subprocess.check_output([*listing, "HEAD"], text=True).splitlines()

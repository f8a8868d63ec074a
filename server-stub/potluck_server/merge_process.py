"""Runs the merger as a child process.

Git's share of the work is as large as the API's, and in one interpreter each would wait for the
other. The child ends, after a last commit, when its standard input closes: so also when its parent
is killed.
"""

import json
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import structlog

from potluck.errors import InfrastructureError, PotluckError
from potluck.logs import configure_logs
from potluck_server import policy
from potluck_server.background import collect_garbage_less, complain, repeating
from potluck_server.database import Database
from potluck_server.merging import Merger, merging

log = structlog.get_logger()

RESTART_SECONDS = 2


def _start(database: Database, folder: Path, remote: str | None) -> subprocess.Popen[bytes]:
    child = subprocess.Popen([sys.executable, "-Pm", __name__], stdin=subprocess.PIPE, bufsize=0)
    assert child.stdin
    # Not as arguments, since either address may hold a password.
    child.stdin.write(json.dumps([database.address, str(folder), remote]).encode() + b"\n")
    return child


@contextmanager
def merging_apart(database: Database, folder: Path, remote: str | None) -> Iterator[None]:
    with closing(Merger(database, folder)) as merger:
        merger.check()
    child = _start(database, folder, remote)

    def keep_alive() -> None:
        nonlocal child
        if child.poll() is not None:
            log.error("the merger ended; starting it again", exit_code=child.returncode)
            child.communicate()
            child = _start(database, folder, remote)

    try:
        with repeating("start the merger", RESTART_SECONDS, keep_alive):
            yield
    finally:
        child.communicate()
    if child.returncode:
        raise InfrastructureError("the last results are stored, but not yet in the corpus")


def _main() -> int:
    for number in (signal.SIGINT, signal.SIGTERM):  # the parent may have results yet to accept
        signal.signal(number, lambda *_: None)
    configure_logs()
    address, folder, remote = json.loads(sys.stdin.readline())
    try:
        with (
            Database(address, policy.from_environment()) as database,
            merging(database, Path(folder), remote),
        ):
            collect_garbage_less()
            sys.stdin.read()
    except (PotluckError, OSError) as error:
        complain("cannot merge", error)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(_main())

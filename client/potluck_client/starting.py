"""What `run`, `demo` and `solve` all do to start a daemon."""

import signal
import sys
from types import FrameType

from potluck.errors import InputError
from potluck.images.progress import announce
from potluck_client import container
from potluck_client.daemon import Daemon
from potluck_client.models import Models
from potluck_client.settings import Settings


def load_models(settings: Settings) -> Models:
    models = Models(settings)
    if models.is_paid() and (refusal := container.paid_calls_refusal()):
        raise InputError(refusal)
    return models


def obey_signals(daemon: Daemon, exit_seconds: float = 0) -> None:
    """SIGTERM stops. Ctrl-C drains, and a second one stops.

    With `exit_seconds`, an alarm then ends the process, even if a disk or an engine hangs.
    """

    def stop(number: int, frame: FrameType | None) -> None:
        if not daemon.stopping:
            signal.setitimer(signal.ITIMER_REAL, exit_seconds)
        daemon.stopping = daemon.was_signalled = True
        daemon.loop.post()

    def drain(number: int, frame: FrameType | None) -> None:
        daemon.finishing = daemon.was_signalled = True
        signal.signal(signal.SIGINT, stop)
        notice = "Finishing the units in hand. Press Ctrl-C again to stop now."
        daemon.loop.post(lambda: announce(notice))

    signal.signal(signal.SIGTERM, stop)
    signal.signal(signal.SIGINT, drain)
    if sys.stderr.isatty():
        signal.signal(signal.SIGHUP, stop)

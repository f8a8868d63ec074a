"""Work that goes on beside the requests, and outlives its own failures."""

import gc
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import structlog

from potluck.errors import PotluckError

log = structlog.get_logger()


def complain(event: str, error: Exception, **details: object) -> None:
    """Log trouble that background work survives; with a traceback only if it is a bug."""
    is_bug = not isinstance(error, PotluckError | OSError)
    log.error(event, reason=str(error), exc_info=error if is_bug else None, **details)


@contextmanager
def repeating(name: str, seconds: float, step: Callable[[], object]) -> Iterator[None]:
    """Start `step` every `seconds` on a thread, or at once when it returns something true."""
    stopping = threading.Event()

    def loop() -> None:
        complained = ""
        while not stopping.is_set():
            due = time.monotonic() + seconds
            try:
                again, complained = step(), ""
            except Exception as error:
                if str(error) != complained:
                    complain(f"cannot {name}; trying again", error)
                again, complained = False, str(error)
            stopping.wait(0 if again else due - time.monotonic())

    thread = threading.Thread(target=loop, name=name, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stopping.set()
        thread.join(60)


def collect_garbage_less() -> None:
    """Call once started. Python's default has a busy server scan the same objects all the time."""
    gc.freeze()
    gc.set_threshold(20_000)

"""One thread owns the daemon's state. Slow work runs beside it, and reports back through here."""

import queue
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress


def now() -> float:
    """Seconds that pass during sleep too, as a lease's do."""
    return time.clock_gettime(time.CLOCK_BOOTTIME)


def in_background[T](work: Callable[[], T]) -> Future[T]:
    """Unlike an executor's threads, this one never holds up the end of the process."""
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


class Loop:
    def __init__(self) -> None:
        self._calls: queue.SimpleQueue[Callable[[], object]] = queue.SimpleQueue()

    def post(self, call: Callable[[], object] = lambda: None) -> None:
        """Have the owning thread wake and make this call. Safe in a signal handler."""
        self._calls.put(call)

    def start[T](self, work: Callable[[], T], then: Callable[[Future[T]], object]) -> None:
        in_background(work).add_done_callback(lambda done: self.post(lambda: then(done)))

    def wait(self, seconds: float) -> None:
        """Make the calls that are posted, waiting this long for the first."""
        with suppress(queue.Empty):
            self._calls.get(timeout=max(0, seconds))()
            while True:
                self._calls.get_nowait()()

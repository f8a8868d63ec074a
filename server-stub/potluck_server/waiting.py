"""Requests that are held open: for work to appear, or for a replay to end."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Hashable
from contextlib import suppress
from dataclasses import dataclass, field
from weakref import WeakValueDictionary

from potluck.wire import Leases, Receipt

POLL_SECONDS = 0.4
"""Other processes change the queue too, and say nothing."""
CALM_SECONDS = 0.02
RECEIPT_SECONDS = 45


@dataclass
class _Line:
    turn: asyncio.Lock = field(default_factory=asyncio.Lock)
    moving: bool = False
    seen: int = -1


class Waiting:
    def __init__(self) -> None:
        self.closing = False
        self._changes = 0
        self._changed = asyncio.Event()
        self._lines: WeakValueDictionary[Hashable, _Line] = WeakValueDictionary()
        self._receipts: WeakValueDictionary[str, asyncio.Future[Receipt]] = WeakValueDictionary()

    def changed(self) -> None:
        """Something has happened that may have opened a unit."""
        self._changes += 1
        self._changed.set()
        self._changed.clear()

    async def for_work(
        self, profile: Hashable, seconds: float, ask: Callable[[], Awaitable[Leases | None]]
    ) -> Leases | None:
        """Ask until there is work, or until `busy` ends. `ask` gives None once the caller is gone.

        Volunteers who can run the same things stand in one line, and only its head asks. So the
        database's load grows with the kinds of idle volunteers, not with their number.
        """
        deadline, changes = time.monotonic() + seconds, self._changes
        answer = await ask()
        if answer is None or answer.leases or not seconds:
            return answer
        line, was_busy = self._lines.setdefault(profile, _Line(seen=changes)), answer.busy
        while not self.closing and await _acquire(line.turn, deadline - time.monotonic()):
            try:
                if not line.moving:
                    await self._pause(line, deadline)
                if self.closing:
                    break
                line.seen = self._changes
                answer = await ask()
                line.moving = answer is None or bool(answer.leases) or was_busy > answer.busy
            finally:
                line.turn.release()
            if answer is None or line.moving:
                break
        return answer

    async def _pause(self, line: _Line, deadline: float) -> None:
        await asyncio.sleep(CALM_SECONDS)
        if line.seen == self._changes:
            with suppress(TimeoutError):
                async with asyncio.timeout(min(POLL_SECONDS, deadline - time.monotonic())):
                    await self._changed.wait()

    def expect(self, lease: str) -> asyncio.Future[Receipt]:
        """Call before the upload is stored, and keep the future, so that no answer is missed."""
        return self._receipts.setdefault(lease, asyncio.get_running_loop().create_future())

    def concluded(self, subject: str, receipt: Receipt | None) -> None:
        self.changed()
        if receipt and (future := self._receipts.pop(subject, None)):
            future.set_result(receipt)

    async def for_receipt(
        self,
        expected: asyncio.Future[Receipt],
        deadline: float,
        ask: Callable[[], Awaitable[Receipt | None]],
        replayed_here: bool,
    ) -> Receipt | None:
        """A replay in this process announces its end; one elsewhere has to be asked about."""
        pause = POLL_SECONDS if replayed_here else 0.05
        while not expected.done():
            if self.closing or time.monotonic() > deadline:
                return None
            await asyncio.wait([expected], timeout=pause)
            if not expected.done() and (receipt := await ask()):
                return receipt
            pause = min(2 * pause, POLL_SECONDS)
        return expected.result()


async def _acquire(lock: asyncio.Lock, seconds: float) -> bool:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            return seconds > 0 and await lock.acquire()
    return False

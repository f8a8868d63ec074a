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
REST = 20
"""A search that wastes the database's time is followed by a rest this many times as long."""
MAX_REST_SECONDS = 10


@dataclass(frozen=True)
class Search:
    answer: Leases | None
    """None once the caller is gone."""
    wasted_seconds: float = 0

    @property
    def rest(self) -> float:
        return min(REST * self.wasted_seconds, MAX_REST_SECONDS)


Ask = Callable[[], Awaitable[Search]]


@dataclass
class _Line:
    turn: asyncio.Lock = field(default_factory=asyncio.Lock)
    moving: bool = False
    seen: int = -1
    rest: float = 0


class Waiting:
    def __init__(self) -> None:
        self.closing = False
        self._changes = 0
        self._changed = asyncio.Event()
        self._lines: WeakValueDictionary[Hashable, _Line] = WeakValueDictionary()
        self._searching: WeakValueDictionary[int, asyncio.Lock] = WeakValueDictionary()
        self._receipts: WeakValueDictionary[str, asyncio.Future[Receipt]] = WeakValueDictionary()

    def changed(self) -> None:
        """Something has happened that may have opened a unit."""
        self._changes += 1
        self._changed.set()
        self._changed.clear()

    async def _search(self, volunteer: int, ask: Ask) -> Search:
        """Passing over many units holds up every write, so each volunteer gets a small share."""
        turn, rest = self._searching.setdefault(volunteer, asyncio.Lock()), 0.0
        await turn.acquire()
        try:
            rest = (search := await ask()).rest
            return search
        finally:
            asyncio.get_running_loop().call_later(rest, turn.release)

    async def for_work(
        self, volunteer: int, profile: Hashable, seconds: float, ask: Ask
    ) -> Leases | None:
        """Ask until there is work, or until `busy` ends.

        Volunteers who can run the same things stand in one line, and only its head asks. So the
        database's load grows with the kinds of idle volunteers, not with their number.
        """
        deadline, changes = time.monotonic() + seconds, self._changes
        answer = (await self._search(volunteer, ask)).answer
        if answer is None or answer.leases or not seconds:
            return answer
        line, was_busy = self._lines.setdefault(profile, _Line(seen=changes)), answer.busy
        while not self.closing and await _acquire(line.turn, deadline - time.monotonic()):
            try:
                if not line.moving:
                    await self._pause(line, deadline)
                if self.closing:
                    break
                if (own := self._searching.get(volunteer)) and own.locked():
                    await asyncio.sleep(CALM_SECONDS)
                    continue  # to the back, so that the line does not wait out this one's rest
                line.seen = self._changes
                search = await self._search(volunteer, ask)
                answer, line.rest = search.answer, search.rest
                line.moving = answer is None or bool(answer.leases) or was_busy > answer.busy
            finally:
                line.turn.release()
            if answer is None or line.moving:
                break
        return answer

    async def _pause(self, line: _Line, deadline: float) -> None:
        await asyncio.sleep(min(max(CALM_SECONDS, line.rest), deadline - time.monotonic()))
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

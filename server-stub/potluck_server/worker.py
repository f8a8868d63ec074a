"""Runs the queue's jobs on threads, in the API's process or in `potluck server worker`."""

import secrets
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import Any

from potluck.errors import InfrastructureError
from potluck.plugins import Plugins
from potluck.wire import Receipt
from potluck_server import jobs, metrics, tasks
from potluck_server.background import complain
from potluck_server.database import Database

POLL_SECONDS = 0.2
SLICE_SECONDS = 0.25
"""After this long, a turn gives the rest of its jobs back."""
AHEAD_SECONDS = 0.05
"""Quick replays are claimed this far ahead, so that the threads never wait for a commit."""


class Worker:
    def __init__(self, database: Database, plugins: Plugins, slots: int) -> None:
        self.on_done: Callable[[str, Receipt | None], None] = lambda subject, receipt: None
        self._database = database
        self._plugins = plugins
        self._slots = slots
        self._name = secrets.token_hex(8)
        self._replayers = ThreadPoolExecutor(slots, "replay")
        self._chores = ThreadPoolExecutor(2, "chore")  # apart, so that no audit delays a replay
        self._lanes: set[int] = set()
        self._turn_seconds = AHEAD_SECONDS
        self._woken = threading.Event()
        self._stopping = False
        self._dispatcher = threading.Thread(target=self._dispatch, name="dispatch", daemon=True)

    def start(self) -> None:
        self._dispatcher.start()

    def wake(self) -> None:
        self._woken.set()

    def stop(self) -> None:
        """Take no more. Jobs in hand stay in the queue until they are concluded."""
        self._stopping = True
        self.wake()
        self._dispatcher.join()
        self._replayers.shutdown(wait=False, cancel_futures=True)
        self._chores.shutdown(wait=False, cancel_futures=True)
        for lane in list(self._lanes):
            self._database.submit(jobs.end_turn, self._name, lane)

    def _dispatch(self) -> None:
        kept = time.monotonic()
        while not self._stopping:
            self._woken.clear()
            lanes = list(self._lanes)
            ahead = min(64, int(AHEAD_SECONDS / max(self._turn_seconds, 1e-4)))
            room = max(0, self._slots + ahead - sum(lane > 0 for lane in lanes))
            try:
                if time.monotonic() - kept > jobs.TURN_SECONDS / 4:
                    self._database.write(jobs.keep_turns, self._name, lanes)
                    kept = time.monotonic()
                for lane, turn in self._database.write(tasks.take, self._name, room):
                    self._lanes.add(lane)
                    (self._replayers if lane > 0 else self._chores).submit(self._run, lane, turn)
            except Exception as error:
                complain("cannot take jobs", error)
                time.sleep(1)
            self._woken.wait(POLL_SECONDS)

    def _run(self, lane: int, turn: list[tasks.Task]) -> None:
        started = time.monotonic()
        for task in turn:
            if self._stopping or time.monotonic() - started > SLICE_SECONDS:
                break
            try:
                conclusion = task.perform(self._plugins)
            except Exception as error:
                if not self._stopping:
                    self._postpone(task, error)
            else:
                self._database.submit(conclusion).add_done_callback(partial(self._concluded, task))
        if lane > 0:
            self._turn_seconds += (time.monotonic() - started - self._turn_seconds) / 8
        self._lanes.discard(lane)
        # Writes run in order, so the next claim sees this turn's end without waiting for it here.
        self._database.submit(jobs.end_turn, self._name, lane)
        self.wake()

    def _concluded(self, task: tasks.Task, written: Future[Any]) -> None:
        if isinstance(error := written.exception(), Exception):
            self._postpone(task, error)
        else:
            self._announce(task, written)

    def _announce(self, task: tasks.Task, written: Future[Any]) -> None:
        answer = None if written.exception() else written.result()
        self.on_done(task.job.subject, answer if isinstance(answer, Receipt) else None)

    def _postpone(self, task: tasks.Task, error: Exception) -> None:
        job = task.job
        metrics.FAULTS.labels(job.kind).inc()
        complain(f"{job.kind} failed, and will be tried again", error, subject=job.subject)
        reason = str(error) if isinstance(error, InfrastructureError) else repr(error)
        written = self._database.submit(tasks.postpone, job, reason)
        written.add_done_callback(partial(self._announce, task))

"""What makes the daemon a good guest: it obeys its owner, the settings and the machine's state."""

import os
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import structlog

from potluck.errors import PotluckError
from potluck.sandbox import engine
from potluck_client import control, manners
from potluck_client.control import Mode, Report, Request
from potluck_client.daemon import Daemon, Hold
from potluck_client.keys import require_token
from potluck_client.loop import now
from potluck_client.models import Models
from potluck_client.notify import Notifier
from potluck_client.report import idle_reason, report, summary
from potluck_client.settings import Settings, load_settings, settings_file
from potluck_client.starting import load_models
from potluck_client.vault import vault_file

log = structlog.get_logger()

LOOK_SECONDS = 2
SETTLE_SECONDS = 0.3
MEASURE_SECONDS = 5
RETRY_SETTINGS_SECONDS = 60
DRAIN_SECONDS = 20 * 60


def _stamps() -> list[object]:
    stamps: list[object] = []
    for file in (settings_file(), vault_file()):
        try:
            facts = file.stat()
            stamps.append((facts.st_ino, facts.st_size, facts.st_mtime_ns))
        except OSError:
            stamps.append(None)
    return stamps


@dataclass(frozen=True)
class Configuration:
    settings: Settings
    token: str
    models: Models
    stamps: list[object]


def load_configuration(server: str | None) -> Configuration:
    stamps = _stamps()
    settings = load_settings(server=server)
    return Configuration(settings, require_token(settings), load_models(settings), stamps)


def lower_priority(nice: int) -> None:
    """Linux keeps one for each thread, and lets an ordinary user only lower it."""
    for task in Path("/proc/self/task").iterdir():
        with suppress(OSError):
            if os.getpriority(os.PRIO_PROCESS, int(task.name)) < nice:
                os.setpriority(os.PRIO_PROCESS, int(task.name), nice)


class Resident:
    def __init__(
        self, daemon: Daemon, home: Path, first: Configuration, load: Callable[[], Configuration]
    ) -> None:
        self.daemon, self._home, self._load = daemon, home, load
        self.moved: Configuration | None = None
        """Set when the settings name another project, for which the daemon must start again."""
        self._notifier = Notifier()
        self._stamps = first.stamps
        self._mode = control.read_mode(home)
        self._load_meter, self._others_percent = manners.OthersLoad(), 0.0
        self._settings_trouble = self._logged_reason = ""
        self._reloading = self._measuring = False
        self._next_look = self._next_measure = self._next_reload = 0.0
        self._worked = now()
        self._drain_ends: float | None = None

    def run(self) -> None:
        self._notifier.send("READY=1")
        self.daemon.run(self._tick)
        if self.daemon.plan.exit_when_idle and not self.daemon.was_signalled:
            self._log_idleness()

    def answer(self, request: Request) -> Report:
        """Called from another thread. A daemon whose loop has hung gives no answer."""
        answers: list[Report] = []
        answered = threading.Event()

        def respond() -> None:
            if request is Request.STEER:
                self.reload()
                self._look()
            answers.append(report(self.daemon, self._mode))
            answered.set()

        self.daemon.loop.post(respond)
        if not answered.wait(control.ANSWER_SECONDS + 1):
            raise TimeoutError
        return answers[0]

    def _tick(self) -> None:
        if now() >= self._next_look:
            self._look()
        if self._notifier:
            self._notifier.alive(summary(self.daemon), now())
        if self.daemon.jobs:
            self._worked = now()
        elif self.daemon.hold or now() - self._worked >= LOOK_SECONDS:
            self._log_idleness()

    def _log_idleness(self) -> None:
        if (reason := idle_reason(self.daemon)) != self._logged_reason:
            log.info("idle", reason=reason)
        self._logged_reason = reason

    def _look(self) -> None:
        self._next_look = now() + LOOK_SECONDS
        if _stamps() != self._stamps or (self._settings_trouble and now() >= self._next_reload):
            self.reload()
        try:
            self._mode = control.read_mode(self._home)
            self.daemon.owner_hold = self._hold()
        except (PotluckError, OSError) as error:
            self.daemon.owner_hold = Hold(str(error), is_fault=True)

    def _hold(self) -> Hold | None:
        settings = self.daemon.settings
        if self._mode is not Mode.DRAIN and not self.daemon.finishing:
            self._drain_ends = None
        elif self._drain_ends is None:
            self._drain_ends = now() + DRAIN_SECONDS
        is_overdue = self._drain_ends is not None and now() >= self._drain_ends
        self.daemon.stopping |= is_overdue and self.daemon.finishing
        if self._mode is Mode.PAUSE:
            return Hold("paused; `potluck resume` starts it again", interrupts=True)
        battery = settings.pause_on_battery and manners.on_battery()
        readings = manners.Readings(datetime.now(), battery, self._others_load())
        if reason := manners.reason_to_rest(settings, readings):
            return Hold(reason, interrupts=True)
        if self._mode is Mode.DRAIN:
            return Hold("taking no more units; `potluck resume` ends the drain", is_overdue)
        if self._reloading and not self._settings_trouble:
            return Hold("reading the settings again", is_brief=True)
        trouble = self._settings_trouble or manners.disk_trouble(self._home)
        return Hold(trouble, is_fault=True) if trouble else None

    def _others_load(self) -> float:
        is_wanted = self.daemon.settings.pause_above_cpu_percent is not None
        if is_wanted and not self._measuring and now() >= self._next_measure:
            self._measuring, self._next_measure = True, now() + MEASURE_SECONDS
            self.daemon.loop.start(self.daemon.workshop.container_seconds, self._measured)
        return self._others_percent

    def _measured(self, ours: Future[float]) -> None:
        self._measuring = False
        with suppress(PotluckError):
            self._others_percent = self._load_meter.measure(now(), ours.result())

    def reload(self) -> None:
        if not self._reloading:
            self._reloading, self._stamps, self._next_look = True, _stamps(), 0
            self.daemon.loop.start(self._load_once_settled, self._reloaded)

    def _load_once_settled(self) -> Configuration:
        """A file that is being saved is empty for a moment, which would read as the defaults."""
        while True:
            configuration = self._load()
            time.sleep(SETTLE_SECONDS)
            if configuration.stamps == _stamps():
                return configuration

    def _reloaded(self, done: Future[Configuration]) -> None:
        daemon, self._reloading, self._next_look = self.daemon, False, 0
        try:
            new = done.result()
        except (PotluckError, OSError) as error:
            # The edit may have been meant to lower a cap, so the old settings take no new unit.
            self._settings_trouble = f"the new settings cannot be used: {error}"
            self._next_reload = now() + RETRY_SETTINGS_SECONDS
            return
        self._settings_trouble, self._stamps = "", new.stamps
        if (new.settings.server, new.settings.docker_host) != (
            daemon.settings.server,
            engine.preferred_host,
        ):
            self.moved, daemon.stopping = new, True
            return
        daemon.settings, daemon.models = new.settings, new.models
        daemon.coordinator.token = new.token
        lower_priority(new.settings.nice)
        daemon.try_again()
        log.info("read the settings again")

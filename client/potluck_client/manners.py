"""When the machine is its owner's: outside the chosen hours, on battery, or busy."""

import shutil
from collections import deque
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import psutil

from potluck_client.daemon_settings import DaemonSettings
from potluck_client.hours import next_opening, parse_hours

POWER_SUPPLIES = Path("/sys/class/power_supply")
MIN_FREE_MB = 50
BUSY_WINDOW_SECONDS = 30


@dataclass(frozen=True)
class Readings:
    time: datetime
    on_battery: bool = False
    others_cpu_percent: float = 0


def reason_to_rest(settings: DaemonSettings, readings: Readings) -> str | None:
    if opening := next_opening(parse_hours(settings.hours), readings.time):
        return f"outside the chosen hours; work starts again on {opening}"
    if settings.pause_on_battery and readings.on_battery:
        return "the machine is on battery"
    limit = settings.pause_above_cpu_percent
    if limit is not None and readings.others_cpu_percent > limit:
        return f"the machine is busy: other programs use more than {limit:g}% of its CPU"
    return None


def on_battery(supplies: Path = POWER_SUPPLIES) -> bool:
    # Not psutil's answer, which takes a wireless mouse's battery for the machine's.
    discharging = False
    for supply in supplies.glob("*/uevent"):
        with suppress(OSError):
            facts = supply.read_text(errors="replace").replace("POWER_SUPPLY_", "").splitlines()
            if "SCOPE=Device" in facts:
                continue
            if "ONLINE=1" in facts:
                return False
            discharging |= "STATUS=Discharging" in facts
    return discharging


def disk_trouble(home: Path) -> str | None:
    if shutil.disk_usage(home).free < MIN_FREE_MB * 2**20:
        return f"the disk is full: {home} has less than {MIN_FREE_MB} MB free"
    return None


class OthersLoad:
    """The share of the machine that other programs of ordinary priority used, over half a minute.

    The kernel counts the time of niced programs apart, which leaves out the daemon and what it
    starts. An engine's containers are not niced, so their time is taken off.
    """

    def __init__(self) -> None:
        self._samples: deque[tuple[float, float]] = deque()
        self._ours = 0.0

    def add(self, now: float, user_seconds: float, cores: int) -> float:
        self._samples.append((now, user_seconds))
        while len(self._samples) > 2 and now - self._samples[1][0] >= BUSY_WINDOW_SECONDS:
            self._samples.popleft()
        then, before = self._samples[0]
        return 100 * (user_seconds - before) / max(now - then, BUSY_WINDOW_SECONDS) / cores

    def measure(self, now: float, more_container_seconds: float) -> float:
        self._ours += more_container_seconds
        return self.add(now, psutil.cpu_times().user - self._ours, psutil.cpu_count() or 1)

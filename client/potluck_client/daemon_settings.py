"""The settings that say how much of the machine the daemon may use, and when."""

import os

import psutil
from pydantic import Field, field_validator

from potluck_client.hours import parse_hours
from potluck_client.image_settings import ImageSettings

MEMORY_MB_PER_CORE = 2048
MAX_SLOTS = 256


def machine_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def machine_memory_mb() -> int:
    return psutil.virtual_memory().total // 2**20


class DaemonSettings(ImageSettings):
    cores: int = Field(default_factory=lambda: machine_cores() - machine_cores() // 4, ge=1)
    """How many units may search or verify at once."""
    slots: int | None = Field(default=None, ge=1, le=MAX_SLOTS)
    """How many units may be in hand, those that wait for the model included."""
    memory_mb: int = Field(default_factory=lambda: max(512, machine_memory_mb() // 2), ge=512)
    nice: int = Field(default=10, ge=1, le=19)
    hours: str = ""
    pause_on_battery: bool = True
    pause_above_cpu_percent: float | None = Field(default=None, gt=0, le=100)
    """Of the whole machine, used by other programs."""
    plugins: tuple[str, ...] = ()
    """None named means all that are installed."""
    search_seconds: float = Field(default=20, ge=0, allow_inf_nan=False)
    docker_host: str | None = None

    @field_validator("hours", mode="before")
    @classmethod
    def _check_hours(cls, value: object) -> object:
        if isinstance(value, list):
            value = "; ".join(map(str, value))
        if isinstance(value, str):
            parse_hours(value)
        return value

    @field_validator("plugins", mode="before")
    @classmethod
    def _split_names(cls, value: object) -> object:
        return value.lower().replace(",", " ").split() if isinstance(value, str) else value

    @property
    def working_cores(self) -> int:
        """The cores that exist, and that have memory and a slot to go with them."""
        with_memory = max(1, self.memory_mb // MEMORY_MB_PER_CORE)
        return min(self.cores, machine_cores(), with_memory, self.slots or MAX_SLOTS)

    @property
    def working_slots(self) -> int:
        return self.slots or min(2 * self.working_cores, MAX_SLOTS)

    @property
    def memory_mb_per_core(self) -> int:
        return self.memory_mb // self.working_cores

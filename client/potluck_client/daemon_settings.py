"""The settings that say how much of the machine the daemon may use, and when."""

import os

from pydantic import BaseModel, Field


class DaemonSettings(BaseModel):
    slots: int = Field(default_factory=lambda: len(os.sched_getaffinity(0)), ge=1)
    search_seconds: float = Field(default=20, ge=0)

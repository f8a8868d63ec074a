"""Waiting longer after each failure, at random, so that a fleet does not return at once."""

import random
from dataclasses import dataclass

LONGEST_ASKED_SECONDS = 3600


@dataclass
class Backoff:
    longest: float = 120
    failures: int = 0
    until: float = 0
    reason: str = ""

    def fail(self, reason: str, now: float, asked_seconds: float = 0) -> None:
        """`asked_seconds` is the least wait that the other side asked for."""
        ceiling = min(self.longest, 2.0 ** min(self.failures, 30))
        asked = min(asked_seconds, LONGEST_ASKED_SECONDS)
        self.until = now + asked + random.uniform(ceiling / 4, ceiling)
        self.failures += 1
        self.reason = reason

    def reset(self) -> None:
        self.failures, self.until, self.reason = 0, 0, ""

    def ready(self, now: float) -> bool:
        return now >= self.until

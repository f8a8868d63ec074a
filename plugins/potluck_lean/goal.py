"""A Lean unit's spec."""

import hashlib
from functools import cached_property

from pydantic import Field

from potluck.seam import Record, UnitId


class GoalSource(Record):
    """A goal as its operator wrote it."""

    source: str
    module: str = "Goal"
    options: tuple[tuple[str, str], ...] = ()
    assumable: dict[str, UnitId] = Field(default_factory=dict)
    """Open theorems that a proof may cite, each with the unit that is to prove it."""

    @cached_property
    def key(self) -> str:
        """Names the warm process that holds this goal's context."""
        return hashlib.sha256(repr((self.module, self.options, self.source)).encode()).hexdigest()


class Goal(GoalSource):
    """An admitted goal. Positions are byte offsets into `source`."""

    header: str
    """Its imports, in one spelling."""
    theorem: str
    context_end: int
    theorem_start: int
    body_start: int
    """Where `:=` is, or 0 for a theorem that is proved by cases."""
    theorem_end: int
    stored: bytes
    """The context and statement as compressed kernel data: what a proof is checked against."""

    @cached_property
    def namespace(self) -> str:
        """Holds a proof's own declarations, so that any two proofs can share an environment."""
        return f"Potluck.U{hashlib.sha256(self.stored).hexdigest()[:16]}"

    def text(self, start: int | None = None, end: int | None = None) -> str:
        return self.source.encode()[start:end].decode()

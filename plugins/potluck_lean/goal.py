"""A Lean unit's spec."""

import hashlib
from enum import StrEnum
from functools import cached_property

from pydantic import Field

from potluck.records import validate
from potluck.seam import Candidate, Record, UnitId, WorkUnit

_HELPERS = "-- Helpers:\n"


class Kind(StrEnum):
    """What a candidate claims."""

    PROOF = "solution"
    DISPROOF = "disproof"
    SPLIT = "split"

    @classmethod
    def of(cls, candidate: Candidate) -> Kind:
        return cls(candidate.kind) if candidate.kind in list(cls) else cls.PROOF


class GoalSource(Record):
    """A goal as its operator wrote it."""

    source: str
    module: str = "Goal"
    options: tuple[tuple[str, str], ...] = ()
    assumable: dict[str, tuple[UnitId, ...]] = Field(default_factory=dict)
    """Constants that use `sorry` and yet may be cited, with the units that are to prove them."""
    axioms: tuple[str, ...] = ()
    """Those that the operator allows beside the standard three."""

    def _file(self) -> str:
        return self.source

    @cached_property
    def key(self) -> str:
        """Names the warm process that holds this goal's context."""
        return hashlib.sha256(repr((self.module, self.options, self._file())).encode()).hexdigest()


class Span(Record):
    """Where a `sorry` is, in bytes."""

    start: int
    stop: int
    is_tactic: bool


class Place(Span):
    """Where a goal's `sorry` is in its project."""

    file: str
    file_digest: str
    shared_by: int
    """How many goals the one `sorry` stands for."""
    use: str | None = None
    """For a step that was lifted into a theorem of its own: the tactics that cite that theorem."""


class Goal(GoalSource):
    """An admitted goal. Positions are byte offsets into `source`."""

    header: str
    """Its imports, in one spelling."""
    theorem: str
    context_end: int
    theorem_start: int
    body_start: int
    """Where `:=` is, or the first of its cases."""
    theorem_end: int
    stored: bytes
    """The context and statement as compressed kernel data: what a proof is checked against."""
    printed: bool = False
    """Whether the theorem's text was printed from `stored`, and not the other way round."""
    ancestors: tuple[str, ...] = ()
    """For a sub-goal, the fingerprints of the goals above it."""
    place: Place | None = None

    @classmethod
    def of(cls, unit: WorkUnit) -> Goal:
        return validate(cls, unit.spec)

    def _file(self) -> str:
        return self.place.file_digest if self.place else self.source

    @cached_property
    def namespace(self) -> str:
        """Holds a proof's own declarations, so that any two proofs can share an environment."""
        # In a project the name is enough, and lets evidence outlive edits to the file.
        identity = repr((self.module, self.theorem, None if self.place else self.heading))
        return f"Potluck.U{hashlib.sha256(identity.encode()).hexdigest()[:16]}"

    def text(self, start: int | None = None, end: int | None = None) -> str:
        return self.source.encode()[start:end].decode()

    @property
    def context(self) -> str:
        return self.text(0, self.helpers_start)

    @property
    def helpers_start(self) -> int:
        """Helpers follow the context, or with no context the imports and opening comments."""
        return self.context_end or self.theorem_start

    @property
    def heading(self) -> str:
        """The operator's bytes from the end of the context to the theorem's `:=`."""
        return self.text(self.helpers_start, self.body_start)

    def solution(self, body: str, helpers: str = "") -> str:
        """The operator's own bytes, with `body` from `:=` on and `helpers` before the theorem."""
        if helpers := helpers.strip():
            helpers = _HELPERS + helpers
            helpers = f"\n\n{helpers}" if self.context_end else f"{helpers}\n\n"
        return self.context + helpers + self.heading + body.rstrip() + self.text(self.theorem_end)

    def additions(self, solution: str) -> tuple[str, str] | None:
        """The helpers and body of a solution, even one for an earlier revision of the context."""
        solution = solution.rstrip().removesuffix(self.text(self.theorem_end).rstrip())
        before, found, body = solution.rpartition(self.text(self.theorem_start, self.body_start))
        if before.startswith(self.context):
            before = before.removeprefix(self.context).replace(_HELPERS, "", 1)
        else:
            before = before.partition(_HELPERS)[2]
        gap = self.text(self.helpers_start, self.theorem_start)
        return (before.removesuffix(gap).strip(), body.rstrip()) if found else None

    def with_lemma(self, lemma: str) -> Goal:
        """The same goal, with `lemma` as the end of its context."""
        context = f"{self.context.rstrip()}\n\n{lemma}".lstrip()
        source = f"{context}\n\n{self.text(self.helpers_start).lstrip()}"
        shift = len(source.encode()) - len(self.source.encode())
        moved = {
            name: getattr(self, name) + shift
            for name in ("theorem_start", "body_start", "theorem_end")
        }
        changes = {"source": source, "context_end": len(context.encode()), **moved}
        return Goal(**{**self.model_dump(), **changes})

    def with_theorem(self, heading: str, body: str) -> str:
        """The context, followed by another theorem in place of the goal's."""
        context = self.context.rstrip()
        return (f"{context}\n\n" if context else "") + f"{heading} {body}".rstrip() + "\n"


def printed_layout(context: str, context_end: int, heading: str) -> dict[str, object]:
    """The source and positions of a goal whose theorem was printed from a term."""
    before = context + ("\n\n" if context_end else "")
    source = f"{before}{heading} := by\n  sorry\n"
    return {
        "source": source,
        "printed": True,
        "context_end": context_end,
        "theorem_start": len(before.encode()),
        "body_start": len(f"{before}{heading} ".encode()),
        "theorem_end": len(source.encode()) - 1,
    }

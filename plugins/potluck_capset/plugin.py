"""A model writes a program, the volunteer runs it, and the coordinator scores only its output."""

import json
import random
from pathlib import Path

from pydantic import ConfigDict, Field

from potluck.errors import InputError
from potluck.records import validate
from potluck.replies import fenced, last_code_block, with_feedback
from potluck.sandbox import Python
from potluck.seam import (
    Candidate,
    Context,
    CorpusChange,
    Outcome,
    Plugin,
    Record,
    Tier,
    Verdict,
    WorkUnit,
)
from potluck_capset.checker import KNOWN_MAXIMA, MAX_DIMENSION, judge
from potluck_capset.program import run_program
from potluck_capset.search import search

MAX_PROGRAM_CHARACTERS = 32_000
"""The best program goes into other volunteers' prompts, and they pay for its length."""
MAX_EVIDENCE_BYTES = 2**20
SEARCH = "orbit search"

SYSTEM = """\
You search for large cap sets: sets of points in {0, 1, 2}^n, no three of which sum to zero modulo \
3. Reply with one Python program in a code block. It defines cap_set(n), which returns the points \
as tuples. It may use the standard library alone, and must give the same points on every run."""


class Problem(Record):
    model_config = ConfigDict(extra="forbid")

    dimension: int = Field(ge=1, le=MAX_DIMENSION)
    seconds: float = Field(default=30, gt=0, le=600)
    """How long a program may run."""


class CapsetPlugin(Plugin):
    """Large cap sets, from programs that volunteers improve in turn."""

    name = "capset"
    tier = Tier.SCORED
    examples = Path(__file__).parent / "examples.toml"

    def admit(self, unit: WorkUnit) -> WorkUnit:
        dimension = validate(Problem, unit.spec).dimension
        statement = unit.statement or f"Find a large cap set in dimension {dimension}."
        return unit.model_copy(update={"statement": statement, "tier": self.tier})

    def generate(self, unit: WorkUnit, context: Context) -> Candidate | None:
        problem, to_beat = validate(Problem, unit.spec), int(context.best_score or 0)
        if to_beat == KNOWN_MAXIMA.get(problem.dimension):
            return None
        if context.seconds > 0 and SEARCH not in context.exhausted:
            context.exhausted.add(SEARCH)
            python = Python(self.sandboxes, seconds=context.seconds + 60)
            seed = random.getrandbits(64)
            size, program = python.call(search, problem.dimension, context.seconds, seed)
            if size > to_beat:
                return Candidate(text=program)
        if not context.ask:
            return None
        task = f"Find a cap set for n = {problem.dimension}, within {problem.seconds:g} seconds."
        if context.best:
            task += f" Beat {to_beat} points. The best so far came with this program:\n\n"
            task += fenced(context.best.text, "python")
        return Candidate(text=last_code_block(context.ask(SYSTEM, with_feedback(task, context))))

    def verify(self, unit: WorkUnit, candidate: Candidate) -> Verdict:
        problem = validate(Problem, unit.spec)
        python = Python(self.sandboxes, seconds=problem.seconds)
        try:
            points = python.call_once(run_program, candidate.text, problem.dimension)
        except InputError as error:
            return _rejected(f"the program failed: {error}")
        return self.replay(unit, candidate, json.dumps(points).encode())

    def replay(self, unit: WorkUnit, candidate: Candidate, evidence: bytes) -> Verdict:
        if len(candidate.text) > MAX_PROGRAM_CHARACTERS:
            return _rejected(f"the program is longer than {MAX_PROGRAM_CHARACTERS:,} characters")
        if len(evidence) > MAX_EVIDENCE_BYTES:
            return _rejected(f"the set takes more than {MAX_EVIDENCE_BYTES:,} bytes")
        dimension = validate(Problem, unit.spec).dimension
        size, fault = Python(self.sandboxes).call(judge, dimension, evidence.decode("latin-1"))
        if fault:
            return _rejected(fault)
        return Verdict(
            outcome=Outcome.SOLVED, reason=f"{size} points", score=size, evidence=evidence
        )

    def assimilate(self, unit: WorkUnit, candidate: Candidate, verdict: Verdict) -> CorpusChange:
        # The coordinator never ran the program, so it is kept as inert text.
        points = "".join(f"{point}\n" for point in sorted(json.loads(verdict.evidence)))
        return CorpusChange({"points.txt": points, "program.py.txt": candidate.text})


def _rejected(reason: str) -> Verdict:
    return Verdict(outcome=Outcome.REJECTED, reason=reason)

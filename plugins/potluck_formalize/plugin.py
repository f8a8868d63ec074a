"""Volunteers translate apart from each other, and an agreed translation becomes a Lean goal."""

import hashlib
import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import ConfigDict, Field

from potluck.errors import InputError
from potluck.records import validate
from potluck.replies import fenced, last_code_block, with_feedback
from potluck.sandbox import Sandboxes
from potluck.seam import (
    Attempt,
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
from potluck.text import tidy
from potluck_formalize.elaborator import Elaborator

MAX_PROPOSITION_CHARACTERS = 20_000
CAVEAT = "This translation was agreed, not proved faithful. The English is:"

SYSTEM = """\
You translate mathematics into Lean 4. Reply with one proposition in a ```lean block: the term \
alone, with no `theorem` before it and no proof. Bind every variable with ∀ or ∃ and give its \
type. Other people translate the same sentence, and the terms must match, so be literal: keep the \
order of the variables, the hypotheses and the two sides of each relation, join hypotheses with →, \
and use the definitions that are given."""


class Sentence(Record):
    model_config = ConfigDict(extra="forbid")

    english: str = Field(pattern=r"\S", max_length=20_000)
    context: str = Field(default="", max_length=2**20)
    """Lean source that the translation may use: imports and definitions."""


class FormalizePlugin(Plugin):
    """English statements turned into Lean goals, by quorum."""

    name = "formalize"
    tier = Tier.CONSENSUS
    image = "lean"
    examples = Path(__file__).parent / "examples.toml"

    def __init__(self, sandboxes: Sandboxes) -> None:
        super().__init__(sandboxes)
        self._elaborator = Elaborator(sandboxes)

    def _elaborate(self, unit: WorkUnit, proposition: str) -> dict[str, Any]:
        context = tidy(validate(Sentence, unit.spec).context)
        name = "agreed_" + re.sub(r"[^A-Za-z0-9]", "_", unit.id)
        return self._elaborator.statement(unit.image or self.image, context, name, proposition)

    def admit(self, unit: WorkUnit) -> WorkUnit:
        validate(WorkUnit, _goal(unit, ""))
        if (reply := self._elaborate(unit, "True"))["outcome"] != "elaborated":
            raise InputError(reply["reason"])
        statement = unit.statement or unit.spec["english"]
        return unit.model_copy(update={"statement": statement, "tier": self.tier})

    def generate(self, unit: WorkUnit, context: Context) -> Candidate | None:
        if not context.ask:
            return None
        sentence = validate(Sentence, unit.spec)
        task = f"Translate:\n\n{sentence.english}"
        if sentence.context:
            task += f"\n\nIt comes after:\n\n{fenced(sentence.context, 'lean')}"
        # A vote counts only if it owes nothing to another volunteer.
        prompt = with_feedback(task, replace(context, lessons=()))
        return Candidate(text=last_code_block(context.ask(SYSTEM, prompt)))

    def verify(self, unit: WorkUnit, candidate: Candidate) -> Verdict:
        if len(candidate.text) > MAX_PROPOSITION_CHARACTERS:
            reason = f"the proposition is longer than {MAX_PROPOSITION_CHARACTERS:,} characters"
            return Verdict(outcome=Outcome.REJECTED, reason=reason)
        reply = self._elaborate(unit, tidy(candidate.text))
        if reply["outcome"] != "elaborated":
            outcome = Outcome.LIMIT if reply["outcome"] == "limit" else Outcome.REJECTED
            return Verdict(outcome=outcome, reason=reply["reason"])
        return Verdict(
            outcome=Outcome.SOLVED,
            reason="a well-formed proposition; only agreement speaks for its meaning",
            key=hashlib.sha256(reply["canonical"].encode()).hexdigest(),
            evidence=reply["printed"].encode(),
        )

    def assimilate(self, unit: WorkUnit, candidate: Candidate, verdict: Verdict) -> CorpusChange:
        # The goal is printed from the term, so a volunteer's own text never reaches a compiler.
        goal = _goal(unit, verdict.evidence.decode())
        return CorpusChange({"goal.lean": goal["spec"]["source"]}, units=[goal])

    def hand_back(self, unit: WorkUnit, results: Callable[[str], Attempt]) -> dict[str, str]:
        goal = _goal(unit, results(unit.id).verdict.evidence.decode())
        return {f"{unit.id}.lean": goal["spec"]["source"]}


def _goal(unit: WorkUnit, theorem: str) -> dict[str, Any]:
    sentence = validate(Sentence, unit.spec)
    comment = "".join(f"-- {line}\n" for line in [CAVEAT, *sentence.english.strip().splitlines()])
    return {
        "plugin": "lean",
        "id": f"{unit.id}.goal",
        "spec": {"source": f"{tidy(sentence.context).strip()}\n\n{comment}{theorem}".lstrip()},
        "difficulty": unit.difficulty,
        "image": unit.image,
    }

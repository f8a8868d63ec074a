"""The Lean domain, behind the seam."""

import re
from collections.abc import Callable, Iterable
from pathlib import Path

from potluck.errors import InputError
from potluck.records import files_under, validate
from potluck.seam import (
    Attempt,
    Candidate,
    Context,
    CorpusChange,
    Outcome,
    Plugin,
    Refusal,
    Verdict,
    WorkUnit,
)
from potluck.text import read_text
from potluck_lean import prompts
from potluck_lean.checker import MAX_SOURCE_BYTES, Checker, Kind
from potluck_lean.goal import Goal, GoalSource

SCRIPTS = ("omega", "simp_all", "grind", "decide", "simp <;> grind")


def goal_of(unit: WorkUnit) -> Goal:
    return validate(Goal, unit.spec)


class LeanPlugin(Plugin):
    name = "lean"
    image = "lean"
    examples = Path(__file__).parent / "examples"

    def _checker(self, unit: WorkUnit) -> Checker:
        return Checker(self.sandboxes, unit.image or self.image)

    def recognises(self, path: Path) -> bool:
        return any(file.suffix == ".lean" for file in files_under(path, (".lean",)))

    def load(self, path: Path) -> Iterable[WorkUnit | Refusal]:
        if not self.recognises(path):
            yield from super().load(path)
            return
        for file in files_under(path, (".lean",)):
            try:
                spec = {"source": read_text(file, MAX_SOURCE_BYTES)}
            except InputError as error:
                yield Refusal(str(file), str(error).removeprefix(f"{file}: "))
            else:
                unit_id = re.sub(r"^\W|[^\w.'-]", "_", file.stem)
                yield self.take(str(file), {"id": unit_id, "spec": spec})

    def admit(self, unit: WorkUnit) -> WorkUnit:
        goal = self._checker(unit).admit(validate(GoalSource, unit.spec))
        statement = unit.statement or goal.source
        return unit.model_copy(
            update={"spec": goal.model_dump(mode="json"), "statement": statement}
        )

    def generate(self, unit: WorkUnit, context: Context) -> Candidate | None:
        goal = goal_of(unit)
        if len(context.attempts) < len(SCRIPTS):
            script = SCRIPTS[len(context.attempts)]
            proof = f":= by\n  {script}"
            return Candidate(
                text=goal.text(0, goal.body_start) + proof + goal.text(goal.theorem_end)
            )
        if context.ask:
            reply = context.ask(prompts.SYSTEM, prompts.prompt(goal, context))
            return Candidate(text=prompts.solution(goal, reply))
        return None

    def verify(self, unit: WorkUnit, candidate: Candidate) -> Verdict:
        return self._checker(unit).verify(goal_of(unit), candidate.text, _kind(candidate))

    def replay(self, unit: WorkUnit, candidate: Candidate, evidence: bytes) -> Verdict:
        return self._checker(unit).replay(goal_of(unit), evidence, _kind(candidate))

    def export(self, unit: WorkUnit, candidate: Candidate, evidence: bytes) -> bytes | None:
        checker = self._checker(unit)
        return checker.run_replayer(goal_of(unit), evidence, _kind(candidate), export=True).data

    def assimilate(self, unit: WorkUnit, candidate: Candidate, verdict: Verdict) -> CorpusChange:
        # Replay says nothing about this text, and Lean text can run code on whoever compiles it.
        name = "disproof" if verdict.outcome is Outcome.DISPROVED else "solution"
        return CorpusChange({f"{name}.lean.txt": candidate.text})

    def hand_back(self, unit: WorkUnit, results: Callable[[str], Attempt]) -> dict[str, str]:
        return {f"{unit.id}.lean": results(unit.id).candidate.text}


def _kind(candidate: Candidate) -> Kind:
    return Kind(candidate.kind) if candidate.kind in list(Kind) else Kind.PROOF

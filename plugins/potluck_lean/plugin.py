"""The Lean domain, behind the seam."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from potluck.errors import InputError, LimitError
from potluck.records import validate
from potluck.seam import (
    Attempt,
    Candidate,
    Context,
    CorpusChange,
    Outcome,
    Patch,
    Plugin,
    Refusal,
    Verdict,
    WorkUnit,
)
from potluck_lean import files, splits
from potluck_lean.checker import Checker, Reply
from potluck_lean.goal import Goal, GoalSource, Kind
from potluck_lean.project.intake import load_project
from potluck_lean.project.lake import Project, is_project
from potluck_lean.project.patch import patch_files, patch_project
from potluck_lean.search import Search
from potluck_lean.source import confirm, confirm_disproof
from potluck_lean.strategy import Strategy


class LeanPlugin(Plugin):
    name = "lean"
    image = "lean"
    examples = Path(__file__).parent / "examples"

    def _checker(self, unit: WorkUnit) -> Checker:
        return Checker(self.sandboxes, unit.image or self.image)

    def recognises(self, path: Path) -> bool:
        return is_project(path) or bool(files.goal_files(path))

    def load(self, path: Path) -> Iterable[WorkUnit | Refusal]:
        if is_project(path):
            return load_project(self.sandboxes, Project.at(path))
        return self._load_files(path) if self.recognises(path) else super().load(path)

    def _load_files(self, path: Path) -> Iterator[WorkUnit | Refusal]:
        for found in files.goal_records(path):
            if isinstance(found, Refusal):
                yield found
                continue
            source, record, unwanted = found
            taken = self.take(source, record)
            if unwanted and isinstance(taken, Refusal):
                yield Refusal(source, f"{unwanted}; also, {taken.reason}")
            else:
                yield Refusal(source, unwanted, skipped=True) if unwanted else taken

    def admit(self, unit: WorkUnit) -> WorkUnit:
        if "stored" in unit.spec:  # admitted before, as when a corpus is rebuilt
            self._checker(unit).ask(Goal.of(unit), {"op": "probe"}).require("admitted")
            return unit
        goal = self._checker(unit).admit(validate(GoalSource, unit.spec))
        statement = unit.statement or goal.source
        return unit.model_copy(
            update={"spec": goal.model_dump(mode="json"), "statement": statement}
        )

    def unblock(self, unit: WorkUnit, solved: Sequence[tuple[WorkUnit, Attempt]]) -> WorkUnit:
        """Put each proved dependency before the theorem, as a lemma. What is stored stays."""
        checker, goal = self._checker(unit), Goal.of(unit)
        for dependency, result in solved:
            if dependency.plugin != self.name or result.verdict.outcome is not Outcome.SOLVED:
                continue
            try:
                proved = Goal.of(dependency)
                source = confirm(self._checker(dependency), proved, result.candidate.text)
                lemma = proved.text(proved.theorem_start, proved.body_start) + source.body
                extended = goal.with_lemma(f"{source.helpers}\n\n{lemma}".strip())
                checker.ask(extended, {"op": "probe"}, role="strangers").require("admitted")
            except InputError, LimitError:
                continue  # it needs a context that this goal lacks, or its text must stay inert
            goal = extended
        return unit.model_copy(update={"spec": goal.model_dump(mode="json")})

    def generate(self, unit: WorkUnit, context: Context) -> Candidate | None:
        if "strategy" not in context.memory:
            strategy = Strategy(Search(self._checker(unit), Goal.of(unit)), context)
            context.memory |= {"strategy": strategy, "candidates": strategy.candidates()}
        candidates: Iterator[Candidate] = context.memory["candidates"]
        return next(candidates, None)

    def decompose(self, unit: WorkUnit, context: Context) -> Candidate | None:
        strategy: Strategy | None = context.memory.get("strategy")
        splits = strategy.splits() if strategy else iter(())
        return next((split for split in splits if self.verify(unit, split).accepted), None)

    def verify(self, unit: WorkUnit, candidate: Candidate) -> Verdict:
        checker, kind = self._checker(unit), Kind.of(candidate)
        return self._complete(unit, *checker.verify_fully(Goal.of(unit), candidate.text, kind))

    def replay(self, unit: WorkUnit, candidate: Candidate, evidence: bytes) -> Verdict:
        checker, kind = self._checker(unit), Kind.of(candidate)
        return self._complete(unit, *checker.replay_fully(Goal.of(unit), evidence, kind))

    def _complete(self, unit: WorkUnit, verdict: Verdict, replayed: Reply) -> Verdict:
        if verdict.outcome is not Outcome.SPLIT:
            return verdict
        return splits.with_children(self._checker(unit), unit, verdict, replayed)

    def export(self, unit: WorkUnit, candidate: Candidate, evidence: bytes) -> bytes | None:
        checker, kind = self._checker(unit), Kind.of(candidate)
        verdict, reply = checker.replay_fully(Goal.of(unit), evidence, kind, export=True)
        # What is assumed would be an axiom to another kernel, which is right to refuse it.
        return None if verdict.assumes or verdict.outcome is Outcome.SPLIT else reply.data

    def assimilate(self, unit: WorkUnit, candidate: Candidate, verdict: Verdict) -> CorpusChange:
        # Replay says nothing about this text, and Lean text can run code on whoever compiles it.
        return CorpusChange({f"{Kind.of(candidate)}.lean.txt": candidate.text})

    def audit(self, unit: WorkUnit, candidate: Candidate, verdict: Verdict) -> CorpusChange | None:
        if verdict.outcome is not Outcome.SOLVED:
            return None
        try:
            confirmed = confirm(self._checker(unit), Goal.of(unit), candidate.text)
        except (InputError, LimitError) as error:
            return CorpusChange({"not-confirmed.txt": f"Do not compile the source: {error}\n"})
        return CorpusChange({"solution.lean": confirmed.text})

    def patch(
        self, path: Path, closed: Sequence[WorkUnit], results: Callable[[str], Attempt]
    ) -> Patch:
        make = patch_project if is_project(path) else patch_files
        return make(self.sandboxes, path, closed, results)

    def hand_back(self, unit: WorkUnit, results: Callable[[str], Attempt]) -> dict[str, str]:
        text = splits.join(unit, results)
        try:
            if results(unit.id).verdict.outcome is Outcome.DISPROVED:
                return {
                    f"{unit.id}.lean": confirm_disproof(self._checker(unit), Goal.of(unit), text)
                }
            return {f"{unit.id}.lean": confirm(self._checker(unit), Goal.of(unit), text).text}
        except (InputError, LimitError) as error:
            return {f"{unit.id}.lean.txt": f"Not safe to compile: {error}\n\n{text}"}

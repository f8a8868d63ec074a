"""The order in which a volunteer tries things: what is free comes before what is paid."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from potluck.seam import Candidate, Context
from potluck_lean import prompts, search
from potluck_lean.goal import Kind
from potluck_lean.replies import candidate_from
from potluck_lean.search import Partial, Search

REPAIR_SHARE = 0.5


@dataclass
class Strategy:
    """The state of one lease. `context` is the engine's, and changes between candidates."""

    search: Search
    context: Context
    partials: list[Partial] = field(default_factory=list)

    def candidates(self) -> Iterator[Candidate]:
        """Each is asked for only when the one before has failed."""
        goal, context = self.search.goal, self.context
        if search.VERSION not in context.exhausted and context.seconds > 0:
            if found := self.search.solve(context.seconds):
                yield found
            context.exhausted.add(search.VERSION)
        failed = outline = None
        while context.ask:
            reasons = [*([failed.verdict.reason] if failed else []), *context.lessons]
            prompt = prompts.prompt(goal, context.lessons, failed, outline, self._lemmas(reasons))
            candidate = candidate_from(goal, context.ask(prompts.SYSTEM, prompt))
            yield candidate
            failed, outline = context.attempts[-1], None
            partial = self.search.repair(candidate.text, context.seconds * REPAIR_SHARE)
            if partial and not partial.open_holes:
                yield Candidate(text=partial.text, kind=candidate.kind)
            elif partial and candidate.kind == Kind.PROOF:
                self.partials.append(partial)
                outline = partial.text

    def _lemmas(self, reasons: list[str]) -> list[str]:
        if not (names := prompts.invented_names(reasons)):
            return []
        reply = self.search.checker.ask(self.search.goal, {"op": "suggest", "names": names})
        return list(reply.fields.get("lemmas", []))

    def splits(self) -> Iterator[Candidate]:
        """Splits of the outlines, those that got furthest first."""
        for partial in sorted(self.partials, key=lambda p: p.closed_holes)[::-1]:
            if split := self.search.split(partial):
                yield split

"""Factor a polynomial, or write it as a sum of squares."""

from pathlib import Path

from potluck.replies import last_code_block, with_feedback
from potluck.sandbox import Python
from potluck.seam import Candidate, Context, CorpusChange, Outcome, Plugin, Verdict, WorkUnit
from potluck_identity.checker import describe, find_fault
from potluck_identity.search import search

SYSTEM = """\
You rewrite polynomials over the rationals. Reply with one expression in a code block, using only \
whole numbers, the given variables, parentheses and + - * / ^. Write x*y, never xy."""


class IdentityPlugin(Plugin):
    """Polynomial identities, checked by exact arithmetic."""

    name = "identity"
    examples = Path(__file__).parent / "examples.toml"

    def generate(self, unit: WorkUnit, context: Context) -> Candidate | None:
        python = Python(self.sandboxes, seconds=context.seconds + 30)
        if context.seconds > 0 and "search" not in context.exhausted:
            context.exhausted.add("search")
            if found := python.call(search, unit.spec, context.seconds):
                return Candidate(text=found)
        if context.ask:
            reply = context.ask(SYSTEM, with_feedback(python.call(describe, unit.spec), context))
            return Candidate(text=last_code_block(reply))
        return None

    def verify(self, unit: WorkUnit, candidate: Candidate) -> Verdict:
        fault = Python(self.sandboxes).call(find_fault, unit.spec, candidate.text)
        return Verdict(outcome=Outcome.REJECTED if fault else Outcome.SOLVED, reason=fault)

    def assimilate(self, unit: WorkUnit, candidate: Candidate, verdict: Verdict) -> CorpusChange:
        return CorpusChange({"identity.txt": f"{unit.spec['polynomial']} = {candidate.text}\n"})

"""What can be done for a goal without a model: search, repair, disproof and splitting."""

import time
from dataclasses import dataclass
from typing import Any

from potluck.seam import Candidate
from potluck_lean import skeleton
from potluck_lean.checker import Checker, Reply
from potluck_lean.goal import Goal, Kind, Span
from potluck_lean.splits import MAX_DEPTH, OPEN_BODY

VERSION = "lean-search-1"
"""Change it whenever the search gets stronger, so that the fleet tries its open units again."""

MAX_CUTS = 40
CUTTING_SECONDS = 30
MAX_SUBGOALS = 8
ALL_ROUNDS = 99
REFUTING_SHARE = 0.12

_OVERRUN_SECONDS = 2
"""A tactic may be slow to notice that the search's time has ended."""


@dataclass(frozen=True)
class Partial:
    """A proof that compiles, with `open_holes` places left as `sorry`."""

    text: str
    open_holes: int
    closed_holes: int


@dataclass(frozen=True)
class Search:
    checker: Checker
    goal: Goal

    def _ask(self, op: str, text: str, seconds: float, **fields: Any) -> Reply:
        request = {
            "op": op,
            "search_milliseconds": max(0, int(seconds * 900)),
            "assumable": [*self.goal.assumable],
            **fields,
        }
        allowed = seconds + _OVERRUN_SECONDS if seconds > 0 else None
        return self.checker.ask(self.goal, request, text, allowed)

    def _fill(self, text: str, seconds: float, rounds: int = ALL_ROUNDS) -> Partial | None:
        reply = self._ask("fill", text, seconds, rounds=rounds, lift=False)
        if reply.outcome != "holes":
            return None
        holes = reply.fields["holes"]
        scripts = [(Span(**hole), hole["script"] or ["sorry"]) for hole in holes]
        closed = sum(bool(hole["script"]) for hole in holes)
        filled = skeleton.without_empty_holes(skeleton.fill(text, scripts))
        return Partial(filled, len(holes) - closed, closed)

    def solve(self, seconds: float) -> Candidate | None:
        """Try the quickest proofs, then for a counterexample, then the whole search."""
        deadline = time.monotonic() + seconds
        return (
            self.prove(seconds / 4, rounds=0)
            or self.refute(seconds * REFUTING_SHARE)
            or self.prove(deadline - time.monotonic())
        )

    def prove(self, seconds: float, rounds: int = ALL_ROUNDS) -> Candidate | None:
        found = self._fill(self.goal.solution(OPEN_BODY), seconds, rounds)
        return Candidate(text=found.text) if found and not found.open_holes else None

    def refute(self, seconds: float) -> Candidate | None:
        reply = self._ask("refute", "", seconds)
        if reply.outcome != "negated" or not reply.fields["script"]:
            return None
        body = "\n  ".join([":= by", *reply.fields["script"]])
        return Candidate(
            text=self.goal.with_theorem(reply.fields["text"], body), kind=Kind.DISPROOF
        )

    def repair(self, failed: str, seconds: float) -> Partial | None:
        """Cut a failing proof back to what compiles, and search each hole."""
        started = time.monotonic()
        text: str | None = failed
        editable_from = len(self.goal.context) if failed.startswith(self.goal.context) else 0
        for _ in range(MAX_CUTS):
            if text is None or time.monotonic() - started >= max(seconds, CUTTING_SECONDS):
                break
            reply = self._ask("fill", text, 0, rounds=0, lift=False)
            if reply.outcome == "holes":
                # The skeleton was paid for, so it outlives a search that runs out of memory.
                left = started + seconds - time.monotonic()
                return self._fill(text, left) or self._fill(text, 0)
            if reply.outcome != "error":
                break
            error = reply.fields["error"]
            at = skeleton.character_at(text, error["start"])
            text = skeleton.cut(text, editable_from, at, error["unsolved"])
        return None

    def split(self, partial: Partial) -> Candidate | None:
        """State each open hole as a theorem, and close the hole by citing it."""
        if len(self.goal.ancestors) >= MAX_DEPTH or not 0 < partial.open_holes <= MAX_SUBGOALS:
            return None
        reply = self._ask("fill", partial.text, 0, rounds=0, lift=True)
        if reply.outcome != "holes":
            return None
        holes = reply.fields["holes"]
        text = skeleton.fill(partial.text, [(Span(**hole), [hole["use"]]) for hole in holes])
        added = self.goal.additions(text)
        if added is None:
            return None
        lemmas = [f"{hole['lifted']} {OPEN_BODY}" for hole in holes]
        # Sub-goals speak only of the goal's context, so they can stand before every helper.
        helpers = "\n\n".join([*lemmas, added[0]])
        return Candidate(text=self.goal.solution(added[1], helpers), kind=Kind.SPLIT)

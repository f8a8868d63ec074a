"""Speaks to the two programs in the Lean image: the elaborator and the replayer."""

import json
import time
from dataclasses import dataclass
from typing import Any

from potluck.errors import InputError, LimitError
from potluck.sandbox import Limits, Program, Sandboxes
from potluck.seam import Outcome, Verdict
from potluck.text import tidy
from potluck_lean.evidence import compress, expand
from potluck_lean.goal import Goal, GoalSource, Kind

MAX_SOURCE_BYTES = 4 * 2**20
ADMISSION_SECONDS = 1200
CHECK_SECONDS = 60
CANDIDATE_MEGABYTES = 1024
LIMITS = Limits(memory_mb=6144, processes=64, tmp_mb=1, output_mb=512)


@dataclass(frozen=True)
class Reply:
    fields: dict[str, Any]
    parts: tuple[bytes, ...] = ()

    @property
    def outcome(self) -> str:
        return str(self.fields.get("outcome"))

    @property
    def reason(self) -> str:
        return str(self.fields.get("reason", "the solution's own code answered in Lean's place"))

    @property
    def data(self) -> bytes:
        return b"".join(self.parts[:1])

    def failure(self) -> Verdict:
        outcome = Outcome.LIMIT if self.outcome == "limit" else Outcome.REJECTED
        return Verdict(outcome=outcome, reason=self.reason)

    def require(self, outcome: str) -> Reply:
        if self.outcome != outcome:
            raise (LimitError if self.outcome == "limit" else InputError)(self.reason)
        return self


def _encode(what: str, text: str) -> bytes:
    data = tidy(text).encode(errors="replace")
    if len(data) > MAX_SOURCE_BYTES:
        raise InputError(f"the {what} is larger than {MAX_SOURCE_BYTES >> 20} MB")
    return data


@dataclass(frozen=True)
class Checker:
    sandboxes: Sandboxes
    image: str = "lean"
    seconds: float = CHECK_SECONDS

    def _call(
        self, role: str, header: str, fields: dict[str, Any], parts: list[bytes], seconds: float
    ) -> Reply:
        head, *rest = self.sandboxes.call(
            Program(self.image, ("potluck-lean", role, header), LIMITS),
            [json.dumps(fields).encode(), *parts],
            seconds=seconds,
            affinity=fields.get("key", ""),
        )
        try:
            return Reply(dict(json.loads(head)), tuple(rest))
        except ValueError, TypeError, RecursionError:  # a solution's own code can write anything
            return Reply({})

    def _elaborator(
        self,
        goal: GoalSource,
        header: str,
        fields: dict[str, Any],
        parts: list[bytes],
        seconds: float,
        role: str = "elaborate",
    ) -> Reply:
        request = {
            "key": goal.key,
            "module": goal.module,
            "options": goal.options,
            "milliseconds": max(1, int(seconds * 1000)),
            "context_milliseconds": ADMISSION_SECONDS * 1000,
            "megabytes": CANDIDATE_MEGABYTES,
            **fields,
        }
        parts = [_encode("goal", goal.source), *parts]
        # Each fork's own timer fires long before the sandbox's, and leaves the sandbox warm.
        return self._call(role, header, request, parts, ADMISSION_SECONDS + seconds + 10)

    def on_file(self, op: str, file: GoalSource, header: str = "") -> tuple[Reply, str]:
        """Elaborate an operator's whole file. Returns its header too; `header` is a guess at it."""
        fields = {"op": op, "megabytes": LIMITS.memory_mb}
        reply = self._elaborator(file, header, fields, [], ADMISSION_SECONDS)
        if reply.outcome != "elsewhere":
            return reply, header
        if missing := reply.fields["missing"]:
            raise InputError(
                f"it imports {', '.join(missing)}, which the image lacks. Put it in a Lake project "
                "that requires this, run `lake build`, and give Potluck the project's folder; or "
                "run `potluck image pack PROJECT` and set POTLUCK_IMAGE to the digest"
            )
        header = reply.fields["header"]
        return self._elaborator(file, header, fields, [], ADMISSION_SECONDS), header

    def vet(self, header: str, stored: bytes, assumable: list[str]) -> list[Reply]:
        """Have the kernel check a stored text, and return the verdict on each statement in it."""
        fields = {"op": "vet", "assumable": assumable}
        reply = self._call("replay", header, fields, [stored], ADMISSION_SECONDS).require("vetted")
        return [Reply(verdict) for verdict in reply.fields["statements"]]

    def admit(self, written: GoalSource) -> Goal:
        """Elaborate an operator's source, and have the kernel check what is stored of it."""
        written = GoalSource(**{**written.model_dump(), "source": tidy(written.source)})
        reply, header = self.on_file("admit", written)
        stored = reply.require("admitted").data
        self.vet(header, stored, [*written.assumable, *written.axioms])[0].require("admitted")
        return Goal(**reply.fields, **written.model_dump(), header=header, stored=compress(stored))

    def ask(
        self,
        goal: Goal,
        fields: dict[str, Any],
        text: str = "",
        seconds: float | None = None,
        stored: bytes | None = None,
        role: str = "elaborate",
    ) -> Reply:
        """Run one operation in a fork of the goal's warm process. Its reply is untrusted.

        Give strangers' text another `role`, which keeps it out of the sandboxes that admit goals.
        """
        fields = {
            "context_end": goal.context_end,
            "namespace": goal.namespace,
            "printed": goal.printed,
            **fields,
        }
        try:
            parts = [stored or expand(goal.stored), _encode("solution", text)]
        except InputError as error:
            return Reply({"outcome": "rejected", "reason": str(error)})
        return self._elaborator(goal, goal.header, fields, parts, seconds or self.seconds, role)

    def verify(self, goal: Goal, solution: str, kind: Kind = Kind.PROOF) -> Verdict:
        return self.verify_fully(goal, solution, kind)[0]

    def verify_fully(self, goal: Goal, solution: str, kind: Kind) -> tuple[Verdict, Reply]:
        """Elaborate a solution, then replay its evidence. Returns the last reply too."""
        # The first pass leaves the theorem's kernel check to the replayer. If that objects, Lean
        # may yet have found another proof, or can at least say more, with its own kernel on.
        for kernel in (False, True):
            reply = self.ask(goal, {"op": "judge", "kind": kind, "kernel": kernel}, solution)
            if reply.outcome != "elaborated":
                return reply.failure(), reply
            verdict, reply = self.replay_fully(goal, compress(reply.data), kind)
            if not verdict.reason.startswith("the kernel refuses"):
                break
        return verdict, reply

    def replay(self, goal: Goal, evidence: bytes, kind: Kind = Kind.PROOF) -> Verdict:
        return self.replay_fully(goal, evidence, kind)[0]

    def replay_fully(
        self, goal: Goal, evidence: bytes, kind: Kind, export: bool = False
    ) -> tuple[Verdict, Reply]:
        """The trusted check. Its reply holds the export, or a split's sub-goals."""
        started = time.perf_counter()
        fields = {
            "op": "replay",
            "kind": kind,
            "namespace": goal.namespace,
            "assumable": [*goal.assumable, *goal.axioms],
            "export": export,
        }
        try:
            parts = [expand(goal.stored), expand(evidence)]
            reply = self._call("replay", goal.header, fields, parts, self.seconds)
        except InputError as error:
            reply = Reply({"outcome": "rejected", "reason": str(error)})
        except LimitError as error:
            reply = Reply({"outcome": "limit", "reason": f"the kernel {error}"})
        cost = {"replay_s": time.perf_counter() - started}
        if reply.outcome not in ("solved", "disproved"):
            return reply.failure().model_copy(update={"cost": cost}), reply
        reached = reply.fields["assumed"]
        axioms = sorted(set(reached) & set(goal.axioms))
        verdict = Verdict(
            # Until its sub-goals are made units, a split must not pass for a proof.
            outcome=Outcome.SPLIT if kind is Kind.SPLIT else Outcome(reply.outcome),
            reason=f"rests on the allowed axioms {', '.join(axioms)}" if axioms else "",
            evidence=evidence,
            assumes=tuple(sorted({u for name in reached for u in goal.assumable.get(name, ())})),
            cost=cost,
        )
        return verdict, reply

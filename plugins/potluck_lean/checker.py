"""Speaks to the two programs in the Lean image: the elaborator and the replayer."""

import json
import time
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from potluck.errors import InputError, LimitError
from potluck.sandbox import Limits, Program, Sandboxes
from potluck.seam import Outcome, Verdict
from potluck.text import tidy
from potluck_lean.evidence import compress, expand
from potluck_lean.goal import Goal, GoalSource

MAX_SOURCE_BYTES = 4 * 2**20
ADMISSION_SECONDS = 600
CHECK_SECONDS = 60
CANDIDATE_MEGABYTES = 1024
LIMITS = Limits(memory_mb=4096, processes=64, tmp_mb=1, output_mb=512)

_GRACE_SECONDS = 10
"""A candidate's own timer should fire first: it leaves the sandbox warm."""


class Kind(StrEnum):
    """What a candidate claims."""

    PROOF = "solution"
    DISPROOF = "disproof"
    SPLIT = "split"


@dataclass(frozen=True)
class Reply:
    fields: dict[str, Any]
    data: bytes

    @property
    def outcome(self) -> str:
        return str(self.fields.get("outcome"))

    @property
    def reason(self) -> str:
        return str(self.fields.get("reason", "the solution's own code answered in Lean's place"))

    def failure(self) -> Verdict:
        outcome = Outcome.LIMIT if self.outcome == "limit" else Outcome.REJECTED
        return Verdict(outcome=outcome, reason=self.reason)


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
        answer = json.loads(head)
        return Reply(answer if isinstance(answer, dict) else {}, b"".join(rest))

    def _elaborator(
        self,
        role: str,
        goal: GoalSource,
        header: str,
        fields: dict[str, Any],
        parts: list[bytes],
        seconds: float,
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
        return self._call(
            role, header, request, parts, ADMISSION_SECONDS + seconds + _GRACE_SECONDS
        )

    def admit(self, written: GoalSource) -> Goal:
        """Elaborate an operator's source, and have the kernel check what is stored of it."""
        written = GoalSource(**{**written.model_dump(), "source": tidy(written.source)})
        header = ""
        reply = self._elaborator("elaborate", written, header, {"op": "admit"}, [], 0)
        if reply.outcome == "elsewhere":
            if missing := reply.fields["missing"]:
                raise InputError(
                    f"the goal imports {', '.join(missing)}, which the image lacks; build a Lake "
                    "project that has it, run `potluck image pack` on it, and pass that image"
                )
            header = reply.fields["header"]
            reply = self._elaborator("elaborate", written, header, {"op": "admit"}, [], 0)
        _require_admitted(reply)
        vet = {"op": "vet", "assumable": list(written.assumable)}
        _require_admitted(self._call("replay", header, vet, [reply.data], ADMISSION_SECONDS))
        found = {**reply.fields, "header": header, "stored": compress(reply.data)}
        return Goal(**{**found, **written.model_dump()})

    def ask(
        self,
        goal: Goal,
        fields: dict[str, Any],
        text: str = "",
        seconds: float | None = None,
        role: str = "elaborate",
    ) -> Reply:
        """Run one operation in a fork of the goal's warm process. Its reply is untrusted."""
        fields = {"context_end": goal.context_end, "namespace": goal.namespace, **fields}
        parts = [expand(goal.stored), _encode("solution", text)]
        return self._elaborator(role, goal, goal.header, fields, parts, seconds or self.seconds)

    def verify(self, goal: Goal, solution: str, kind: Kind = Kind.PROOF) -> Verdict:
        """Elaborate a solution, then replay its evidence."""
        # The first pass leaves the theorem's kernel check to the replayer. If that objects, Lean
        # may yet have found another proof, or can at least say more, with its own kernel on.
        for kernel in (False, True):
            try:
                reply = self.ask(goal, {"op": "judge", "kind": kind, "kernel": kernel}, solution)
            except InputError as error:
                return Verdict(outcome=Outcome.REJECTED, reason=str(error))
            if reply.outcome != "elaborated":
                return reply.failure()
            verdict = self.replay(goal, compress(reply.data), kind)
            if not verdict.reason.startswith("the kernel refuses"):
                break
        return verdict

    def replay(self, goal: Goal, evidence: bytes, kind: Kind = Kind.PROOF) -> Verdict:
        started = time.perf_counter()
        reply = self.run_replayer(goal, evidence, kind)
        cost = {"replay_s": time.perf_counter() - started}
        if reply.outcome not in ("solved", "disproved"):
            return reply.failure().model_copy(update={"cost": cost})
        return Verdict(
            outcome=Outcome(reply.outcome),
            evidence=evidence,
            assumes=tuple(sorted({goal.assumable[name] for name in reply.fields["assumed"]})),
            cost=cost,
        )

    def run_replayer(self, goal: Goal, evidence: bytes, kind: Kind, export: bool = False) -> Reply:
        fields = {
            "op": "replay",
            "kind": kind,
            "namespace": goal.namespace,
            "assumable": list(goal.assumable),
            "export": export,
        }
        try:
            parts = [expand(goal.stored), expand(evidence)]
            return self._call("replay", goal.header, fields, parts, self.seconds)
        except InputError as error:
            return Reply({"outcome": "rejected", "reason": str(error)}, b"")
        except LimitError as error:
            return Reply({"outcome": "limit", "reason": f"the kernel {error}"}, b"")


def _require_admitted(reply: Reply) -> None:
    if reply.outcome != "admitted":
        raise InputError(reply.reason)

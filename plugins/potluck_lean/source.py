"""Decides whether a solution's text may be given to someone who will compile it."""

from collections.abc import Mapping
from dataclasses import dataclass

from potluck.errors import InputError
from potluck_lean.checker import Checker, Reply
from potluck_lean.evidence import compress
from potluck_lean.goal import Goal, Kind
from potluck_lean.replies import candidate_from


@dataclass(frozen=True)
class Confirmed:
    text: str
    helpers: str
    body: str
    helper_names: tuple[str, ...]


def confirm(checker: Checker, goal: Goal, solution: str) -> Confirmed:
    """Rebuild the operator's bytes plus the added helpers and proof, within the allow-list.

    Raises InputError, or LimitError, with the reason why the text must stay inert.
    """
    # A proof outlives a rewording of its statement, and is then moved under the new words.
    added = goal.additions(solution) or goal.additions(candidate_from(goal, solution).text)
    if added is None:
        raise InputError("it does not have the theorem as the operator wrote it")
    helpers, body = added
    text = goal.solution(body, helpers)
    shift = len(goal.solution("", helpers).encode()) - len(goal.solution("").encode())
    proof_start = goal.body_start + shift
    places = {
        "helpers": (goal.helpers_start, goal.helpers_start + shift),
        "theorem_start": goal.theorem_start + shift,
        "proof": (proof_start, proof_start + len(body.encode())),
    }
    reply = _rebuild(checker, goal, text, Kind.PROOF, places)
    return Confirmed(text, helpers, body, tuple(reply.fields["helpers"]))


def confirm_disproof(checker: Checker, goal: Goal, text: str) -> str:
    """The same for a disproof, in which everything after the context is added."""
    if not text.startswith(goal.context.rstrip()):
        raise InputError("it changes the goal's context")
    end = len(text.encode())
    places = {"helpers": (len(goal.context.rstrip().encode()), end), "proof": (end, end)}
    _rebuild(checker, goal, text, Kind.DISPROOF, {**places, "theorem_start": end})
    return text


def _rebuild(
    checker: Checker, goal: Goal, text: str, kind: Kind, places: Mapping[str, object]
) -> Reply:
    fields = {"op": "confirm", "kind": kind, "kernel": True, **places}
    reply = checker.ask(goal, fields, text, role="strangers").require("elaborated")
    verdict = checker.replay(goal, compress(reply.data), kind)
    if not verdict.accepted:
        raise InputError(verdict.reason)
    return reply

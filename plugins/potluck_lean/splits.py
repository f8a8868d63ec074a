"""Makes units of the sub-goals that the replayer found in a split, and joins their proofs again."""

import hashlib
from collections.abc import Callable

from potluck.seam import Attempt, Outcome, Verdict, WorkUnit
from potluck_lean.checker import Checker, Reply
from potluck_lean.evidence import compress
from potluck_lean.goal import Goal, printed_layout

MAX_DEPTH = 3
OPEN_BODY = ":= by\n  sorry"
_AFTER_NAME = " :\n"


def with_children(checker: Checker, unit: WorkUnit, verdict: Verdict, replayed: Reply) -> Verdict:
    """Complete the verdict on a split. The statements are the replayer's; only text is printed."""
    parent = Goal.of(unit)
    scope = repr((unit.image, parent.module, parent.options, parent.context.strip())).encode()

    def identify(fingerprint: bytes) -> str:
        return hashlib.sha256(scope + fingerprint).hexdigest()[:20]

    def rejected(reason: str) -> Verdict:
        return Verdict(outcome=Outcome.REJECTED, reason=reason)

    own, *parts = replayed.parts
    ancestors = (*parent.ancestors, identify(own))
    subgoals = dict(zip(map(identify, parts[::2]), parts[1::2], strict=True))
    if not subgoals:
        return verdict.model_copy(update={"outcome": Outcome.SOLVED})
    if len(ancestors) > MAX_DEPTH:
        return rejected(f"a goal may be split at most {MAX_DEPTH} levels deep")
    if subgoals.keys() & ancestors:
        return rejected("a sub-goal restates the goal, or one above it")
    children = []
    for key, stored in subgoals.items():
        reply = checker.ask(parent, {"op": "restate"}, stored=stored, role="strangers")
        if reply.outcome != "restated":
            return reply.failure().model_copy(update={"reason": f"a sub-goal: {reply.reason}"})
        child = parent.model_dump() | {
            **printed_layout(parent.context, parent.context_end, reply.fields["text"]),
            "theorem": reply.fields["theorem"],
            "stored": compress(stored),
            "ancestors": ancestors,
            "place": None,
        }
        children.append(
            WorkUnit(
                id=f"step-{key}",
                plugin=unit.plugin,
                spec=Goal(**child).model_dump(mode="json"),
                statement=reply.fields["text"],
                image=unit.image,
            )
        )
    assumes = (*verdict.assumes, *(child.id for child in children))
    return verdict.model_copy(update={"children": tuple(children), "assumes": assumes})


def join(unit: WorkUnit, results: Callable[[str], Attempt]) -> str:
    """The text of a closed unit's solution, with the proofs of its sub-goals put in.

    Like all source, this is not known to be safe or to compile until it is confirmed.
    """
    result, goal = results(unit.id), Goal.of(unit)
    added = goal.additions(result.candidate.text)
    if not (added and result.verdict.children):
        return result.candidate.text
    lemmas, helpers = _lemmas(unit, results)
    return goal.solution(added[1], "\n\n".join([*lemmas.values(), helpers]))


def _lemmas(unit: WorkUnit, results: Callable[[str], Attempt]) -> tuple[dict[str, str], str]:
    """The proved sub-goals below a unit, each once, and its own helpers closed by citing them."""
    result = results(unit.id)
    helpers, _ = Goal.of(unit).additions(result.candidate.text) or ("", "")
    lemmas: dict[str, str] = {}
    by_statement = {}
    for child in result.verdict.children:
        goal = Goal.of(child)
        below, own = _lemmas(child, results)
        _, body = goal.additions(results(child.id).candidate.text) or ("", OPEN_BODY)
        lemmas |= below | {child.id: f"{own}\n\n{goal.heading.strip()} {body}".strip()}
        by_statement[goal.heading.partition(_AFTER_NAME)[2].strip()] = f"exact @{goal.theorem}"

    if not by_statement:
        return lemmas, helpers
    any_of_them = "first | " + " | ".join(by_statement.values())
    *opened, rest = helpers.split(OPEN_BODY)
    closed = (
        f"{text}:= by\n  {by_statement.get(text.rpartition(_AFTER_NAME)[2].strip(), any_of_them)}"
        for text in opened
    )
    return lemmas, "".join(closed) + rest

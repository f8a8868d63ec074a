"""What the model is asked, and how its reply becomes a solution."""

import re

from potluck.seam import Context
from potluck_lean.goal import Goal

SYSTEM = """\
You prove theorems in Lean 4. Reply with the finished theorem, and any helper lemmas before it, in \
one ```lean block. Keep the statement as it is. Use only what the file imports. Do not use \
`sorry`, `native_decide`, new axioms or new inductive types."""


def prompt(goal: Goal, context: Context) -> str:
    parts = [f"Prove `{goal.theorem}`.\n\n```lean\n{goal.source}\n```"]
    parts += [f"Someone else's attempt failed with:\n{lesson}" for lesson in context.lessons]
    for attempt in context.attempts[-1:]:
        parts.append(
            f"This attempt:\n```lean\n{attempt.candidate.text}\n```\n"
            f"failed with:\n{attempt.verdict.reason}"
        )
    return "\n\n".join(parts)


def solution(goal: Goal, reply: str) -> str:
    code: str = (re.findall(r"```\w*\n(.*?)```", reply, re.DOTALL) or [reply])[-1]
    if code.startswith(goal.text(0, goal.context_end)) and goal.context_end:
        return code
    return goal.text(0, goal.theorem_start) + code.strip() + goal.text(goal.theorem_end)

"""For plugins: the parts of a prompt, and of a model's reply, that every domain shares."""

import re

from potluck.seam import Context
from potluck.text import tidy


def fenced(text: str, language: str = "") -> str:
    """A code block that nothing in `text` can close."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text.removesuffix(chr(10))}\n{fence}"


def code_blocks(reply: str) -> list[tuple[str, str]]:
    """Each finished code block, after the last line of text before it."""
    blocks: list[tuple[str, str]] = []
    lines: list[str] = []
    caption = fence = ""
    for line in tidy(reply).split("\n"):
        if fence and line.strip().startswith(fence) and not line.strip().strip("`"):
            blocks.append((caption, "".join(lines)))
            caption, fence, lines = "", "", []
        elif fence:
            lines.append(line + "\n")
        elif opening := re.fullmatch(r" {0,3}(`{3,}+)[^`]*", line):
            fence = opening[1]
        else:
            caption = line.strip() or caption
    return blocks


def last_code_block(reply: str) -> str:
    """The answer in a reply: its last code block, or else all of it."""
    return next((code for _, code in reversed(code_blocks(reply))), reply).strip()


def with_feedback(task: str, context: Context) -> str:
    """A prompt that also says why others failed, and why this volunteer's last attempt did."""
    parts = [task]
    parts += [f"Someone else's attempt failed with:\n{fenced(each)}" for each in context.lessons]
    for attempt in context.attempts[-1:]:
        parts.append(f"Your last attempt:\n{fenced(attempt.candidate.text)}")
        parts.append(f"It failed with:\n{fenced(attempt.verdict.reason)}")
    return "\n\n".join(parts)

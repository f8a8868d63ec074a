"""Makes a solution of a model's reply, in whichever form the model wrote it."""

import re
import textwrap

from potluck.seam import Candidate
from potluck.text import tidy
from potluck_lean.goal import Goal, Kind

_FENCE = re.compile(
    r"^[ >]*(```+|~~~+)[ ]*(\w*)[^\n]*\n(.*?)(?:^[ >]*\1|\Z)", re.DOTALL | re.MULTILINE
)
_MODIFIERS = r"(?:(?:@\[[^\]]*\]|private|protected|public|noncomputable|nonrec)\s+)*"
_DECLARATION = re.compile(
    rf"^{_MODIFIERS}(theorem|lemma|def|abbrev|instance|example|structure|inductive|class)\b"
    r"[ ]*([^\s:({\[]*)",
    re.MULTILINE,
)
_NOT_PART_OF_A_DECLARATION = re.compile(
    r"^(?:import|module|open|namespace|section|end|variable|universe|set_option|#\w+|/--)(?!\w)",
    re.MULTILINE,
)


def _code_blocks(reply: str) -> list[str]:
    reply = re.sub(r"<think>.*?</think>", "", tidy(reply), flags=re.DOTALL).expandtabs(2)
    fenced = _FENCE.findall(reply)
    blocks = [code for _, language, code in fenced if language.lower() in ("", "lean", "lean4")]
    return [textwrap.dedent(block).strip("\n") for block in blocks or [reply] if block.strip()]


def _declarations(code: str) -> dict[str, str]:
    """Each declaration's text by its name. A later one of the same name replaces an earlier."""
    found = list(_DECLARATION.finditer(code))
    texts: dict[str, str] = {}
    for match, end in zip(found, [*(m.start() for m in found[1:]), len(code)], strict=False):
        stray = _NOT_PART_OF_A_DECLARATION.search(code, match.end(), end)
        text = code[match.start() : stray.start() if stray else end].rstrip()
        name = match[2].removeprefix("_root_.").rstrip(".") or match[1]
        texts.pop(name, None)
        texts[name] = re.sub(rf"^({_MODIFIERS})lemma\b", r"\1theorem", text)
    return texts


def _body_of(declaration: str) -> str:
    """A declaration from the `:=` or first case that follows its statement."""
    depth = bindings = 0
    for token in re.finditer(r"--[^\n]*|[(\[{⟨⦃]|[)\]}⟩⦄]|:=|\b(?:let|have)I?\b", declaration):
        if token[0] in "([{⟨⦃)]}⟩⦄":
            depth += 1 if token[0] in "([{⟨⦃" else -1
        elif depth == 0 and token[0].startswith(("let", "have")):
            bindings += 1
        elif depth == 0 and token[0] == ":=" and (bindings := bindings - 1) < 0:
            cases = re.search(r"\n\s*\|", declaration[: token.start()])
            if not cases or re.search(r"\b(?:match|fun)\b", declaration[: cases.start()]):
                return declaration[token.start() :]
            break
    cases = re.search(r"\n\s*\|", declaration)
    return declaration[cases.start() :] if cases else ":= by\n  sorry"


def _tactic_body(tactics: str) -> str:
    """`:= by` with these tactics under it, aligned as Lean requires."""
    first, *rest = tactics.strip("\n").rstrip().split("\n")
    if not first.startswith(" ") and rest and not re.search(r"(?:by|with|=>|,)\s*$|^[·.|]", first):
        # The first line lost its indentation, or stood on the line of `by`.
        rest = textwrap.dedent("\n".join(rest)).split("\n")
    return ":= by\n" + textwrap.indent(textwrap.dedent("\n".join([first, *rest])), "  ")


def _aligned(body: str) -> str:
    tactics = re.fullmatch(r":=\s*by[ ]*\n(.*)", body, re.DOTALL)
    if tactics and not re.search(r"^(?:termination_by|decreasing_by|where)", body, re.MULTILINE):
        return _tactic_body(tactics[1])
    return body


def candidate_from(goal: Goal, reply: str) -> Candidate:
    """Keep the operator's own context and statement, and take only helpers and the proof."""
    blocks = _code_blocks(reply) or [""]
    written = {name: text for block in blocks for name, text in _declarations(block).items()}
    context = _declarations(goal.context)
    short_name = goal.theorem.rpartition(".")[2]

    def named(wanted: str) -> str | None:
        return next((name for name in written if name.rpartition(".")[2] == wanted), None)

    target = named(short_name)
    disproof = named(f"{short_name}_false")
    if target is None and disproof is None and _DECLARATION.search(blocks[-1]):
        target = list(written)[-1]  # it gave the theorem another name
    helpers = "\n\n".join(
        text
        for name, text in written.items()
        if name not in (target, disproof, "example", *context) and text not in goal.context
    )
    if disproof and not (target and "sorry" not in written[target]):
        text = goal.with_theorem(f"{helpers}\n\n{written[disproof]}".strip(), "")
        return Candidate(text=text, kind=Kind.DISPROOF)
    if target:
        body = _aligned(_body_of(written[target]))
    elif re.match(r"fun\b|⟨", blocks[-1].lstrip()):
        body = f":=\n{textwrap.indent(blocks[-1], '  ')}"
    else:
        body = _tactic_body(re.sub(r"\A\s*(?::=\s*)?by\b[ ]*", "", blocks[-1]))
    return Candidate(text=goal.solution(body, helpers))

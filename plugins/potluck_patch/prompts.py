"""What the model is shown, within the contract's limit, and how its reply becomes a diff."""

import re
import shlex
from pathlib import PurePosixPath

from potluck.errors import InputError
from potluck.replies import code_blocks, fenced
from potluck.seam import Context
from potluck.text import tidy
from potluck_patch import diffs, scope, terms
from potluck_patch.task import Task

DEFAULT_CONTEXT_BYTES = 64 * 2**10
FEEDBACK_SHARE = 0.2

SYSTEM = """\
You change a Python repository. For each file that you add or change, write its path on a line, \
and then its whole new text in a code block."""

_GIT_HEADER = re.compile(
    r"^(diff --git |index [0-9a-f]|(new|deleted) file mode ).*\n", re.MULTILINE
)


def size(prompt: str) -> int:
    return len(SYSTEM) + len(prompt.encode())


def _limit(task: Task) -> int:
    limit = task.terms.max_context_bytes
    return DEFAULT_CONTEXT_BYTES if limit is None else int(limit)


def _shown(task: Task, path: str) -> str:
    return f"\n\n{path}\n{fenced(tidy(task.files[path]))}"


def brief(task: Task) -> str:
    """The terms and the named inputs, then as many editable files and input folders as fit."""
    contract = task.terms
    lists = {
        "Change only": contract.constraints.allowed_paths,
        "Never change": contract.constraints.forbidden_paths,
        "Policies": contract.constraints.policies,
        "Deliver": [each.description for each in contract.outputs],
        "Must pass": [shlex.join(command) for _, command in terms.commands(contract)],
        "Also judged by": [
            contract.verification_policy.acceptance_rule,
            *(each.description for each in contract.validators if each.required),
        ],
        "Uncertain": [each.statement for each in contract.uncertainty],
        "Given": [each.locator for each in contract.inputs if each.type == "text"],
    }
    lines = [contract.objective, contract.context.summary if contract.context else ""]
    lines += [
        f"{name}: {'; '.join(filter(None, each))}" for name, each in lists.items() if any(each)
    ]
    files = (each.locator for each in contract.inputs if each.type in ("file", "json"))
    named = [
        path for path in dict.fromkeys(map(str, map(PurePosixPath, files))) if path in task.files
    ]
    text = "\n".join(filter(None, lines)) + "".join(_shown(task, path) for path in named)
    if size(text) > _limit(task):
        raise InputError(
            f"context/max_context_bytes: the objective and inputs take {size(text):,} bytes, "
            f"and the limit is {_limit(task):,}"
        )
    folders = [each.locator for each in contract.inputs if each.type == "directory"]
    others = sorted(task.files.keys() - {*named})
    editable = [path for path in others if not scope.objection(contract, path)]
    room = _limit(task) * (1 - FEEDBACK_SHARE) - size(text)
    for path in dict.fromkeys(
        [*editable, *(each for each in others if scope.matches(each, folders))]
    ):
        for part in (_shown(task, path), f"\n\n{path} exists, but is too large to show."):
            if len(part.encode()) <= room:
                text, room = text + part, room - len(part.encode())
                break
    return text


def prompt(task: Task, context: Context) -> str:
    """The brief, then why earlier attempts failed, as far as there is room."""
    text = brief(task)
    notes = [("Someone else's attempt failed with", lesson) for lesson in context.lessons]
    for attempt in context.attempts[-1:]:
        notes.insert(0, ("Your last attempt was undone. It failed with", attempt.verdict.reason))
        notes.insert(1, ("That attempt was", attempt.candidate.text))
    for caption, note in notes:
        room = _limit(task) - size(f"{text}\n\n{caption}:\n{fenced(note)}") + len(note.encode())
        if room > 0:
            # The end of a failure says most.
            text += f"\n\n{caption}:\n{fenced(note.encode()[-room:].decode(errors='ignore'))}"
    return text


def diff_from(task: Task, reply: str) -> str:
    """A reply that holds no usable change is returned as it is, for `verify` to explain."""
    changes: diffs.Changes = {}
    blocks = code_blocks(reply) or [("", tidy(reply))]
    for caption, code in blocks:
        diff = _GIT_HEADER.sub("", code)
        if diff.startswith(("--- a/", f"--- {diffs.NO_FILE}")):
            try:
                changes |= diffs.apply(task.files | changes, diff, may_move=True)
            except InputError:
                return diff
        elif path := _path_in(task, caption):
            changes[path] = _saved_like(task.files.get(path, ""), code or "\n")
    return diffs.make(task.files, changes) if changes else reply


def _path_in(task: Task, caption: str) -> str | None:
    """The path in a line such as `### src/a.py` or "Here is `a.py`:"."""
    whole = caption.strip("#*`: ").removeprefix("./")
    words = [word.rstrip(".").removeprefix("./") for word in re.findall(r"[\w./-]+", caption)]
    if whole in task.files or words == [whole]:
        return whole
    return next((word for word in reversed(words) if re.search(r"\w[./]\w", word)), None)


def _saved_like(old: str, new: str) -> str:
    """Keep a file's line ends and byte-order mark, which the model never saw."""
    mark = "\ufeff" if old.startswith("\ufeff") else ""
    return mark + (new.replace("\n", "\r\n") if "\r\n" in old else new)

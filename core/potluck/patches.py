"""Shows a patch as a diff that `git apply` takes, or writes it into the files."""

import difflib
import json
import re
from collections.abc import Iterator
from pathlib import Path

from potluck.seam import Patch


def _lines(text: str) -> list[str]:
    """Split at line feeds alone, as git does."""
    return re.findall(r"[^\n]*\n|[^\n]+", text)


def _file_diff(name: str, before: str, after: str) -> Iterator[str]:
    old, new = (json.dumps(f"{side}/{name}", ensure_ascii=False) for side in "ab")
    yield f"diff --git {old} {new}\n"
    for line in difflib.unified_diff(_lines(before), _lines(after), old, new):
        yield line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n"


def as_diff(patch: Patch, root: Path) -> str:
    return "".join(
        line
        for path, text in patch.files.items()
        for line in _file_diff(path.relative_to(root).as_posix(), path.read_bytes().decode(), text)
    )


def apply(patch: Patch) -> None:
    """Replace each file whole, so that an interruption leaves none half written."""
    for path, text in patch.files.items():
        path = path.resolve()
        draft = path.with_name(f".{path.name}.potluck")
        draft.write_bytes(text.encode())
        draft.chmod(path.stat().st_mode)
        draft.replace(path)

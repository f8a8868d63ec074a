"""`potluck server patch`."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from potluck import paths
from potluck.cli import SandboxOption, say
from potluck.errors import InputError
from potluck.logs import configure_logs
from potluck.patches import as_diff
from potluck.seam import Patch
from potluck.text import printable
from potluck_server import sources
from potluck_server.commands.common import DatabaseOption, SourceOption, open_coordinator
from potluck_server.database import Tx


def _root(path: Path) -> Path:
    """Git reads a diff's paths from the top of the work tree, and ignores those that miss."""
    tops = (folder for folder in (path, *path.parents) if (folder / ".git").exists())
    return next(tops, path if path.is_dir() else path.parent)


def _one_line(text: str) -> str:
    """A line break in a stranger's text could start a diff of their own."""
    return " ".join(printable(text).split())


def _header(db: Tx, filled: Sequence[str]) -> str:
    """A commit message, which `git apply` skips."""
    lines = [f"Fill in {len(filled)} solved by the volunteers of {db.policy.project_name}", ""]
    for unit_id in filled:
        names = (
            f"{author.volunteer} ({author.model})" if author.model else author.volunteer
            for author in sources.authors(db, unit_id)
        )
        lines.append(f"* {unit_id}: {', '.join(names)}")
    lines += ["", f"Licence of the results: {db.policy.licence}", "---"]
    return "".join(f"{_one_line(line)}\n" for line in lines)


def patch(
    path: Annotated[Path, typer.Argument(help="What was added, as last synced.")] = Path(),
    out: Annotated[
        Path | None, typer.Option(dir_okay=False, help="[default: standard output]")
    ] = None,
    source: SourceOption = None,
    database: DatabaseOption = None,
    sandbox: SandboxOption = None,
) -> None:
    """Write a diff for `git apply` that puts the results into your own files, with credit."""
    if not paths.exists(path):
        raise InputError(f"{path}: no such file or folder")
    configure_logs()
    path, whole = path.resolve(), Patch()
    with open_coordinator(database, sandbox) as coordinator:
        read = coordinator.database.read
        closed = read(sources.closed_units, sources.name_of(path, source))
        for name, units in closed.items():
            plugin = coordinator.plugins.get(name)
            whole.extend(plugin.patch(path, units, lambda unit_id: read(sources.standing, unit_id)))
        header = read(_header, whole.filled)
    for refusal in whole.left_out:
        say(f"left out {refusal.source}: {refusal.reason}", error=True)
    say(f"filled in {len(whole.filled)} of {sum(map(len, closed.values()))} closed", error=True)
    if not (diff := as_diff(whole, _root(path))):
        raise typer.Exit(1)
    (out.write_bytes if out else sys.stdout.buffer.write)((header + diff).encode())

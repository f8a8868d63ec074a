"""`potluck image pack`."""

from pathlib import Path
from typing import Annotated

import typer

from potluck.cli import JsonOption
from potluck.images.commands import show
from potluck_lean.project import pack as packing
from potluck_lean.project.lake import Project


def pack(
    project: Annotated[Path, typer.Argument(help="A Lake project, after `lake build`.")],
    toolchain: Annotated[
        Path | None,
        typer.Option(help="What `lean --print-prefix` prints there. [default: bundled, or elan's]"),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Make a pinned image of a built Lake project, its dependencies and its toolchain."""
    show(packing.pack(Project.at(project), toolchain and toolchain.resolve()), as_json)

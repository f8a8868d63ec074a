"""What is different when the daemon itself runs in a container."""

import os
import re
from pathlib import Path

from potluck import paths

_FLEETING_FILESYSTEMS = ("tmpfs", "ramfs")
_ANONYMOUS_VOLUME = re.compile(r"/[0-9a-f]{64}/_data$")


def inside() -> bool:
    """Whether this is Potluck's own image, which says so.

    Other containers, such as development machines, are often kept for good.
    """
    return bool(os.environ.get("POTLUCK_CONTAINER"))


def lasts(folder: Path, mountinfo: str) -> bool:
    """Whether a container that replaces this one will find what was written to the folder."""
    lasting, depth = False, 0
    for line in mountinfo.splitlines():
        mount, _, filesystem = line.partition(" - ")
        source, point = (
            re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), field)
            for field in mount.split()[3:5]
        )
        if folder.is_relative_to(point) and len(Path(point).parts) >= depth:
            depth = len(Path(point).parts)
            lasting = not (
                point == "/"
                or filesystem.split()[0] in _FLEETING_FILESYSTEMS
                or _ANONYMOUS_VOLUME.search(source)
            )
    return lasting


def paid_calls_refusal() -> str | None:
    """Why no money may be spent here, if so."""
    home = paths.state_dir().resolve()
    if inside() and not lasts(home, Path("/proc/self/mountinfo").read_text(errors="replace")):
        return (
            "paid calls are refused, because the spending ledger would start again with each "
            f"container; add `-v potluck:{paths.SYSTEM_HOME}` to `docker run`"
        )
    return None

"""Which paths a change may touch."""

from collections.abc import Iterable
from fnmatch import fnmatchcase
from pathlib import PurePosixPath

from potluck.workunit import WorkContract

MAX_PATH_BYTES = 240


def matches(path: str, patterns: Iterable[str], or_inside: bool = False) -> bool:
    """A pattern names a file or a folder. `*` stays within one name, and `**` crosses folders.

    With `or_inside`, a folder also matches when something in it could.
    """
    names = path.split("/")
    for pattern in filter(None, patterns):
        reached = {0}
        for part in PurePosixPath(pattern.lstrip("/")).parts:
            if or_inside and len(names) in reached:
                break
            if part == "**":
                reached = set(range(min(reached, default=len(names) + 1), len(names) + 1))
            else:
                reached = {
                    at + 1
                    for at in reached
                    if at < len(names) and (names[at] == part or fnmatchcase(names[at], part))
                }
        if reached:
            return True
    return False


def is_plain(path: str) -> bool:
    """Relative, the same on every system, and not among the dotfiles where secrets are kept."""
    return (
        path.isprintable()
        and len(path.encode()) <= MAX_PATH_BYTES
        and not {*path} & {*'\\:"'}
        and all(name and name == name.strip() and name[0] != "." for name in path.split("/"))
    )


def objection(contract: WorkContract, path: str) -> str | None:
    if not is_plain(path):
        return f"{path[:100]!r} is not a plain relative path, or it is a dotfile"
    # Read widely: in either case, since many disks ignore it, and `*.lock` in every folder.
    forbidden = [
        f"**/{pattern}" if "*" in pattern and "/" not in pattern else pattern
        for pattern in map(str.casefold, contract.constraints.forbidden_paths)
    ]
    if matches(path.casefold(), forbidden):
        return f"{path} is among the forbidden_paths"
    if not matches(path, contract.constraints.allowed_paths):
        return f"{path} is outside the allowed_paths"
    if not matches(path, contract.permissions.filesystem_write):
        return f"{path} is outside permissions.filesystem_write"
    return None

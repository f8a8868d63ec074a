"""Run by root as `become_nobody.py TOOL ROOT COMMAND...`, with the standard library alone.

The kernel applies no process limit to root, so bubblewrap runs as nobody. Root's folders are closed
to nobody, so a private mount namespace shows the two images as /mnt/tool and /mnt/root. No process
may stand between the owner and bubblewrap: one without root's powers could not pass a kill on.
"""

import ctypes
import os
import sys

NOBODY = 65534
CLONE_NEWNS, MS_BIND, MS_REC, MS_PRIVATE = 0x20000, 0x1000, 0x4000, 0x40000


def check(result: int) -> None:
    if result != 0:
        sys.exit(f"cannot make a mount namespace: {os.strerror(ctypes.get_errno())}")


def main(tool: str, root: str, *command: str) -> None:
    libc = ctypes.CDLL(None, use_errno=True)
    check(libc.unshare(CLONE_NEWNS))
    check(libc.mount(None, b"/", None, MS_REC | MS_PRIVATE, None))
    # Opened first, as they may themselves be under /mnt.
    folders = {b"/mnt/tool": os.open(tool, os.O_PATH), b"/mnt/root": os.open(root, os.O_PATH)}
    check(libc.mount(b"tmpfs", b"/mnt", b"tmpfs", 0, b"mode=755"))
    for place, folder in folders.items():
        os.mkdir(place)  # noqa: PTH102 (pathlib is slow to import)
        check(libc.mount(b"/proc/self/fd/%d" % folder, place, None, MS_BIND, None))
    os.setgroups([])
    os.setgid(NOBODY)
    os.setuid(NOBODY)
    os.execve(command[0], command, {})


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except OSError as error:
        sys.exit(f"cannot run bubblewrap as nobody: {error}")

"""The corpora that `demo` and `solve` leave behind."""

import fcntl
import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

KEPT = 10


@contextmanager
def _locked(folder: Path, flags: int) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, flags)
        yield
    finally:
        os.close(descriptor)


@contextmanager
def new_corpus(home: Path) -> Iterator[Path]:
    """Yield the place for one. The oldest are deleted, unless their runs are still going."""
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    (runs := home / "runs").mkdir(exist_ok=True)
    stamp = time.strftime("%Y%m%d-%H%M%S-", time.gmtime())
    run = Path(tempfile.mkdtemp(prefix=stamp, dir=runs))
    with _locked(run, fcntl.LOCK_EX):
        for old in sorted(runs.glob("[0-9]*-*-*"))[:-KEPT]:
            with suppress(OSError), _locked(old, fcntl.LOCK_EX | fcntl.LOCK_NB):
                shutil.rmtree(old)
        yield run / "corpus"

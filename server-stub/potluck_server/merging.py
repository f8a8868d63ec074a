"""Keeps the corpus in step with the queue.

A changed unit stays marked until a commit holds it, and its folder is always written whole from the
queue. So a crash at any point costs one repeated commit, and loses nothing.
"""

import io
import re
import secrets
import socket
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

lazy from dulwich import porcelain

from potluck.errors import InfrastructureError, InputError
from potluck_server import intake, layout, reports, snapshot
from potluck_server.background import complain, repeating
from potluck_server.corpus import Corpus
from potluck_server.database import Database, Row, Tx

MERGE_SECONDS = 0.5
PUSH_SECONDS = 10
BATCH_UNITS = 2000
BATCH_BYTES = 128 * 2**20
OWNER_SECONDS = 30


@dataclass(frozen=True)
class _Batch:
    project: layout.ProjectFile
    units: list[Row]
    folders: dict[str, dict[str, bytes]]


def _own(db: Tx, place: str, found: layout.ProjectFile | None) -> bool:
    """Claim the merging for this folder, if it is this project's and no other copy is in use."""
    if db.fact("project") is None:
        db.set_fact("project", secrets.token_hex(8))
    serial = db.fact("serial", 0)
    # One ahead is a commit whose maker died before recording it.
    if found and (found.id != db.fact("project") or found.serial > serial + 1):
        raise InputError(
            f"the corpus at {place} holds work that this database lacks. Use the database that "
            "goes with it, or fill an empty one with `potluck server rebuild`"
        )
    owner, until = db.fact("merger", ["", 0])
    if owner != place and until > db.now:
        return False
    if owner != place or until < db.now + OWNER_SECONDS / 2:
        db.set_fact("merger", [place, db.now + OWNER_SECONDS])
    if (found.serial if found else 0) < serial:  # a new or restored folder: write all of it again
        db.run("UPDATE units SET dirty = dirty + 1")
    return True


def _disown(db: Tx, place: str) -> None:
    if db.fact("merger", ["", 0])[0] == place:
        db.set_fact("merger", ["", 0])


def _gather(db: Tx) -> _Batch:
    project = layout.ProjectFile(
        id=db.fact("project"),
        serial=db.fact("serial", 0) + 1,
        name=db.policy.project_name,
        licence=db.policy.licence,
        private=db.policy.private,
        pins=intake.pins(db),
    )
    batch, size = _Batch(project, [], {}), 0
    sql = "SELECT * FROM units WHERE dirty > 0 ORDER BY number LIMIT :most"
    for unit in db.all(sql, most=BATCH_UNITS):
        files = reports.folder(db, unit)
        batch.units.append(unit)
        batch.folders[f"units/{layout.shelf(unit.number)}/{unit.id}"] = files
        if (size := size + sum(map(len, files.values()))) > BATCH_BYTES:
            break
    return batch


def _record(db: Tx, batch: _Batch) -> None:
    db.set_fact("serial", batch.project.serial)
    db.run_many(
        "UPDATE units SET dirty = dirty - :seen WHERE number = :number",
        ({"seen": unit.dirty, "number": unit.number} for unit in batch.units),
    )


def _message(batch: _Batch) -> str:
    closed = [f"{unit.outcome} {unit.id}" for unit in batch.units if unit.standing]
    if not batch.units:
        return "Record the project's settings\n"
    subject = f"Record units: {len(batch.units)} changed, {len(closed)} with a result"
    return "\n".join([subject, "", *closed[:50]]).strip() + "\n"


class Merger:
    def __init__(self, database: Database, folder: Path, remote: str | None = None) -> None:
        self._database = database
        self._corpus = Corpus(folder)
        self._place = f"{socket.gethostname()}:{folder.resolve()}"
        self._remote = remote
        self._tidied: bytes | None = None
        self._tidy_after = 0.0
        self._settled: bytes | None = None
        """The last commit seen with nothing left to merge, so one that is whole."""
        self._pushed: bytes | None = None

    def _project(self) -> layout.ProjectFile | None:
        data = self._corpus.read(layout.PROJECT)
        return snapshot.parse(layout.ProjectFile, data, layout.PROJECT) if data else None

    def check(self) -> None:
        """Raise if this folder does not go with this database."""
        with self._corpus.locked():
            self._database.write(_own, self._place, self._project())

    def merge(self) -> bool:
        """Commit one batch. Return whether more is waiting."""
        self._database.read(self._database.reload_policy)
        with self._corpus.locked():
            found = self._project()
            if not self._database.write(_own, self._place, found):
                return False
            batch = self._database.read(_gather)
            same = found and found.model_copy(update={"serial": batch.project.serial})
            if batch.units or same != batch.project:
                files = {layout.PROJECT: batch.project.encode(), ".gitattributes": b"* -text\n"}
                self._corpus.commit(files, batch.folders, _message(batch))
                self._database.write(_record, batch)
                self._corpus.repack()
            size = sum(len(data) for files in batch.folders.values() for data in files.values())
            if len(batch.units) == BATCH_UNITS or size > BATCH_BYTES:
                return True
            self._settled = self._corpus.head()
            if not batch.units and time.monotonic() > self._tidy_after:
                self._tidy()
            return False

    def _tidy(self) -> None:
        if (head := self._corpus.head()) != self._tidied:
            started = time.monotonic()
            self._corpus.tidy()
            self._tidied = head
            self._tidy_after = time.monotonic() + 50 * (time.monotonic() - started)

    def flush(self) -> None:
        while self.merge():
            pass
        with self._corpus.locked():
            self._tidy()

    def push(self) -> None:
        """Never by force. It opens the repository anew, so a slow remote holds up no merge."""
        if not self._remote or (head := self._settled) in (None, self._pushed):
            return
        try:
            quiet = io.BytesIO()
            sent = porcelain.push(self._corpus.folder, self._remote, None, quiet, quiet)
            if refused := [reason for reason in (sent.ref_status or {}).values() if reason]:
                raise OSError(refused[0])
        except Exception as error:
            reason = re.sub(r"//[^/@\s]*@", "//", f"{type(error).__name__}: {error}")
            raise InfrastructureError(f"cannot push the corpus: {reason}") from None
        self._pushed = head

    def close(self) -> None:
        self._corpus.close()
        self._database.submit(_disown, self._place)


@contextmanager
def merging(database: Database, folder: Path, remote: str | None = None) -> Iterator[None]:
    """Merge and push in the background. On leaving, whatever was accepted is committed."""
    with closing(Merger(database, folder, remote)) as merger:
        merger.check()
        try:
            with ExitStack() as stack:
                stack.enter_context(repeating("merge", MERGE_SECONDS, merger.merge))
                if remote:
                    stack.enter_context(repeating("push the corpus", PUSH_SECONDS, merger.push))
                yield
        finally:
            merger.flush()
            try:
                merger.push()
            except InfrastructureError as error:
                complain("the next start will push the corpus", error)

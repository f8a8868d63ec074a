"""Replays uploads, and merges what passes."""

import json
from pathlib import Path

import structlog
from sqlalchemy import Connection, select

from potluck.plugins import Plugins
from potluck.seam import Status, Verdict, WorkUnit
from potluck.wire import Receipt, Release, Standing, Upload
from potluck_server import scheduling
from potluck_server.corpus import Corpus
from potluck_server.database import Database
from potluck_server.tables import leases, results, units, volunteers

log = structlog.get_logger()


class Coordinator:
    def __init__(self, database: Database, plugins: Plugins, corpus: Path) -> None:
        self.database = database
        self.plugins = plugins
        self.corpus = Corpus(corpus)

    def receive(self, volunteer: int, upload: Upload) -> Receipt:
        leased = select(units.c.record).join(leases, leases.c.unit == units.c.id)
        leased = leased.where(leases.c.id == upload.lease, leases.c.volunteer == volunteer)
        record = self.database.run(lambda db: db.scalar(leased.where(units.c.id == upload.unit)))
        if record is None:
            return Receipt(standing=Standing.REFUSED, reason="that unit was never leased to you")
        unit = WorkUnit.model_validate_json(record)
        verdict = self.plugins.replay(unit, upload.candidate, upload.evidence)
        log.info("replayed", unit=unit.id, outcome=str(verdict.outcome), reason=verdict.reason)
        return self.database.run(lambda db: _record(db, volunteer, upload, verdict))

    def merge(self) -> None:
        """Commit what the corpus lacks. It is marked only afterwards, so a crash loses none."""
        waiting = (
            select(results, units.c.record, volunteers.c.name)
            .join(units, units.c.id == results.c.unit)
            .join(volunteers, volunteers.c.id == results.c.volunteer)
            .where(~results.c.merged)
        )
        new_units, new_results = self.database.run(
            lambda db: (
                db.execute(units.select().where(~units.c.merged)).all(),
                db.execute(waiting).all(),
            )
        )
        files = {f"units/{row.id}/unit.json": row.record.encode() for row in new_units}
        for row in new_results:
            upload = Upload.model_validate_json(row.upload)
            verdict = Verdict.model_validate_json(row.verdict)
            unit = WorkUnit.model_validate_json(row.record)
            change = self.plugins.get(unit.plugin).assimilate(unit, upload.candidate, verdict)
            provenance = upload.provenance.model_dump() | {
                "volunteer": row.name,
                "outcome": verdict.outcome,
                "image": verdict.image,
            }
            own = {
                **change.files,
                "evidence": upload.evidence,
                "result.json": json.dumps(provenance),
            }
            for name, data in own.items():
                files[f"units/{unit.id}/{name}"] = data.encode() if isinstance(data, str) else data
        if not files:
            return
        self.corpus.commit(files, f"Add {len(new_units)} units and {len(new_results)} results")

        def mark(db: Connection) -> None:
            for row in new_units:
                db.execute(units.update().where(units.c.id == row.id).values(merged=True))
            for row in new_results:
                db.execute(results.update().where(results.c.unit == row.unit).values(merged=True))

        self.database.run(mark)


def _record(db: Connection, volunteer: int, upload: Upload, verdict: Verdict) -> Receipt:
    scheduling.release(db, volunteer, Release(lease=upload.lease, tried=False))
    if not verdict.accepted:
        return Receipt(standing=Standing.REFUSED, outcome=verdict.outcome, reason=verdict.reason)
    winner = db.scalar(select(results.c.lease).where(results.c.unit == upload.unit))
    if winner is None:
        db.execute(
            results.insert().values(
                unit=upload.unit,
                lease=upload.lease,
                volunteer=volunteer,
                upload=upload.model_dump_json(),
                verdict=verdict.model_dump_json(),
            )
        )
        db.execute(units.update().where(units.c.id == upload.unit).values(status=Status.SOLVED))
    standing = Standing.ACCEPTED if winner in (None, upload.lease) else Standing.SUPERSEDED
    return Receipt(standing=standing, outcome=verdict.outcome)

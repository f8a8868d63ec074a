"""The queue. Times are Unix seconds, and flags are integers, so one SQL serves both engines."""

from typing import Any

from alembic import op
from sqlalchemy import BigInteger, Column, Computed, Double, Integer, LargeBinary, Text, text

revision = "0001"
down_revision = None

# The database derives these two, so no code path can leave them out of date.
STATE = """CASE
    WHEN hold = 'withdrawn' THEN hold
    WHEN outcome = 'disproved' OR (outcome = 'solved' AND tier <> 'SCORED') THEN outcome
    WHEN hold IS NOT NULL THEN hold
    WHEN waiting > 0 OR folded = 0 THEN 'blocked'
    WHEN pending IS NOT NULL THEN pending
    WHEN holders >= seats THEN 'claimed'
    ELSE 'open' END"""
RANK = """priority * 1000 + depth * 5
    + CASE WHEN unblocks < 20 THEN unblocks ELSE 20 END * 10
    - CASE WHEN tries < 20 THEN tries ELSE 20 END * 25
    - CASE WHEN conditionals > 0 THEN 250 ELSE 0 END"""


def _given(name: str, kind: Any = Text, **options: Any) -> Column[Any]:
    return Column(name, kind, nullable=False, **options)


def _number(name: str, default: int = 0, kind: Any = Integer) -> Column[Any]:
    return _given(name, kind, server_default=text(str(default)))


def _index(name: str, table: str, columns: str, where: str = "") -> None:
    op.execute(f"CREATE INDEX {name} ON {table} ({columns}) {where and f'WHERE {where}'}")


def upgrade() -> None:
    op.create_table("facts", _given("name", primary_key=True), _given("value"))
    op.create_table("pins", _given("plugin", primary_key=True), _given("digest", primary_key=True))
    op.create_table("kinds", _given("plugin", primary_key=True), _given("image", primary_key=True))
    op.create_table(
        "volunteers",
        _given("id", Integer, primary_key=True),
        _given("name"),
        _given("folded_name", unique=True),
        Column("token_hash", Text, unique=True),  # none once revoked
        _given("joined", Double),
        _number("invited"),
        _number("trusted"),
        _number("good"),
        _number("bad"),
        _number("results"),
        _number("credit", kind=Double),
        _number("replay_debt", kind=Double),  # when its wasted replay time is paid off
    )
    op.create_table(
        "units",
        _given("number", Integer, primary_key=True, autoincrement=False),
        _given("id", unique=True),
        _given("plugin"),
        _given("image"),  # empty for the plugin's own
        _given("tier"),
        _given("origin"),  # operator, split or result
        _given("source", server_default=""),  # the name of the operator's file or project
        _given("added", Double),
        _number("difficulty"),
        _number("memory_mb"),
        _number("cores", kind=Double),
        _number("trust"),  # 0: anyone may lease it; 1: the invited; 2: the trusted
        _number("depth"),
        _number("priority"),
        _number("edition"),  # raised whenever replays in flight would be out of date
        _number("waiting"),  # dependencies not yet solved
        _number("folded", 1),  # whether Plugin.unblock has run
        _number("unblocks"),
        _number("tries"),
        _number("conditionals"),
        _number("holders"),
        _number("seats", 1),
        _number("seasoned"),  # only volunteers with a reputation may still vote
        _number("paid"),
        _number("dirty", 1),  # changes that the corpus lacks
        Column("hold", Text),  # withdrawn, retired, parked, disputed or incomplete
        Column("note", Text),  # why it is held, where that is not plain
        Column("pending", Text),  # review or recheck
        Column("outcome", Text),
        Column("standing", Text),  # the lease whose result stands
        Column("score", Double),
        Column("state", Text, Computed(STATE, persisted=True)),
        Column("rank", Integer, Computed(RANK, persisted=True)),
    )
    _index("units_on_offer", "units", "plugin, image, rank DESC, number", "state = 'open'")
    _index("units_to_merge", "units", "number", "dirty > 0")
    op.create_table(
        "specs",
        _given("unit", primary_key=True),
        _given("admitted"),
        Column("unblocked", Text),
        _given("search"),
        Column("hidden_digest", Text),
    )
    op.create_table("deps", _given("unit", primary_key=True), _given("needs", primary_key=True))
    _index("deps_by_need", "deps", "needs")
    op.create_table(
        "assumptions", _given("result", primary_key=True), _given("needs", primary_key=True)
    )
    _index("assumptions_by_need", "assumptions", "needs")
    op.create_table(
        "leases",
        _given("id", primary_key=True),
        _given("unit"),
        _given("volunteer", Integer),
        _given("model"),
        _given("state"),  # held, uploaded, judged, failed, returned, expired or void
        _given("started", Double),
        _given("expires", Double),
        _given("deadline", Double),
        Column("ended", Double),
        Column("request", Text),
        _number("edition"),
        _number("barred"),  # 1: this model is done with the unit; 2: this volunteer is
        _number("counted"),  # toward parking the unit
        _number("tokens", kind=BigInteger),
        _number("usd", kind=Double),
        Column("provenance", Text),
        Column("lessons", Text),
        Column("searches", Text),
    )
    _index("leases_by_unit", "leases", "unit")
    _index("leases_held", "leases", "volunteer", "state = 'held'")
    _index("leases_expiring", "leases", "expires", "state = 'held'")
    op.create_table(
        "results",
        _given("lease", primary_key=True),
        _given("unit"),
        _given("volunteer", Integer),
        _given("state"),
        _given("received", Double),
        Column("decided", Double),
        _given("digest"),
        _number("credit", kind=Double),
        Column("approved", Text),
        Column("outcome", Text),
        Column("score", Double),
        Column("answer", Text),
        Column("replay_seconds", Double),
        _given("reason", server_default=""),
        _given("candidate"),
        _given("evidence", LargeBinary),
        Column("verdict", Text),
        Column("change", Text),
        Column("audit", Text),
    )
    _index("results_by_unit", "results", "unit")
    _index("results_standing", "results", "decided", "state = 'standing'")
    op.create_table(
        "jobs",
        _given("kind", primary_key=True),
        _given("subject", primary_key=True),
        _given("lane", Integer),
        _given("due", Double),
        _number("faults"),
        Column("error", Text),
    )
    _index("jobs_by_lane", "jobs", "lane, due")
    op.create_table(
        "turns",
        _given("lane", Integer, primary_key=True, autoincrement=False),
        _given("worker"),
        _given("until", Double),
    )

"""The queue's schema."""

from sqlalchemy import Boolean, Column, Float, Index, Integer, MetaData, Table, Text

metadata = MetaData()

volunteers = Table(
    "volunteers",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("name", Text, nullable=False),
    Column("token_hash", Text, nullable=False, unique=True),
)

units = Table(
    "units",
    metadata,
    Column("id", Text, primary_key=True),
    Column("plugin", Text, nullable=False),
    Column("status", Text, nullable=False),
    Column("record", Text, nullable=False),
    Column("merged", Boolean, nullable=False, default=False),
    Index("units_by_status", "status", "plugin"),
)

leases = Table(
    "leases",
    metadata,
    Column("id", Text, primary_key=True),
    Column("unit", Text, nullable=False, index=True),
    Column("volunteer", Integer, nullable=False),
    Column("model", Text, nullable=False),
    Column("state", Text, nullable=False, index=True),  # held, tried or ended
    Column("expires", Float, nullable=False),
)

results = Table(
    "results",
    metadata,
    Column("unit", Text, primary_key=True),
    Column("lease", Text, nullable=False),
    Column("volunteer", Integer, nullable=False),
    Column("upload", Text, nullable=False),
    Column("verdict", Text, nullable=False),
    Column("merged", Boolean, nullable=False, default=False),
)

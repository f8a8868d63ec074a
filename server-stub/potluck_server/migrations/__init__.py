"""Brings a queue's schema up to date, with Alembic."""

from pathlib import Path

from sqlalchemy import Connection, inspect, text
lazy from alembic import command, config

from potluck.errors import InputError

HEAD = "0001"


def migrate(connection: Connection) -> None:
    """The caller holds the write lock, so replicas that start together migrate once."""
    current = None
    if inspect(connection).has_table("alembic_version"):
        current = connection.scalar(text("SELECT version_num FROM alembic_version"))
    if current == HEAD:
        return
    if current and current > HEAD:
        raise InputError(f"the database has schema {current}, newer than {HEAD}; upgrade Potluck")
    settings = config.Config(attributes={"connection": connection})
    settings.set_main_option("script_location", str(Path(__file__).parent).replace("%", "%%"))
    command.upgrade(settings, HEAD)

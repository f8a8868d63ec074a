"""Volunteers and their tokens, which are stored only as hashes."""

import hashlib
import secrets

from sqlalchemy import Connection, select

from potluck_server.tables import volunteers


def _hash(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()


def invite(db: Connection, name: str) -> str:
    token = f"potluck_{secrets.token_urlsafe(32)}"
    db.execute(volunteers.insert().values(name=name, token_hash=_hash(token)))
    return token


def identify(db: Connection, token: str) -> int | None:
    query = select(volunteers.c.id).where(volunteers.c.token_hash == _hash(token))
    volunteer: int | None = db.scalar(query)
    return volunteer

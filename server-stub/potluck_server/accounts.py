"""Volunteers and their tokens, which are stored only as hashes."""

import hashlib
import secrets
import unicodedata

from potluck.errors import InputError
from potluck_server import rules
from potluck_server.database import Row, Tx

MAX_NAME = 60
TRUST = {"anyone": 0, "invited": 1, "trusted": 2}


def hash_token(token: str) -> str:
    # Tokens are long and random, so a slow hash would add nothing.
    return hashlib.sha256(token.encode()).hexdigest()


def new_token() -> str:
    return f"potluck_{secrets.token_urlsafe(32)}"


def _fold(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def lookup(db: Tx, name: str) -> Row:
    return db.one("SELECT * FROM volunteers WHERE folded_name = :name", name=_fold(name))


def named(db: Tx, name: str) -> Row:
    if volunteer := lookup(db, name):
        return volunteer
    raise InputError(f"no volunteer is named {name!r}; see `potluck server volunteers`")


def _next_name(db: Tx) -> str:
    number = (db.value("SELECT MAX(id) FROM volunteers") or 0) + 1
    while lookup(db, name := f"volunteer-{number}"):
        number += 1
    return name


def create(db: Tx, name: str, token: str | None, trust: int = 0) -> int:
    name = name.strip()
    if not 0 < len(name) <= MAX_NAME or not name.isprintable():
        raise InputError(f"a name is 1 to {MAX_NAME} printable characters")
    if lookup(db, name):
        raise InputError(f"the name {name!r} is taken")
    created: int = db.value(
        "INSERT INTO volunteers (name, folded_name, token_hash, joined, invited, trusted)"
        " VALUES (:name, :folded, :hash, :now, :invited, :trusted) RETURNING id",
        name=name,
        folded=_fold(name),
        hash=token and hash_token(token),
        invited=int(trust >= TRUST["invited"]),
        trusted=int(trust >= TRUST["trusted"]),
    )
    return created


def invite(db: Tx, name: str | None, trusted: bool = False) -> str:
    token = new_token()
    create(
        db,
        _next_name(db) if name is None else name,
        token,
        TRUST["trusted" if trusted else "invited"],
    )
    return token


def sign_up(db: Tx, name: str, token: str) -> int:
    return identify(db, hash_token(token)) or create(db, name, token)


def set_token(db: Tx, volunteer: int, token: str | None) -> None:
    db.run(
        "UPDATE volunteers SET token_hash = :hash WHERE id = :id",
        hash=token and hash_token(token),
        id=volunteer,
    )
    db.set_fact("tokens", db.fact("tokens", 0) + 1)  # replicas forget the tokens that they know


def identify(db: Tx, token_hash: str) -> int | None:
    found: int | None = db.value("SELECT id FROM volunteers WHERE token_hash = :h", h=token_hash)
    return found


def trust_level(volunteer: Row) -> int:
    return TRUST["trusted" if volunteer.trusted else "invited" if volunteer.invited else "anyone"]


def reputation(volunteer: Row) -> float:
    return rules.weight(volunteer.trusted, volunteer.good, volunteer.bad)


def reward(db: Tx, volunteer: int) -> None:
    db.run("UPDATE volunteers SET good = good + 1 WHERE id = :id", id=volunteer)


def blame(db: Tx, volunteer: int) -> None:
    db.run("UPDATE volunteers SET bad = bad + 1 WHERE id = :id", id=volunteer)

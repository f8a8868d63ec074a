"""A project's settings. They live in its database, so that every replica applies the same ones."""

import os
from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from potluck.errors import InputError
from potluck.records import validate


def _setting(default: object, description: str, **bounds: Any) -> Any:
    return Field(default=default, description=description, **bounds)


class Policy(BaseModel):
    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, str_strip_whitespace=True
    )

    project_name: str = _setting("Potluck", "Shown on the site and to volunteers.", max_length=200)
    licence: str = _setting("not declared", "The licence of the results.", max_length=200)
    contact: str = _setting("", "How to ask for an invitation.", max_length=500)
    public_url: str = _setting("", "The address on the join page.", pattern=r"^(https?://\S+)?$")
    image_registry: str = _setting("", "A repository that also holds the images.", max_length=500)
    private: bool = _setting(False, "Show units and results only to volunteers.")
    open_signup: bool = _setting(False, "Let anyone join without an invitation.")
    oldest_client: str = _setting("0", "Older clients are told to upgrade.", pattern=r"^\d[\d.]*$")

    lease_seconds: float = _setting(120, "A lease's life between renewals.", gt=0, le=10**6)
    lease_deadline_seconds: float = _setting(4 * 3600, "Its whole life.", gt=0, le=10**8)
    park_attempts: int = _setting(20, "Failed model attempts that park a unit.", ge=1)
    park_usd: float = _setting(20, "Reported dollars that park a unit.", gt=0)

    quorum: int = _setting(3, "Answers that a CONSENSUS unit needs.", ge=1, le=100)
    quorum_weight: float = _setting(1.5, "Reputation that must agree; 1 an account at most.", ge=0)
    approve_unread: bool = _setting(False, "Merge results that need approval without asking.")

    max_leases: int = _setting(64, "Leases that one volunteer may hold.", ge=1, le=10**6)
    requests_per_second: float = _setting(50, "For each volunteer, on each replica.", gt=0)
    max_upload_mb: float = _setting(16, "The largest request.", gt=0, le=1024)
    wasted_replay_seconds: float = _setting(
        300, "Replay time an hour that one volunteer's refused uploads may take.", gt=0
    )
    signups_per_hour: int = _setting(10, "From one address, with open sign-up.", ge=1)


def variable(name: str) -> str:
    return f"POTLUCK_{name.upper()}"


def from_environment() -> dict[str, str]:
    given = {name: os.environ.get(variable(name), "").strip() for name in Policy.model_fields}
    given = {name: value for name, value in given.items() if value}
    for name, value in given.items():
        try:
            validate(Policy, {name: value})
        except InputError as error:
            raise InputError(f"{variable(name)} is {value!r}: {error}") from None
    return given


def combine(stored: Mapping[str, object], overrides: Mapping[str, object]) -> Policy:
    known = {name: value for name, value in stored.items() if name in Policy.model_fields}
    return validate(Policy, {**known, **overrides})

"""Who is calling, and whether they may: tokens, rates, sizes and client versions."""

import asyncio
import math
import re
import time
from collections.abc import Callable, Hashable
from typing import Any

from pydantic import BaseModel, ValidationError
from starlette.exceptions import HTTPException
from starlette.requests import Request

from potluck.text import shorten
from potluck_server import accounts
from potluck_server.coordinator import Coordinator

BURST_SECONDS = 10
MAX_REMEMBERED = 500_000
SMALL_REQUEST_BYTES = 2**18
BODY_SECONDS = 300
STRANGERS_A_SECOND = 20


def slow_down(reason: str, seconds: float) -> HTTPException:
    return HTTPException(429, reason, {"Retry-After": str(math.ceil(seconds))})


class RateLimit:
    """A leaky bucket for each caller, kept as the one moment when it will be empty."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._empty_at: dict[Hashable, float] = {}

    def wait(self, caller: Hashable, a_second: float, burst_seconds: float) -> float:
        """Count a request. Return 0 if it may go ahead, or else how long until one may."""
        now = self._clock()
        empty_at = max(self._empty_at.get(caller, now), now)
        if (early := empty_at - now - burst_seconds) > 0:
            return early
        if len(self._empty_at) >= MAX_REMEMBERED:
            self._empty_at.clear()
        self._empty_at[caller] = empty_at + 1 / a_second
        return 0


def _version(text: str) -> tuple[int, ...]:
    return (*map(int, re.findall(r"\d{1,9}", text)[:3]), 0, 0, 0)[:3]


def address(request: Request) -> str:
    return request.client.host if request.client else ""


class Gatekeeper:
    def __init__(self, coordinator: Coordinator) -> None:
        self._coordinator = coordinator
        self._database = coordinator.database
        self._known: dict[str, int] = {}
        self._edition = coordinator.token_edition
        self._rates = RateLimit()

    def limit(self, caller: Hashable, a_second: float, burst: float = BURST_SECONDS) -> None:
        if seconds := self._rates.wait(caller, a_second, burst):
            raise slow_down("too many requests; try again shortly", seconds)

    async def recognise(self, token: str) -> int | None:
        if self._edition != self._coordinator.token_edition or len(self._known) > MAX_REMEMBERED:
            self._edition, self._known = self._coordinator.token_edition, {}
        known, hashed = self._known, accounts.hash_token(token.strip())
        if hashed not in known:
            found = await asyncio.wrap_future(self._database.submit(accounts.identify, hashed))
            if found is None:
                return None
            known[hashed] = found
        return known[hashed]

    async def volunteer(self, request: Request) -> int:
        policy = self._database.policy
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        volunteer = await self.recognise(token) if scheme.lower() == "bearer" else None
        if volunteer is None:
            self.limit(address(request), STRANGERS_A_SECOND)
            reason = "unknown or revoked token; ask the operator for an invitation"
            raise HTTPException(401, reason, {"WWW-Authenticate": "Bearer"})
        program, _, version = request.headers.get("user-agent", "").partition("/")
        if program == "potluck" and _version(version) < _version(policy.oldest_client):
            raise HTTPException(426, f"this project needs Potluck {policy.oldest_client} or newer")
        self.limit(volunteer, policy.requests_per_second)
        return volunteer


async def read_message[Message: BaseModel](
    request: Request, model: type[Message], limit: int
) -> Message:
    too_large = HTTPException(413, f"the request is larger than the limit of {limit:,} bytes")
    if int(request.headers.get("content-length", 0)) > limit:
        raise too_large
    body = bytearray()
    try:
        async with asyncio.timeout(BODY_SECONDS):
            async for chunk in request.stream():
                body += chunk
                if len(body) > limit:
                    raise too_large
        return model.model_validate_json(body)
    except TimeoutError:
        raise HTTPException(408, "the request took too long to arrive") from None
    except ValidationError as error:
        raise HTTPException(422, _describe(error.errors(include_input=False)[:5])) from None


def _describe(problems: list[Any]) -> str:
    lines = (f"{'.'.join(map(str, each['loc'])) or 'body'}: {each['msg']}" for each in problems)
    return shorten("; ".join(lines), 1000)

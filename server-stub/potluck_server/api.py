"""The volunteers' HTTP API. docs/protocol.md describes it."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Concatenate

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from potluck import wire
from potluck.errors import InputError
from potluck.seam import Record
from potluck_server import accounts, leases, metrics, offers, reports, uploads
from potluck_server.coordinator import Coordinator
from potluck_server.database import Tx
from potluck_server.gatekeeper import (
    SMALL_REQUEST_BYTES,
    STRANGERS_A_SECOND,
    Gatekeeper,
    address,
    read_message,
    slow_down,
)
from potluck_server.waiting import RECEIPT_SECONDS, Search, Waiting

GRANT_SECONDS = 0.02
"""A search that finds work may take this long for each lease before it counts as wasteful."""


def _search(db: Tx, volunteer: int, wanted: wire.LeaseRequest) -> Search:
    started = time.perf_counter()
    answer = offers.lease(db, volunteer, wanted)
    seconds = time.perf_counter() - started
    return Search(answer, 0 if seconds < GRANT_SECONDS * len(answer.leases) else seconds)


@dataclass(frozen=True)
class Endpoint:
    path: str
    summary: str
    handler: Callable[[Request, int, Any], Awaitable[Record | None]]
    takes: type[Record] | None
    gives: type[Record] | None
    public: bool = False

    @property
    def method(self) -> str:
        return "POST" if self.takes else "GET"


class Api:
    def __init__(self, coordinator: Coordinator, gatekeeper: Gatekeeper) -> None:
        self.waiting = Waiting()
        self._coordinator = coordinator
        self._database = coordinator.database
        self._gatekeeper = gatekeeper

    def endpoints(self) -> list[Endpoint]:
        return [
            Endpoint("/project", "Describe the project", self._project, None, wire.Project, True),
            Endpoint("/volunteers", "Sign up", self._sign_up, wire.Signup, wire.Account, True),
            Endpoint("/me", "Show your account", self._me, None, wire.Account),
            Endpoint("/leases", "Lease units", self._lease, wire.LeaseRequest, wire.Leases),
            Endpoint("/renewals", "Renew leases", self._renew, wire.Renewal, wire.Renewal),
            Endpoint("/releases", "Hand a lease back", self._release, wire.Release, None),
            Endpoint("/results", "Upload a result", self._upload, wire.Upload, wire.Receipt),
            Endpoint("/results/batch", "Upload several", self._batch, wire.Uploads, wire.Receipts),
        ]

    def route(self, endpoint: Endpoint) -> Route:
        """A bare route, so that a caller is checked before its body is read."""
        is_upload = endpoint.takes in (wire.Upload, wire.Uploads)

        async def answer(request: Request) -> Response:
            volunteer, message = 0, None
            if endpoint.public:
                self._gatekeeper.limit(address(request), STRANGERS_A_SECOND)
            else:
                volunteer = await self._gatekeeper.volunteer(request)
            if endpoint.takes:
                largest = int(self._database.policy.max_upload_mb * 2**20)
                limit = largest if is_upload else SMALL_REQUEST_BYTES
                message = await read_message(request, endpoint.takes, limit)
            if reply := await endpoint.handler(request, volunteer, message):
                return Response(reply.model_dump_json(), media_type="application/json")
            return Response(status_code=204)

        async def timed(request: Request) -> Response:
            started, status = time.perf_counter(), 500
            try:
                response = await answer(request)
                status = response.status_code
                return response
            except HTTPException as refusal:
                status = refusal.status_code
                raise
            finally:
                seconds = time.perf_counter() - started
                metrics.REQUESTS.labels(endpoint.path, status).observe(seconds)

        return Route(wire.API + endpoint.path, timed, methods=[endpoint.method])

    def _run[**P, T](
        self, work: Callable[Concatenate[Tx, P], T], /, *args: P.args, **kwargs: P.kwargs
    ) -> Awaitable[T]:
        return asyncio.wrap_future(self._database.submit(work, *args, **kwargs))

    async def _project(self, request: Request, nobody: int, nothing: None) -> wire.Project:
        return await self._run(reports.project)

    async def _me(self, request: Request, volunteer: int, nothing: None) -> wire.Account:
        return await self._run(reports.account, volunteer)

    async def _sign_up(self, request: Request, nobody: int, signup: wire.Signup) -> wire.Account:
        policy = self._database.policy
        if not policy.open_signup:
            raise HTTPException(403, f"this project is by invitation. {policy.contact}".strip())
        if await self._gatekeeper.recognise(signup.token) is None:
            rate = policy.signups_per_hour / 3600
            self._gatekeeper.limit(("sign-up", address(request)), rate, 3600 - 0.5 / rate)
        try:
            volunteer = await self._run(accounts.sign_up, signup.name, signup.token)
        except InputError as error:
            raise HTTPException(409, str(error)) from None
        return await self._run(reports.account, volunteer)

    async def _lease(
        self, request: Request, volunteer: int, wanted: wire.LeaseRequest
    ) -> wire.Leases | None:
        async def ask() -> Search:
            if await request.is_disconnected():
                return Search(None)
            return await self._run(_search, volunteer, wanted)

        profile = (*sorted(wanted.images.items()), wanted.project_images, wanted.model)
        return await self.waiting.for_work(volunteer, profile, wanted.wait_seconds, ask)

    async def _renew(self, request: Request, volunteer: int, held: wire.Renewal) -> wire.Renewal:
        return wire.Renewal(leases=await self._run(leases.renew, volunteer, held.leases))

    async def _release(self, request: Request, volunteer: int, handed: wire.Release) -> None:
        await self._run(leases.release, volunteer, handed)
        self.waiting.changed()

    async def _upload(self, request: Request, volunteer: int, upload: wire.Upload) -> wire.Receipt:
        return (await self._receive(volunteer, (upload,)))[0]

    async def _batch(self, request: Request, volunteer: int, batch: wire.Uploads) -> wire.Receipts:
        return wire.Receipts(receipts=tuple(await self._receive(volunteer, batch.uploads)))

    async def _receive(self, volunteer: int, sent: tuple[wire.Upload, ...]) -> list[wire.Receipt]:
        expected = [self.waiting.expect(upload.lease) for upload in sent]
        answers = await self._run(uploads.receive_all, volunteer, sent)
        if isinstance(answers, uploads.SlowDown):
            raise slow_down(answers.reason, answers.seconds)
        if worker := self._coordinator.worker:
            worker.wake()
        deadline = time.monotonic() + RECEIPT_SECONDS
        receipts = []
        for answer, future in zip(answers, expected, strict=True):
            if isinstance(answer, uploads.Stored):
                ask = partial(self._receipt, answer.lease)
                receipt = await self.waiting.for_receipt(future, deadline, ask, bool(worker))
                receipts.append(receipt or uploads.still_waiting())
            else:
                receipts.append(answer)
        return receipts

    async def _receipt(self, lease: str) -> wire.Receipt | None:
        answer = await self._run(uploads.receipt, lease)
        return answer if isinstance(answer, wire.Receipt) else None

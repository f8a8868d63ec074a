"""The HTTP API."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Annotated

from fastapi import APIRouter, Depends, FastAPI, HTTPException
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from potluck.errors import InfrastructureError
from potluck.wire import API, LeaseRequest, Leases, Receipt, Release, Renewal, Upload
from potluck_server import accounts, scheduling
from potluck_server.coordinator import Coordinator

MERGE_SECONDS = 1


def create_app(coordinator: Coordinator) -> FastAPI:
    database = coordinator.database
    router = APIRouter(prefix=API)

    def identify(bearer: Annotated[HTTPAuthorizationCredentials, Depends(HTTPBearer())]) -> int:
        volunteer = database.run(lambda db: accounts.identify(db, bearer.credentials))
        if volunteer is None:
            raise HTTPException(401, "unknown token; ask the operator for an invitation")
        return volunteer

    @router.post("/leases")
    def lease(request: LeaseRequest, volunteer: Annotated[int, Depends(identify)]) -> Leases:
        return database.run(lambda db: scheduling.lease(db, volunteer, request, time.time()))

    @router.post("/renewals")
    def renew(held: Renewal, volunteer: Annotated[int, Depends(identify)]) -> Renewal:
        kept = database.run(lambda db: scheduling.renew(db, volunteer, held.leases, time.time()))
        return Renewal(leases=tuple(kept))

    @router.post("/releases", status_code=204)
    def release(handed: Release, volunteer: Annotated[int, Depends(identify)]) -> None:
        database.run(lambda db: scheduling.release(db, volunteer, handed))

    @router.post("/results")
    def upload(result: Upload, volunteer: Annotated[int, Depends(identify)]) -> Receipt:
        try:
            return coordinator.receive(volunteer, result)
        except InfrastructureError as error:
            raise HTTPException(503, "the coordinator cannot replay just now") from error

    @asynccontextmanager
    async def merging(app: FastAPI) -> AsyncIterator[None]:
        stopping = asyncio.Event()

        async def keep_merging() -> None:
            while not stopping.is_set():
                await asyncio.to_thread(coordinator.merge)
                await asyncio.wait([asyncio.create_task(stopping.wait())], timeout=MERGE_SECONDS)
            await asyncio.to_thread(coordinator.merge)

        task = asyncio.create_task(keep_merging())
        yield
        stopping.set()
        await task

    app = FastAPI(title="Potluck", lifespan=merging, docs_url=None, redoc_url=None)
    app.include_router(router)
    return app

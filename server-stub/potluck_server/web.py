"""The web application, and the server that runs it."""

import asyncio
import socket
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from functools import cache

import structlog
import uvicorn
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import BaseRoute, Route

from potluck.errors import InfrastructureError, InputError
from potluck.wire import Receipt
from potluck_server import openapi
from potluck_server.api import Api
from potluck_server.coordinator import Coordinator
from potluck_server.gatekeeper import Gatekeeper
from potluck_server.images import ImageRoutes

log = structlog.get_logger()

KEEP_ALIVE_SECONDS = 75


async def _refuse(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return JSONResponse({"detail": error.detail}, error.status_code, error.headers)
    if isinstance(error, ClientDisconnect):
        return Response(status_code=400)
    log.error("cannot answer", path=request.url.path, reason=str(error))
    detail = "the coordinator cannot reach its database; try again shortly"
    return JSONResponse({"detail": detail}, 503, {"Retry-After": "5"})


def listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, backlog=4096)
    except OSError as error:
        raise InputError(f"cannot listen on {host} port {port}: {error.strerror}") from None


class WebServer(uvicorn.Server):
    def __init__(
        self, coordinator: Coordinator, gatekeeper: Gatekeeper, pages: Sequence[BaseRoute] = ()
    ) -> None:
        self._api = api = Api(coordinator, gatekeeper)
        document = cache(lambda: openapi.describe(api.endpoints()))

        @asynccontextmanager
        async def lifespan(app: Starlette) -> AsyncIterator[None]:
            loop = asyncio.get_running_loop()

            def on_done(subject: str, receipt: Receipt | None) -> None:
                with suppress(RuntimeError):  # the loop has closed, and nobody is waiting
                    loop.call_soon_threadsafe(api.waiting.concluded, subject, receipt)

            if coordinator.worker:
                coordinator.worker.on_done = on_done
            yield

        app = Starlette(
            routes=[
                *map(api.route, api.endpoints()),
                *ImageRoutes(coordinator.database, gatekeeper).routes(),
                Route("/openapi.json", lambda request: JSONResponse(document())),
                *pages,
            ],
            exception_handlers=dict.fromkeys(
                (HTTPException, ClientDisconnect, InfrastructureError), _refuse
            ),
            lifespan=lifespan,
        )
        super().__init__(
            uvicorn.Config(
                app,
                log_level="warning",
                access_log=False,
                server_header=False,
                ws="none",
                backlog=4096,
                timeout_keep_alive=KEEP_ALIVE_SECONDS,
                timeout_graceful_shutdown=5,
            )
        )

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._api.waiting.closing = True
        self._api.waiting.changed()
        await super().shutdown(sockets)

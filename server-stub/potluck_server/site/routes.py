"""The site's routes, with /healthz and /metrics."""

import asyncio
import base64
import shlex
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any
from urllib.parse import quote

import jinja2
import prometheus_client
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, Response
from starlette.routing import Route

from potluck.text import printable, shorten
from potluck_server import metrics, reports
from potluck_server.coordinator import Coordinator
from potluck_server.database import Tx
from potluck_server.gatekeeper import STRANGERS_A_SECOND, Gatekeeper, address
from potluck_server.layout import MAX_NUMBER
from potluck_server.site import views
from potluck_server.site.download import download_bytes
from potluck_server.site.views import View

HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'self'; img-src data:; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "private, no-cache",
}
HEALTH_SECONDS = 5
REST = 20
"""A view of the whole project is kept for this many times as long as it took to make."""


def _moment(seconds: float) -> str:
    with suppress(ValueError, OverflowError, OSError):
        return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%d %H:%M")
    return ""


def _figure(value: float) -> str:
    return f"{value:,.0f}" if value == round(value) else f"{value:,.6g}"


def _tail(name: str, length: int) -> str:
    """A project's ids differ at their ends."""
    return name if len(name) <= length else f"…{name[1 - length :]}"


def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    environment.filters |= {
        "moment": _moment,
        "figure": _figure,
        "shorten": shorten,
        "tail": _tail,
        "shell": shlex.quote,
        "link": lambda unit_id: f"/units/{quote(unit_id, safe='')}",
    }
    return environment


def _token(request: Request) -> str:
    """A browser sends it as the password, with any user name."""
    scheme, _, credentials = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() != "basic":
        return credentials
    with suppress(ValueError):
        return base64.b64decode(credentials).decode().partition(":")[2]
    return ""


def _gauges(db: Tx) -> View:
    metrics.UNITS.clear()
    for state, count in reports.census(db).items():
        metrics.UNITS.labels(state).set(count)
    for kind, count in reports.backlog(db).items():
        metrics.BACKLOG.labels(kind).set(count)
    metrics.COMMITS.set(db.fact("serial", 0))
    metrics.FAILING.set(db.value("SELECT COUNT(*) FROM jobs WHERE faults > 0"))
    metrics.WORKING.set(reports.working(db))
    return {}


class Site:
    def __init__(self, coordinator: Coordinator, gatekeeper: Gatekeeper) -> None:
        self._database = coordinator.database
        self._plugins = coordinator.plugins
        self._gatekeeper = gatekeeper
        self._templates = _templates()
        self._kept: dict[object, tuple[float, View]] = {}
        self._readers = asyncio.Semaphore(2)  # however many come to look, volunteers are served

    def routes(self) -> list[Route]:
        style = (Path(__file__).parent / "site.css").read_bytes()
        return [
            self._page("/", "overview", lambda request: self._cached(views.overview)),
            self._page("/leaders", "leaders", lambda request: self._cached(views.leaders)),
            self._page("/units", "units", self._units),
            self._page("/units/{id}", "unit", self._unit),
            self._page("/join", "join", self._join, public=True),
            Route("/site.css", lambda request: Response(style, media_type="text/css")),
            Route("/healthz", self._health),
            Route("/metrics", self._metrics),
        ]

    def _page(
        self, path: str, name: str, view: Callable[[Request], View | None], public: bool = False
    ) -> Route:
        def render(request: Request) -> Response:
            if (found := view(request)) is None:
                return self._notice(404, "There is no such unit.")
            return self._render(name, found)

        async def answer(request: Request) -> Response:
            self._gatekeeper.limit(("page", address(request)), STRANGERS_A_SECOND)
            is_closed = self._database.policy.private and not public
            if is_closed and not await self._gatekeeper.recognise(_token(request)):
                notice = self._notice(401, "This project is private. Your token is the password.")
                notice.headers["WWW-Authenticate"] = 'Basic realm="Potluck token as the password"'
                return notice
            async with self._readers:
                return await run_in_threadpool(render, request)

        return Route(path, answer)

    def _render(self, name: str, view: View, status: int = 200) -> Response:
        template = self._templates.get_template(f"{name}.html")
        page = template.render(view, policy=self._database.policy, page=name)
        return HTMLResponse(page, status, HEADERS)

    def _notice(self, status: int, text: str) -> Response:
        return self._render("notice", {"text": text}, status)

    def _cached(self, view: Callable[[Tx], View]) -> View:
        until, found = self._kept.get(view, (0, {}))
        if (started := time.monotonic()) >= until:
            found = self._database.read(view)
            self._kept[view] = started + REST * (time.monotonic() - started), found
        return found

    def _units(self, request: Request) -> View:
        given = request.query_params
        after = given.get("after", "")[:10]
        start = min(int(after), MAX_NUMBER) if after.isdecimal() else 0
        return self._database.read(views.units, given.get("q", ""), given.get("state", ""), start)

    def _unit(self, request: Request) -> View | None:
        return self._database.read(views.unit, request.path_params["id"])

    def _join(self, request: Request) -> View:
        view = self._cached(views.join)
        url = self._database.policy.public_url or str(request.base_url)
        size = download_bytes(self._plugins, view["project"].plugins, view["images"])
        return view | {"url": url.rstrip("/"), "megabytes": size / 10**6}

    async def _health(self, request: Request) -> Response:
        probe: Awaitable[Any] = asyncio.wrap_future(self._database.submit(Tx.value, "SELECT 1"))
        try:
            await asyncio.wait_for(probe, HEALTH_SECONDS)
        except TimeoutError:
            raise HTTPException(503, "the database does not answer") from None
        return JSONResponse({"status": "ok"})

    async def _metrics(self, request: Request) -> Response:
        self._gatekeeper.limit(("page", address(request)), STRANGERS_A_SECOND)
        async with self._readers:
            await run_in_threadpool(self._cached, _gauges)
        text = prometheus_client.generate_latest(metrics.REGISTRY)
        return Response(text, media_type=prometheus_client.CONTENT_TYPE_LATEST)

"""Publishes the signed list of the images that the project's units name, and serves them."""

import asyncio
import os
import threading
import time
from collections.abc import Iterable
from pathlib import Path

import structlog
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import FileResponse, Response
from starlette.routing import Route

from potluck import paths, wire
from potluck.errors import ImageError, InputError, PotluckError
from potluck.images import blobs, claims, signing
from potluck.images.build import default_store
from potluck.images.manifest import Manifest
from potluck.images.signing import MAX_IMAGES, ImageList
from potluck_server.database import Database, Tx
from potluck_server.gatekeeper import Gatekeeper

log = structlog.get_logger()

KEY_VARIABLE = "POTLUCK_SIGNING_KEY_FILE"
RECOUNT_SECONDS = 30
PREPARE_WAIT_SECONDS = 2


def project_key(database: Database, replace: bool = False) -> Ed25519PrivateKey:
    """The database remembers the public half, so that no replica signs with another key."""
    chosen = os.environ.get(KEY_VARIABLE, "").strip()
    path = Path(chosen).expanduser() if chosen else paths.state_dir() / "signing-key.pem"
    known = None if replace else database.read(lambda db: db.fact("signing key"))
    if not (known or chosen or path.exists()):
        signing.create_key(path)
    key = signing.read_key(path) if chosen or path.exists() else None
    if key and not known:
        known = database.write(_record, signing.public_name(key), replace)
    if not key or signing.public_name(key) != known:
        raise InputError(
            f"the project signs its images with {known}, and {path} does not hold that key; "
            f"copy the key there, or name its file in {KEY_VARIABLE}. If it is lost, run "
            "`potluck server key --replace`, after which every volunteer must approve again"
        )
    return key


def _record(db: Tx, name: str, replace: bool) -> str:
    if replace or not db.fact("signing key"):
        db.set_fact("signing key", name)
    return str(db.fact("signing key"))


def _named(db: Tx) -> list[str]:
    return db.column("SELECT DISTINCT image FROM kinds WHERE image <> '' ORDER BY image")


def keep(database: Database) -> None:
    """Stop `image prune` from removing an image without which a result cannot be re-checked."""
    claims.claim(default_store().root, f"units in {database.engine.url}", database.read(_named))


def needed(db: Tx) -> list[str]:
    """The newest image stays listed when its work is done, as the next will share its layers."""
    rows = db.all(
        """SELECT image, MAX(number) AS newest,
            MAX(CASE WHEN state IN ('open', 'claimed', 'blocked') THEN 1 ELSE 0 END) AS has_work
        FROM units WHERE image <> '' GROUP BY image ORDER BY has_work DESC, newest DESC"""
    )
    return [row.image for row in rows if row.has_work or row is rows[0]][:MAX_IMAGES]


class ImageRoutes:
    def __init__(self, database: Database, gatekeeper: Gatekeeper) -> None:
        self._database, self._gatekeeper = database, gatekeeper
        self._named: list[str] = []
        self._needed: list[str] = []
        self._counted = 0.0
        self._ready: dict[str, tuple[Manifest, dict[str, Path]]] = {}
        self._preparing: dict[str, threading.Thread] = {}
        self._complaints: set[str] = set()
        self._listing = asyncio.Lock()

    def routes(self) -> list[Route]:
        return [
            Route(f"{wire.API}/images", self._list),
            Route(f"{wire.API}/images/blobs/{{digest}}", self._blob),
        ]

    def _complain(self, error: Exception) -> None:
        if str(error) not in self._complaints:
            self._complaints.add(str(error))
            log.error("cannot publish an image", reason=str(error))

    def _prepare(self, pin: str) -> None:
        try:
            if (image := default_store().get(pin)) is None:
                raise ImageError(f"units name {pin}, which is not here; pack or pull it")
            self._ready[pin] = blobs.prepare(image)
        except (PotluckError, OSError) as error:
            self._complain(error)

    def _is_ready(self, pin: str) -> bool:
        return pin in self._ready and all(map(Path.exists, self._ready[pin][1].values()))

    def _is_preparing(self, pin: str) -> bool:
        return pin in self._preparing and self._preparing[pin].is_alive()

    def _start_preparing(self, pins: Iterable[str]) -> None:
        deadline = time.monotonic() + PREPARE_WAIT_SECONDS
        for pin in pins:
            if not self._is_ready(pin) and not self._is_preparing(pin):
                thread = threading.Thread(target=self._prepare, args=(pin,), daemon=True)
                self._preparing[pin] = thread
                thread.start()
                thread.join(max(0, deadline - time.monotonic()))

    def _survey(self) -> ImageList:
        named = self._database.read(_named)
        if named != self._named or (named and time.monotonic() > self._counted + RECOUNT_SECONDS):
            self._needed = self._database.read(needed)
            self._named, self._counted = named, time.monotonic()
        self._start_preparing(self._needed)
        preparing = tuple(filter(self._is_preparing, self._needed))
        ready = [pin for pin in self._needed if pin not in preparing and self._is_ready(pin)]
        return ImageList(
            images=tuple(self._ready[pin][0] for pin in ready),
            preparing=preparing,
            missing=tuple(pin for pin in self._needed if pin not in (*ready, *preparing)),
            registry=self._database.policy.image_registry,
        )

    async def _current(self) -> ImageList:
        async with self._listing:
            return await asyncio.to_thread(self._survey)

    async def _list(self, request: Request) -> Response:
        await self._gatekeeper.volunteer(request)
        if not (images := await self._current()).pins:
            return Response(status_code=204)
        try:
            key = await asyncio.to_thread(project_key, self._database)
        except (InputError, OSError) as error:
            self._complain(error)
            raise HTTPException(503, "it cannot sign its images; tell its operator") from None
        return Response(signing.sign(images, key).model_dump_json(), media_type="application/json")

    async def _blob(self, request: Request) -> Response:
        await self._gatekeeper.volunteer(request)
        images = await self._current()  # another replica may have given out the list
        for _, files in list(self._ready.values()):
            if (file := files.get(request.path_params["digest"])) and file.exists():
                return FileResponse(file, media_type="application/octet-stream")
        if images.preparing:
            raise HTTPException(503, "it is still compressing the image", {"Retry-After": "5"})
        raise HTTPException(404, "that is no part of this project's images")

"""Follows a project's own images: fetches those that are approved, and prunes the rest."""

import re
import time
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager

import structlog

from potluck.errors import ImageError, PotluckError, SandboxError
from potluck.images import claims
from potluck.images.build import default_store
from potluck.images.manifest import Manifest, parse
from potluck.images.prune import UNATTENDED, prune
from potluck.images.pull import Report, pull
from potluck.images.reference import Reference
from potluck.images.registry import Registry
from potluck.images.source import Interrupted, NotFound, Source
from potluck.images.store import DIGEST_PATTERN
from potluck.wire import API
from potluck_client.approvals import advice
from potluck_client.providers.connection import http_client
from potluck_client.settings import Settings
from potluck_client.workshop import Workshop
lazy from potluck.images.engine import prune_engine
lazy from potluck.images.signing import SignedList

log = structlog.get_logger()

REFUSED_SECONDS = 3600
"""How long an image that failed its checks is left alone, as each try may cost gigabytes."""
PREPARING_SECONDS = 2
_PURPOSE = "volunteering"


class _Stopped(PotluckError):
    pass


@contextmanager
def coordinator_source(url: str, token: str) -> Iterator[Source]:
    with http_client(url, {"Authorization": f"Bearer {token}"}) as http:
        yield Source(http, f"{url}{API}/images", "the coordinator")


def signed_list(source: Source) -> SignedList | None:
    """None if the project has no images. Its signature is checked when it is opened."""
    if not (body := source.document("")):
        return None
    return parse(SignedList, body, "the list of images")


def _fetch(coordinator: Source, registry: str, manifest: Manifest, report: Report) -> None:
    store = default_store()
    if registry and not store.get(manifest.pin):
        try:
            # With no login: the address is the project's choice, not the volunteer's.
            with closing(Registry(Reference.parse(registry))) as source:
                pull(store, source, source.find(manifest.pin), report)
        except _Stopped:
            raise
        except PotluckError as error:
            log.warning("will ask the coordinator for the image instead", reason=str(error))
    pull(store, coordinator, manifest, report)


class ProjectImages:
    def __init__(self) -> None:
        self.trouble = ""
        """Why some of the project's units cannot run here."""
        self._refused: dict[str, tuple[float, str]] = {}
        self._heard_of: set[str] = set()
        self._engine_is_pruned = False

    def try_again(self) -> None:
        self._refused = {}

    def is_news(self, idle_reason: str) -> bool:
        """Whether the coordinator speaks of an image that was not on its list."""
        new = set(re.findall(DIGEST_PATTERN, idle_reason)) - self._heard_of
        self._heard_of |= new
        return bool(new)

    def follow(self, url: str, token: str, settings: Settings, workshop: Workshop) -> list[str]:
        """The digests of the images that are approved, here and seen to run. This may be slow."""

        def report(activity: str) -> None:
            workshop.activity = activity
            if workshop.closed:
                raise _Stopped("the download of an image was stopped")

        troubles: list[str] = []
        try:
            with coordinator_source(url, token) as source:
                here = self._bring(source, settings.approved_images, report, troubles)
        except ImageError as error:
            self.trouble = f"the project's images cannot be listed: {error}"
            if isinstance(error, Interrupted):
                raise
            return []
        finally:
            workshop.activity = ""
        ready = []
        for pin in here:
            try:
                workshop.test(pin)
                ready.append(pin)
            except (ImageError, SandboxError) as error:
                troubles.append(f"the project's image {pin} does not run: {error}")
        self.trouble = "; ".join(troubles[:2])
        if settings.prune_images:
            self._prune(workshop)
        return ready

    def _bring(
        self, source: Source, approvals: Collection[str], report: Report, troubles: list[str]
    ) -> list[str]:
        store = default_store()
        while (signed := signed_list(source)) and any(
            pin in signed.opened().preparing and not store.get(pin)
            for pin in signed.approved(approvals)
        ):
            report("waiting for the coordinator to compress the project's image")
            time.sleep(PREPARING_SECONDS)
        if signed is None:
            claims.claim(store.root, _PURPOSE, ())
            return []
        listed, approved = signed.opened(), signed.approved(approvals)
        self._heard_of |= {*listed.pins}
        if approved != listed.pins:
            troubles.append(advice(signed.key))
        # Whoever holds an unapproved key does not get to choose where this machine connects.
        registry = listed.registry if signed.key in approvals else ""
        # The earlier images stay until the new ones are here, for the layers that they share.
        claims.claim(store.root, _PURPOSE, approved, keep_earlier=True)
        for manifest in listed.images:
            if manifest.pin in approved and (why := self._try(source, registry, manifest, report)):
                troubles.append(f"the project's image {manifest.pin} cannot be fetched: {why}")
        here = [pin for pin in approved if store.get(pin)]
        for pin in {*approved} & {*listed.missing} - {*here}:
            troubles.append(f"the coordinator cannot send its image {pin}; tell its operator")
        if here == listed.pins:
            claims.claim(store.root, _PURPOSE, approved)
        return here

    def _try(self, source: Source, registry: str, manifest: Manifest, report: Report) -> str:
        until, reason = self._refused.get(manifest.pin, (0, ""))
        if time.monotonic() < until:
            return reason
        try:
            _fetch(source, registry, manifest, report)
        except (Interrupted, NotFound) as error:
            return str(error)
        except (ImageError, OSError) as error:
            reason = f"{error} (the next try is in an hour, or after `potluck resume`)"
            self._refused[manifest.pin] = time.monotonic() + REFUSED_SECONDS, reason
            return reason
        return ""

    def _prune(self, workshop: Workshop) -> None:
        store = default_store()
        try:
            for image in prune(store, UNATTENDED, time.time(), wait=False).images:
                log.info("pruned an image", name=image.name, digest=image.digest)
                self._engine_is_pruned = False
            engine = getattr(workshop.sandboxes.backend(workshop.test_image), "endpoint", None)
            if engine and not self._engine_is_pruned:
                prune_engine(engine.host, store)
                self._engine_is_pruned = True
        except BlockingIOError:
            pass  # another process is writing to the store, so it waits for the next look
        except (PotluckError, OSError) as error:
            log.warning("cannot prune images", reason=str(error))

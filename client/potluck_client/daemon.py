"""The volunteer's loop: lease, generate, verify, outbox, upload."""

import math
import time
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass

import structlog

from potluck.errors import CoordinatorError, InfrastructureError
from potluck.plugins import Plugins
from potluck.wire import Lease, LeaseRequest, Receipt, Release, Renewal, Upload
from potluck_client.coordinator import CoordinatorClient
from potluck_client.models import Models
from potluck_client.outbox import Outbox
from potluck_client.settings import Settings
from potluck_client.work import work_on

log = structlog.get_logger()

IDLE_SECONDS = 1
RENEW_SECONDS = 30


@dataclass
class Daemon:
    settings: Settings
    plugins: Plugins
    plugin_names: list[str]
    coordinator: CoordinatorClient
    outbox: Outbox
    unit_seconds: float = math.inf
    on_finished: Callable[[str, Upload | Release, Receipt | None], None] = lambda *_: None

    def run(self, max_units: int | None = None, exit_when_idle: bool = False) -> None:
        models = Models(self.settings)
        sandboxes = self.plugins.sandboxes
        images = {name: self.plugins.get(name).image for name in self.plugin_names}
        for image in images.values():
            sandboxes.backend(image)  # nothing is leased until a sandbox has run
        digests = {name: sandboxes.digest(image) for name, image in images.items()}
        remaining = math.inf if max_units is None else max_units
        working: dict[Future[None], Lease] = {}
        renewed = time.monotonic()
        slots = ThreadPoolExecutor(self.settings.slots, "slot")
        while True:
            try:
                self._send_outbox()
                if working and time.monotonic() - renewed > RENEW_SECONDS:
                    held = tuple(lease.id for lease in working.values())
                    self.coordinator.renew(Renewal(leases=held))
                    renewed = time.monotonic()
                if free := int(min(self.settings.slots - len(working), remaining)):
                    request = LeaseRequest(images=digests, model=models.label, count=free)
                    for lease in self.coordinator.lease(request).leases:
                        working[slots.submit(self._work, lease, models)] = lease
                        remaining -= 1
                if not working and (exit_when_idle or not remaining):
                    return
            except CoordinatorError as error:
                log.warning("coordinator unavailable", reason=str(error))
            if not working:
                time.sleep(IDLE_SECONDS)
            for done in wait(working, IDLE_SECONDS, FIRST_COMPLETED).done:
                del working[done]
                done.result()

    def _work(self, lease: Lease, models: Models) -> None:
        log.info("leased", unit=lease.unit.id)
        model, seconds = models.for_lease(lease), self.settings.search_seconds
        try:
            result = work_on(lease, self.plugins, model, seconds, self.unit_seconds)
        except InfrastructureError:
            self.coordinator.release(Release(lease=lease.id, tried=False))
            raise
        if isinstance(result, Upload):
            self.outbox.put(result)
        else:
            self.coordinator.release(result)
            log.info("unsolved", unit=lease.unit.id)
            self.on_finished(lease.unit.id, result, None)

    def _send_outbox(self) -> None:
        for upload in self.outbox.waiting():
            receipt = self.coordinator.upload(upload)
            self.outbox.remove(upload)
            log.info(str(receipt.standing), unit=upload.unit, reason=receipt.reason)
            self.on_finished(upload.unit, upload, receipt)

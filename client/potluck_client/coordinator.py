"""The coordinator, as a volunteer reaches it over HTTP."""

import httpx

from potluck import __version__
from potluck.errors import CoordinatorError, InputError
from potluck.seam import Record
from potluck.wire import API, LeaseRequest, Leases, Receipt, Release, Renewal, Upload


class CoordinatorClient:
    def __init__(self, url: str, token: str) -> None:
        self._http = httpx.Client(
            base_url=url.rstrip("/") + API,
            headers={
                "Authorization": f"Bearer {token.strip()}",
                "Content-Type": "application/json",
                "User-Agent": f"potluck/{__version__}",
            },
            timeout=120,
        )

    def _post(self, path: str, message: Record) -> bytes:
        try:
            response = self._http.post(path, content=message.model_dump_json())
        except httpx.HTTPError as error:
            raise CoordinatorError(f"cannot reach the coordinator: {error}") from None
        if response.status_code == 401:
            raise InputError("the coordinator does not know this token; ask for an invitation")
        if response.is_error:
            raise CoordinatorError(f"the coordinator says {response.status_code}: {response.text}")
        return response.content

    def lease(self, request: LeaseRequest) -> Leases:
        return Leases.model_validate_json(self._post("/leases", request))

    def renew(self, held: Renewal) -> Renewal:
        return Renewal.model_validate_json(self._post("/renewals", held))

    def release(self, handed: Release) -> None:
        self._post("/releases", handed)

    def upload(self, result: Upload) -> Receipt:
        return Receipt.model_validate_json(self._post("/results", result))

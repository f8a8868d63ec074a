"""The coordinator, as a volunteer reaches it over HTTP. Every failure is classified here."""

import json
import socket
from contextlib import suppress
from typing import Any

import httpx
from pydantic import ValidationError

from potluck import __version__
from potluck.errors import CoordinatorError, InputError
from potluck.seam import Record
from potluck.text import shorten
from potluck.wire import (
    API,
    Account,
    LeaseRequest,
    Leases,
    Project,
    Receipt,
    Release,
    Renewal,
    Signup,
    Upload,
)
from potluck_client.providers.connection import http_client

ANSWER_SECONDS = 20
UPLOAD_SECONDS = 180
MAX_ANSWER_BYTES = 256 * 2**20


class Unavailable(CoordinatorError):
    """Trying again later may well work."""

    def __init__(self, message: str, retry_seconds: float = 0) -> None:
        super().__init__(message)
        self.retry_seconds = retry_seconds


class Unwelcome(CoordinatorError):
    """Nothing will work until the volunteer gets a new token, or a newer Potluck."""

    exit_code = InputError.exit_code


class Declined(CoordinatorError):
    """The coordinator will never take this message."""


def classify(status: int, detail: str, retry_after: str = "") -> CoordinatorError:
    if status in (401, 403):
        return Unwelcome(
            f"the coordinator refuses this token ({detail}); "
            "ask its operator for an invitation, then run `potluck setup`"
        )
    if status == 426:
        return Unwelcome(f"Potluck {__version__} is too old for this project; upgrade ({detail})")
    # A 404 is not final: proxies give it while the coordinator behind them is away.
    if status in (400, 409, 410, 413, 422):
        return Declined(f"the coordinator declines the request ({status}: {detail})")
    wait = float(retry_after) if retry_after.isdecimal() else 0
    return Unavailable(f"the coordinator answers {status}: {detail}", wait)


def _detail(response: httpx.Response, body: bytes) -> str:
    if response.is_redirect:
        return shorten(f"moved to {response.headers.get('Location')}", 300)
    with suppress(ValueError, LookupError, TypeError, RecursionError):
        return shorten(str(json.loads(body)["detail"]), 300)
    return response.reason_phrase


class CoordinatorClient:
    def __init__(self, url: str, token: str) -> None:
        self.url = url
        self.token = token
        self._http = http_client(url, {"Content-Type": "application/json"})
        # Leases have a connection to themselves, so that a long poll can be ended.
        self._lease_http = http_client(url, {"Content-Type": "application/json"})
        self._lease_socket: socket.socket | None = None

    def _note_socket(self, event: str, details: dict[str, Any]) -> None:
        if event.endswith(("connect_tcp.complete", "start_tls.complete")):
            self._lease_socket = details["return_value"].get_extra_info("socket")

    def end_long_poll(self) -> None:
        """Only our half is closed, so an answer that is on its way still arrives."""
        if self._lease_socket:
            with suppress(OSError):
                socket.socket.shutdown(self._lease_socket, socket.SHUT_WR)  # beneath any TLS

    def _send(self, path: str, message: Record | None, seconds: float = ANSWER_SECONDS) -> bytes:
        body, is_lease = bytearray(), isinstance(message, LeaseRequest)
        try:
            with (self._lease_http if is_lease else self._http).stream(
                "GET" if message is None else "POST",
                self.url + API + path,
                content=message.model_dump_json() if message else None,
                headers={"Authorization": f"Bearer {self.token}"},
                timeout=httpx.Timeout(seconds, connect=10),
                extensions={"trace": self._note_socket} if is_lease else None,
            ) as response:
                for chunk in response.iter_bytes():
                    body += chunk
                    if len(body) > MAX_ANSWER_BYTES:
                        raise Unavailable("the coordinator's answer is too large")
        except httpx.HTTPError as error:
            cause = str(error) or type(error).__name__
            raise Unavailable(f"cannot reach the coordinator at {self.url}: {cause}") from None
        if not response.is_success:
            retry_after = response.headers.get("Retry-After", "")
            raise classify(response.status_code, _detail(response, bytes(body)), retry_after)
        return bytes(body)

    def _ask[Answer: Record](
        self, kind: type[Answer], path: str, message: Record | None, seconds: float = ANSWER_SECONDS
    ) -> Answer:
        try:
            return kind.model_validate_json(self._send(path, message, seconds))
        except ValidationError:
            raise Unavailable(
                f"{self.url} does not answer like a coordinator that Potluck {__version__} knows"
            ) from None

    def project(self) -> Project:
        return self._ask(Project, "/project", None)

    def sign_up(self, signup: Signup) -> Account:
        return self._ask(Account, "/volunteers", signup)

    def account(self) -> Account:
        return self._ask(Account, "/me", None)

    def lease(self, request: LeaseRequest) -> Leases:
        return self._ask(Leases, "/leases", request, request.wait_seconds + ANSWER_SECONDS)

    def renew(self, held: Renewal) -> Renewal:
        return self._ask(Renewal, "/renewals", held)

    def deliver(self, result: Upload | Release) -> Receipt | None:
        if isinstance(result, Upload):
            return self._ask(Receipt, "/results", result, UPLOAD_SECONDS)
        self._send("/releases", result)
        return None

"""Somewhere that serves blobs by digest over HTTP: a coordinator or a registry."""

import json
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any

import httpx

from potluck.errors import ImageError
from potluck.images.manifest import MAX_DOCUMENT_BYTES
from potluck.text import shorten


class Interrupted(ImageError):
    """Trying again may well work."""


class NotFound(ImageError):
    pass


def read_document(response: httpx.Response) -> bytes:
    body = bytearray()
    for chunk in response.iter_raw():
        body += chunk
        if len(body) > MAX_DOCUMENT_BYTES:
            raise ImageError(
                f"{response.url.host} sent a document past the limit of "
                f"{MAX_DOCUMENT_BYTES:,} bytes"
            )
    return bytes(body)


def _complaint(response: httpx.Response) -> str:
    with suppress(ValueError, LookupError, TypeError, AttributeError, RecursionError):
        body = json.loads(read_document(response))
        return shorten(str(body.get("detail") or body["errors"][0]["message"]), 300)
    return response.reason_phrase


class Source:
    def __init__(self, http: httpx.Client, url: str, name: str) -> None:
        self.name = name
        self._http, self._url = http, url
        # A body is measured as it arrives, so none may grow on the way in.
        http.headers["Accept-Encoding"] = "identity"

    def _send(self, method: str, url: str, **parts: Any) -> httpx.Response:
        return self._http.send(self._http.build_request(method, url, **parts), stream=True)

    def _refusal(self, response: httpx.Response) -> ImageError:
        status = response.status_code
        kind = Interrupted if status == 429 or status >= 500 else ImageError
        message = f"{self.name} answers {status}: {_complaint(response)}"
        return (NotFound if status == 404 else kind)(message)

    @contextmanager
    def request(self, method: str, path: str, **parts: Any) -> Iterator[httpx.Response]:
        """Yield a successful response, whose body has yet to be read."""
        url = path if "://" in path else self._url + path
        try:
            with closing(self._send(method, url, **parts)) as response:
                if not response.is_success:
                    raise self._refusal(response)
                yield response
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            cause = str(error) or type(error).__name__
            raise Interrupted(f"the connection to {self.name} failed: {cause}") from None

    def document(self, path: str, **parts: Any) -> bytes:
        with self.request("GET", path, **parts) as response:
            return read_document(response)

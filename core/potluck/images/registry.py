"""A repository in an OCI registry that is open, or asks for a password or a bearer token."""

import base64
import os
import re
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import httpx
from pydantic import AliasChoices, BaseModel, Field

from potluck import __version__
from potluck.errors import ImageError, InputError
from potluck.images import blobs, layers
from potluck.images.manifest import DOCKER_MANIFEST_TYPE, MANIFEST_TYPE, Manifest, parse
from potluck.images.progress import progress_bar
from potluck.images.reference import Reference, is_loopback
from potluck.images.source import NotFound, Source, read_document
from potluck.images.store import Image, digest_of, hex_of

USER_VARIABLE, PASSWORD_VARIABLE = "POTLUCK_REGISTRY_USER", "POTLUCK_REGISTRY_PASSWORD"
ANSWER_SECONDS = 120


@dataclass(frozen=True)
class Login:
    user: str
    password: str = field(repr=False)

    @classmethod
    def from_environment(cls) -> Login | None:
        user, password = (os.environ.get(v, "").strip() for v in (USER_VARIABLE, PASSWORD_VARIABLE))
        if bool(user) != bool(password):
            raise InputError(f"set both {USER_VARIABLE} and {PASSWORD_VARIABLE}, or neither")
        return cls(user, password) if user else None

    def header_for(self, url: httpx.URL) -> str:
        if url.scheme != "https" and not is_loopback(url.netloc.decode()):
            raise ImageError(f"{url.host} asks for the password over plain HTTP; use HTTPS")
        return f"Basic {base64.b64encode(f'{self.user}:{self.password}'.encode()).decode()}"


class _Grant(BaseModel):
    token: str = Field(validation_alias=AliasChoices("token", "access_token"), pattern="^[!-~]+$")


@dataclass(frozen=True)
class _Upload:
    """A body that can be sent again, after a token has expired."""

    file: Path
    advance: Callable[[int], None]

    def __iter__(self) -> Iterator[bytes]:
        for chunk in layers.contents(self.file):
            self.advance(len(chunk))
            yield chunk


def _pin_tag(pin: str) -> str:
    return f"pin-{hex_of(pin)}"


class Registry(Source):
    def __init__(self, reference: Reference, login: Login | None = None) -> None:
        # httpx drops the Authorization header when a redirect leaves the registry.
        http = httpx.Client(
            headers={"User-Agent": f"potluck/{__version__}"},
            timeout=httpx.Timeout(ANSWER_SECONDS, connect=15),
            follow_redirects=True,
            trust_env=not is_loopback(reference.host),
        )
        url = f"{reference.scheme}://{reference.host}/v2/{reference.repository}"
        super().__init__(http, url, f"the registry {reference.host}")
        self._reference, self._login = reference, login
        self._actions, self._authorization = "pull", ""

    def close(self) -> None:
        self._http.close()

    def _is_own(self, url: httpx.URL) -> bool:
        own = httpx.URL(self._url)
        return (url.scheme, url.netloc) == (own.scheme, own.netloc)

    def _send(self, method: str, url: str, **parts: Any) -> httpx.Response:
        def send() -> httpx.Response:
            request = self._http.build_request(method, url, **parts)
            if self._authorization and self._is_own(request.url):
                request.headers["Authorization"] = self._authorization
            return self._http.send(request, stream=True)

        response = send()
        if response.status_code != 401 or not self._is_own(response.url):
            return response
        response.close()
        self._authorization = self._answer(response.headers.get("WWW-Authenticate", ""))
        return send()

    def _answer(self, challenge: str) -> str:
        if not challenge.lower().startswith("bearer "):
            return self._login.header_for(httpx.URL(self._url)) if self._login else ""
        terms = dict(re.findall(r'(\w+)="([^"]*)"', challenge))
        scope = f"repository:{self._reference.repository}:{self._actions}"
        realm = httpx.URL(terms.get("realm", "")).copy_merge_params(
            {"service": terms.get("service", ""), "scope": scope}
        )
        headers = {"Authorization": self._login.header_for(realm)} if self._login else {}
        with closing(super()._send("GET", str(realm), headers=headers)) as response:
            if not response.is_success:
                raise self._refusal(response)
            return f"Bearer {parse(_Grant, read_document(response), 'the token').token}"

    def _refusal(self, response: httpx.Response) -> ImageError:
        refusal = super()._refusal(response)
        if response.status_code not in (401, 403):
            return refusal
        verb = "check" if self._login else "set"
        return ImageError(f"{refusal}; {verb} {USER_VARIABLE} and {PASSWORD_VARIABLE}")

    def _manifest(self, name: str) -> bytes:
        accepted = {"Accept": f"{MANIFEST_TYPE}, {DOCKER_MANIFEST_TYPE}"}
        return self.document(f"/manifests/{name}", headers=accepted)

    def find(self, digest: str | None, tag: str | None = None) -> Manifest:
        """A digest may be an image's pin, or that of a manifest, as other tools print it."""
        if digest is None:
            data = self._manifest(tag or "latest")
        else:
            try:
                data = self._manifest(_pin_tag(digest))
            except NotFound:
                data = self._manifest(digest)
        manifest = parse(Manifest, data, f"the manifest in {self.name}")
        if digest not in (None, manifest.pin, digest_of(data)):
            raise ImageError(f"what {self.name} sent as {digest} has another digest")
        return manifest

    def _push_blob(self, digest: str, file: Path) -> None:
        with suppress(NotFound), self.request("HEAD", f"/blobs/{digest}"):
            return
        with self.request("POST", "/blobs/uploads/") as started:
            place = started.url.join(started.headers.get("Location", ""))
        size = file.stat().st_size
        headers = {"Content-Type": "application/octet-stream", "Content-Length": str(size)}
        url = str(place.copy_add_param("digest", digest))
        with (
            progress_bar(f"Uploading {digest[:19]} ({size / 10**6:,.1f} MB)", size) as advance,
            self.request("PUT", url, headers=headers, content=_Upload(file, advance)),
        ):
            pass

    def push(self, image: Image, tag: str | None = None) -> str:
        """Upload what the repository lacks, and return the manifest's digest."""
        self._actions = "pull,push"
        manifest, files = blobs.prepare(image)
        for digest, file in files.items():
            self._push_blob(digest, file)
        data, headers = manifest.model_dump_json().encode(), {"Content-Type": MANIFEST_TYPE}
        for name in (_pin_tag(image.digest), tag or "latest"):
            with self.request("PUT", f"/manifests/{name}", headers=headers, content=data):
                pass
        return digest_of(data)

"""A project's list of its images, signed, and what a volunteer's approvals make of it."""

import os
import tempfile
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from pydantic import Field, StringConstraints

from potluck.errors import ImageError, InputError
from potluck.images.manifest import Digest, Document, Manifest, parse
from potluck.text import read_bytes

VERSION = 1
KEY_PATTERN = r"ed25519:[0-9a-f]{64}"
MAX_IMAGES = 100
_PURPOSE = b"potluck image list\n"
"""Signed before the list, so that the signature is good for nothing else."""


class _Versioned(Document):
    version: int = VERSION


class ImageList(_Versioned):
    images: tuple[Manifest, ...] = Field(default=(), max_length=MAX_IMAGES)
    preparing: tuple[Digest, ...] = Field(default=(), max_length=MAX_IMAGES)
    """Needed too, but still being compressed."""
    missing: tuple[Digest, ...] = Field(default=(), max_length=MAX_IMAGES)
    """Needed too, but the coordinator cannot send them."""
    registry: str = Field(default="", max_length=500)

    @property
    def pins(self) -> list[str]:
        return [*(manifest.pin for manifest in self.images), *self.preparing, *self.missing]


class SignedList(Document):
    key: Annotated[str, StringConstraints(pattern=f"^{KEY_PATTERN}$")]
    signature: Annotated[str, StringConstraints(pattern="^[0-9a-f]{128}$")]
    payload: str

    def opened(self) -> ImageList:
        key = Ed25519PublicKey.from_public_bytes(bytes.fromhex(self.key.partition(":")[2]))
        try:
            key.verify(bytes.fromhex(self.signature), _PURPOSE + self.payload.encode())
        except InvalidSignature:
            raise ImageError(f"the list of images was not signed by {self.key}") from None
        if parse(_Versioned, self.payload, "the list of images").version > VERSION:
            raise ImageError("the project's list of images is for a newer Potluck; upgrade")
        return parse(ImageList, self.payload, "the list of images")

    def approved(self, approvals: Collection[str]) -> list[str]:
        return [pin for pin in self.opened().pins if self.key in approvals or pin in approvals]


def public_name(key: Ed25519PrivateKey) -> str:
    return f"ed25519:{key.public_key().public_bytes_raw().hex()}"


def sign(images: ImageList, key: Ed25519PrivateKey) -> SignedList:
    payload = images.model_dump_json()
    signature = key.sign(_PURPOSE + payload.encode()).hex()
    return SignedList(key=public_name(key), signature=signature, payload=payload)


def create_key(path: Path) -> None:
    """If two processes race, both end up with the first one's key."""
    pem = Ed25519PrivateKey.generate().private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=path.parent) as draft, suppress(FileExistsError):
        draft.write(pem)
        draft.flush()
        os.fsync(draft.fileno())
        os.link(draft.name, path)


def read_key(path: Path) -> Ed25519PrivateKey:
    with suppress(ValueError, TypeError, UnsupportedAlgorithm):
        key = serialization.load_pem_private_key(read_bytes(path, 2**16), None)
        if isinstance(key, Ed25519PrivateKey):
            return key
    raise InputError(f"{path}: not an Ed25519 private key in PEM form with no passphrase")

"""The OCI documents that describe an image, as far as Potluck accepts them from others."""

import re
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, StringConstraints, ValidationError
from pydantic.alias_generators import to_camel

from potluck.errors import ImageError
from potluck.images.store import DIGEST_PATTERN, NAME_LABEL, Image
from potluck.text import shorten

MANIFEST_TYPE = "application/vnd.oci.image.manifest.v1+json"
DOCKER_MANIFEST_TYPE = "application/vnd.docker.distribution.manifest.v2+json"
CONFIG_TYPE = "application/vnd.oci.image.config.v1+json"
LAYER_TYPE = "application/vnd.oci.image.layer.v1.tar+zstd"
MAX_DOCUMENT_BYTES = 2**20
MAX_LAYERS = 100
MAX_LAYER_BYTES = 64 * 2**30

Digest = Annotated[str, StringConstraints(pattern=f"^{DIGEST_PATTERN}$")]


class Document(BaseModel):
    model_config = ConfigDict(
        frozen=True, alias_generator=to_camel, validate_by_name=True, serialize_by_alias=True
    )


class Blob(Document):
    media_type: str
    digest: Digest
    size: int = Field(gt=0, le=MAX_LAYER_BYTES)


class Manifest(Document):
    schema_version: Literal[2] = 2
    media_type: str = MANIFEST_TYPE
    config: Blob
    layers: tuple[Blob, ...] = Field(max_length=MAX_LAYERS)

    @property
    def pin(self) -> str:
        return self.config.digest


class _Exact(BaseModel):
    """An engine acts on fields such as Volumes and Healthcheck, so no other is let through."""

    model_config = ConfigDict(extra="forbid")


class _Settings(_Exact):
    Env: list[Annotated[str, StringConstraints(pattern=r"^[A-Za-z_][A-Za-z0-9_]*=[^\x00]*$")]]
    Labels: dict[str, str]


class _Layers(_Exact):
    type: Literal["layers"]
    diff_ids: list[Digest] = Field(min_length=1, max_length=MAX_LAYERS)


class _Config(_Exact):
    architecture: Literal["amd64"]
    os: Literal["linux"]
    config: _Settings
    rootfs: _Layers


def parse[Parsed: BaseModel](kind: type[Parsed], data: bytes | str, what: str) -> Parsed:
    try:
        return kind.model_validate_json(data)
    except ValidationError as error:
        problem = error.errors(include_input=False)[0]
        place = shorten(".".join(map(str, problem["loc"])), 100)
        cause = f"{place}: {problem['msg']}".removeprefix(": ")
        raise ImageError(f"{what} is not one that Potluck can use ({cause})") from None


def check_config(image: Image, manifest: Manifest) -> None:
    config = parse(_Config, image.config_bytes, f"the image {image.digest}")
    if not re.fullmatch(r".{1,200}", config.config.Labels.get(NAME_LABEL, "")):
        raise ImageError(f"the image {image.digest} was not made by Potluck: it has no name")
    if len(image.layers) != len(manifest.layers):
        raise ImageError(f"the manifest of {image.digest} does not list its layers")

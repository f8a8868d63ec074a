"""The copies of the store's images that Docker or Podman holds."""

import math
from contextlib import closing, suppress
from itertools import takewhile
from typing import Any

import docker
import docker.errors

from potluck.errors import ImageError, SandboxError
from potluck.images.archive import stream_archive
from potluck.images.progress import progress_bar
from potluck.images.store import NAME_LABEL, Image, Store

LOAD_SECONDS = 3600


def _connect(host: str) -> docker.DockerClient:
    return docker.DockerClient(host, timeout=LOAD_SECONDS)


def _is_same(found: Any, image: Image) -> bool:
    """Not by its id, which is another digest in an engine that stores images in containerd."""
    config = found.attrs.get("Config") or {}
    return (
        found.attrs["RootFS"].get("Layers") == list(image.layers)
        and dict(entry.partition("=")[::2] for entry in config.get("Env") or ())
        == image.environment
        and not any(map(config.get, ("Volumes", "Healthcheck", "Cmd", "Entrypoint")))
    )


def _known_layers(client: docker.DockerClient, image: Image) -> set[str]:
    """An engine shares a layer only where all the layers under it are the same too."""
    depth = 0
    for listed in client.api.images(filters={"label": NAME_LABEL}):
        with suppress(docker.errors.NotFound):
            theirs = client.images.get(listed["Id"]).attrs["RootFS"].get("Layers") or ()
            pairs = zip(theirs, image.layers, strict=False)
            depth = max(depth, len(list(takewhile(lambda pair: pair[0] == pair[1], pairs))))
    return {*image.layers[:depth]} - {*image.layers[depth:]}


def _load(client: docker.DockerClient, image: Image, known: set[str]) -> Any:
    size = sum(map(image.store.layer_size, {*image.layers} - known))
    title = f"Loading {image.name} into the engine ({math.ceil(size / 10**6):,} MB)"
    with progress_bar(title, size) as advance:
        archive: Any = stream_archive(image, advance, known)  # in chunks, whatever the stubs say
        client.images.load(archive)
    return client.images.get(image.tag)


def _find_or_load(client: docker.DockerClient, image: Image) -> Any:
    with suppress(docker.errors.ImageNotFound):
        return client.images.get(image.tag)
    # containerd's store unpacks lazily, so it could take an empty stand-in for the layer.
    is_containerd = "io.containerd" in str(client.info().get("DriverStatus"))
    if not is_containerd and (known := _known_layers(client, image)):
        with suppress(docker.errors.APIError, docker.errors.ImageLoadError):  # pruned meanwhile
            return _load(client, image, known)
    return _load(client, image, set())


def ensure_loaded(host: str, image: Image) -> str:
    """The engine's id for the image. One that only borrows its tag is refused."""
    with closing(_connect(host)) as client:
        found = _find_or_load(client, image)
    if not _is_same(found, image):
        raise ImageError(
            f"the engine's {image.tag} is not the pinned image {image.digest}; "
            f"remove it with `docker rmi {image.tag}`"
        )
    return str(found.id)


def prune_engine(host: str, store: Store) -> list[str]:
    """Remove this store's tags of images that it no longer has, and return them.

    The engine keeps an image while another store's tag or a container refers to it.
    """
    removed = []
    try:
        with closing(_connect(host)) as client:
            listed = client.api.images(filters={"label": NAME_LABEL})
            tags = {tag for each in listed for tag in each.get("RepoTags") or ()}
            for tag in sorted(tags - {image.tag for image in store.images()}):
                if tag.startswith("localhost/potluck/") and tag.endswith(f"-{store.identity}"):
                    with suppress(docker.errors.APIError):
                        client.api.remove_image(tag)
                        removed.append(tag)
    except (docker.errors.DockerException, OSError) as error:
        raise SandboxError(f"the container engine failed to list its images: {error}") from error
    return removed

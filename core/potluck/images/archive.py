"""An image as the archive that Docker and Podman load."""

import json
import tarfile
from collections.abc import Callable, Collection, Iterator

from potluck.images.layers import stream_layer, tar_member
from potluck.images.store import Image


def _member(name: str, size: int, chunks: Iterator[bytes]) -> Iterator[bytes]:
    info = tarfile.TarInfo(name)
    info.size = size
    return tar_member(info, chunks)


def stream_archive(
    image: Image, advance: Callable[[int], None], known: Collection[str] = ()
) -> Iterator[bytes]:
    """The layers in `known` are empty files, which an engine that has them never opens."""
    layer_files = {digest: f"{digest.replace(':', '-')}.tar" for digest in image.layers}
    manifest = [
        {
            "Config": "config.json",
            "RepoTags": [image.tag],
            "Layers": [*map(layer_files.get, image.layers)],
        }
    ]
    for name, data in (
        ("manifest.json", json.dumps(manifest).encode()),
        ("config.json", image.config_bytes),
    ):
        yield from _member(name, len(data), iter([data]))
    for digest, name in layer_files.items():
        if digest in known:
            yield from _member(name, 0, iter(()))
            continue
        layer = stream_layer(image.store.layer_tree(digest))
        for chunk in _member(name, image.store.layer_size(digest), layer):
            advance(len(chunk))
            yield chunk
    yield bytes(2 * tarfile.BLOCKSIZE)

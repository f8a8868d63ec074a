"""Brings an image into the store: only the layers that it lacks, resumably, checked by digest."""

from collections.abc import Callable
from pathlib import Path

import tenacity

from potluck.errors import ImageError
from potluck.images import layers, unpack
from potluck.images.manifest import Blob, Manifest, check_config
from potluck.images.progress import progress_bar
from potluck.images.source import Interrupted, Source
from potluck.images.store import Image, Store, hex_of

ATTEMPTS = 5

Report = Callable[[str], None]
"""Told often what is going on. It may raise, to stop the work."""


def _size(file: Path) -> int:
    return file.stat().st_size if file.exists() else 0


def _continue(source: Source, blob: Blob, file: Path, arrived: Callable[[int], None]) -> None:
    headers = {"Range": f"bytes={_size(file)}-"} if _size(file) else {}
    with (
        source.request("GET", f"/blobs/{blob.digest}", headers=headers) as response,
        file.open("ab" if response.status_code == 206 else "wb", buffering=0) as output,
    ):
        for chunk in response.iter_raw():
            if output.tell() + len(chunk) > blob.size:
                file.unlink()
                raise ImageError(f"{source.name} sent more than the size of {blob.digest}")
            output.write(chunk)
            arrived(output.tell())


@tenacity.retry(
    retry=tenacity.retry_if_exception_type(Interrupted),
    stop=tenacity.stop_after_attempt(ATTEMPTS),
    wait=tenacity.wait_exponential(0.1),
    reraise=True,
)
def _download(source: Source, blob: Blob, file: Path, arrived: Callable[[int], None]) -> None:
    earlier = _size(file)
    if earlier < blob.size:
        unpack.require_room(file.parent, blob.size - earlier)
        _continue(source, blob, file, arrived)
    if _size(file) < blob.size:
        raise Interrupted(f"{source.name} sent only a part of {blob.digest}")
    if layers.file_digest(file) != blob.digest:
        file.unlink()
        # If it was resumed, the fault may lie in the part that was kept.
        kind = Interrupted if earlier else ImageError
        raise kind(f"what {source.name} sent as {blob.digest} has another digest")


def _add_layer(
    store: Store, source: Source, blob: Blob, layer: str, title: str, report: Report
) -> None:
    file, shown = store.root / "downloads" / hex_of(blob.digest), 0
    file.parent.mkdir(exist_ok=True)
    with progress_bar(f"Downloading {title} ({blob.size / 10**6:,.1f} MB)", blob.size) as advance:

        def arrived(size: int) -> None:
            nonlocal shown
            advance(size - shown)
            shown = size
            report(f"downloading {title}, {size // 10**6:,} of {blob.size // 10**6:,} MB")

        _download(source, blob, file, arrived)

    def unpacking(size: int) -> None:
        report(f"unpacking {title}")

    try:
        size = unpack.check_layer(file, blob, layer, unpacking)
    except ImageError:
        file.unlink()
        raise
    unpack.require_room(store.root, size)
    with store.workspace() as workspace:
        with progress_bar(f"Unpacking {title}"):
            unpack.unpack_layer(file, blob, workspace / "tree", unpacking)
        store.add_layer(workspace / "tree", f"Hashing {title}", expected=layer)
    file.unlink()


def pull(
    store: Store, source: Source, manifest: Manifest, report: Report = lambda text: None
) -> Image:
    """Only the manifest's pin is trusted: every byte that is kept has been checked against it."""
    if present := store.get(manifest.pin):
        return present
    image = Image(store, source.document(f"/blobs/{manifest.pin}"))
    if image.digest != manifest.pin:
        raise ImageError(f"what {source.name} sent as the image {manifest.pin} has another digest")
    check_config(image, manifest)
    # One download at a time, and no pruning of layers that belong to no image yet.
    with store.lock("downloads.lock"):
        for number, (layer, blob) in enumerate(zip(image.layers, manifest.layers, strict=True), 1):
            if not store.has_layer(layer):
                title = f"layer {number} of {len(image.layers)} of the image {image.name!r}"
                _add_layer(store, source, blob, layer, title, report)
        with store.workspace() as workspace:
            if store.get(image.digest) is None:
                store.add_config(workspace, image.config_bytes).download_mark.touch()
    return image

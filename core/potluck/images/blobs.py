"""An image made ready to send: its layers compressed, once, and a manifest that lists them."""

import hashlib
import tempfile
from compression import zstd
from pathlib import Path

from potluck.errors import ImageError
from potluck.images import layers
from potluck.images.manifest import CONFIG_TYPE, LAYER_TYPE, Blob, Manifest, parse
from potluck.images.progress import progress_bar
from potluck.images.store import Image, Store

LEVEL = 3


def _compress(store: Store, layer: str, workspace: Path, title: str) -> None:
    entry = Path(tempfile.mkdtemp(dir=workspace))
    digest = hashlib.sha256()
    with (
        zstd.open(entry / "blob", "wb", level=LEVEL) as writer,
        progress_bar(title, store.layer_size(layer)) as advance,
    ):
        for chunk in layers.stream_layer(store.layer_tree(layer)):
            digest.update(chunk)
            writer.write(chunk)
            advance(len(chunk))
    if f"sha256:{digest.hexdigest()}" != layer:
        raise ImageError(f"the layer {layer} has changed; run `potluck image verify --repair`")
    blob = Blob(
        media_type=LAYER_TYPE,
        digest=layers.file_digest(entry / "blob"),
        size=(entry / "blob").stat().st_size,
    )
    (entry / "blob.json").write_text(blob.model_dump_json())
    store.publish(entry, store.blob_folder(layer))


def prepare(image: Image) -> tuple[Manifest, dict[str, Path]]:
    """The manifest, and the file that holds each blob that it names."""
    store, blobs = image.store, []
    files = {image.digest: image.folder / "config.json"}
    for number, layer in enumerate(image.layers, 1):
        folder = store.blob_folder(layer)
        if not folder.is_dir():
            with store.workspace() as workspace:
                if not folder.is_dir():
                    title = f"Compressing layer {number} of {len(image.layers)}"
                    _compress(store, layer, workspace, title)
        blobs.append(parse(Blob, (folder / "blob.json").read_bytes(), str(folder / "blob.json")))
        files[blobs[-1].digest] = folder / "blob"
    config = Blob(media_type=CONFIG_TYPE, digest=image.digest, size=len(image.config_bytes))
    return Manifest(config=config, layers=tuple(blobs)), files

"""The image cache. Entries are named by digest and appear whole, by a rename, or not at all.

layers/<digest>/tree/, size    a layer's files, and the length of its tar stream
images/<digest>/config.json    the OCI config; its digest is the pin
images/<digest>/rootfs/        the layers merged, by hard links
images/<digest>/downloaded     there if it can be had again from elsewhere
built/<key>                    the digest that a recipe's sources gave
blobs/<digest>/                a layer compressed for sending, and its description
downloads/<digest>             a compressed layer, or as much of it as has arrived
claims/<home>/                 the images that a home wants kept
packages/                      the conda-forge packages, unpacked
"""

import fcntl
import hashlib
import json
import os
import re
import secrets
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, BinaryIO

from potluck.errors import ImageError
from potluck.images import claims, layers
from potluck.images.progress import progress_bar

PREFIX = "/opt/potluck"
NAME_LABEL = "org.potluck.name"
DIGEST_PATTERN = r"sha256:[0-9a-f]{64}"
MOUNT_POINTS = ("dev", "proc", "tmp")
VERSION = 1
_FEW_FILES = 500
"""Up to this many are flushed one by one, which spares waiting for other programs' writes."""


def hex_of(digest: str) -> str:
    if not re.fullmatch(DIGEST_PATTERN, digest):
        raise ImageError(f"{digest!r} is not an image digest")
    return digest.removeprefix("sha256:")


def digest_of(data: bytes) -> str:
    return f"sha256:{hashlib.sha256(data).hexdigest()}"


def _flush(tree: Path) -> None:
    found = [tree, *(path for path in layers.entries(tree) if not path.is_symlink())]
    if len(found) > _FEW_FILES:
        os.sync()
        return
    for path in found:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


@dataclass(frozen=True)
class Image:
    store: Store
    config_bytes: bytes

    @cached_property
    def digest(self) -> str:
        return digest_of(self.config_bytes)

    @cached_property
    def _config(self) -> Any:
        return json.loads(self.config_bytes)

    @property
    def name(self) -> str:
        return str(self._config["config"]["Labels"][NAME_LABEL])

    @property
    def tag(self) -> str:
        """Its name in an engine. Stores may share an engine, so each has tags of its own."""
        name = "-".join(re.findall(r"[a-z0-9]+", self.name.lower()[:100])) or "project"
        return f"localhost/potluck/{name}:{hex_of(self.digest)[:32]}-{self.store.identity}"

    @property
    def layers(self) -> tuple[str, ...]:
        return tuple(self._config["rootfs"]["diff_ids"])

    @property
    def environment(self) -> dict[str, str]:
        return dict(entry.split("=", 1) for entry in self._config["config"]["Env"])

    @property
    def folder(self) -> Path:
        return self.store.image_folder(self.digest)

    @property
    def rootfs(self) -> Path:
        return self.folder / "rootfs"

    @property
    def download_mark(self) -> Path:
        return self.folder / "downloaded"

    @property
    def size(self) -> int:
        return sum(map(self.store.layer_size, self.layers))

    def hold(self) -> BinaryIO | None:
        """Keep it from being pruned until the file is closed. None if it has just been pruned."""
        with suppress(FileNotFoundError):
            config = self.folder / "config.json"
            file = config.open("rb")
            fcntl.flock(file, fcntl.LOCK_SH)
            if config.exists() and os.path.samestat(config.stat(), os.fstat(file.fileno())):
                with suppress(OSError):  # another user's store can still be read
                    os.utime(config)
                return file
            file.close()
        return None

    @property
    def last_used(self) -> float:
        return (self.folder / "config.json").stat().st_mtime


@dataclass(frozen=True)
class Store:
    root: Path

    def __post_init__(self) -> None:
        if (self._fact("version", None) or str(VERSION)) != str(VERSION):
            raise ImageError(
                f"{self.root} was written by a newer Potluck; upgrade this one, or set "
                "POTLUCK_IMAGE_DIR to another folder"
            )

    def _fact(self, name: str, first_value: str | None) -> str:
        link = self.root / name
        if first_value and not link.is_symlink():
            with suppress(OSError):  # another process was first, or the store is read-only
                link.symlink_to(first_value)
        return str(link.readlink()) if link.is_symlink() else ""

    @cached_property
    def identity(self) -> str:
        return self._fact("identity", secrets.token_hex(4)) or "0" * 8

    @contextmanager
    def lock(self, name: str, *, wait: bool = True) -> Iterator[None]:
        """Without `wait`, raise BlockingIOError if another has it."""
        self.root.mkdir(parents=True, exist_ok=True)
        with (self.root / name).open("w") as file:
            fcntl.flock(file, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
            yield

    @contextmanager
    def workspace(self, *, wait: bool = True) -> Iterator[Path]:
        """Become the one writer, and yield a scratch folder on the store's filesystem."""
        for folder in ("layers", "images", "built", "blobs"):
            (self.root / folder).mkdir(parents=True, exist_ok=True)
        with self.lock("lock", wait=wait):
            self._fact("version", str(VERSION))
            scratch = self.root / "scratch"
            shutil.rmtree(scratch, ignore_errors=True)  # left by an interrupted build
            scratch.mkdir(exist_ok=True)
            try:
                yield Path(tempfile.mkdtemp(dir=scratch))
            finally:
                shutil.rmtree(scratch, ignore_errors=True)

    def built(self, key: str) -> str | None:
        entry = self.root / "built" / key
        return str(entry.readlink()) if entry.is_symlink() else None

    def remember(self, key: str, digest: str) -> None:
        # A link is made in one step, unlike a file.
        (self.root / "built" / key).unlink(missing_ok=True)
        (self.root / "built" / key).symlink_to(digest)

    def has_layer(self, digest: str) -> bool:
        return self.layer_tree(digest).is_dir()

    def layer_tree(self, digest: str) -> Path:
        return self.root / "layers" / hex_of(digest) / "tree"

    def image_folder(self, digest: str) -> Path:
        return self.root / "images" / hex_of(digest)

    def blob_folder(self, layer: str) -> Path:
        return self.root / "blobs" / hex_of(layer)

    def layer_size(self, digest: str) -> int:
        return int(self.layer_tree(digest).with_name("size").read_text())

    def add_layer(self, tree: Path, title: str, expected: str | None = None) -> str:
        """Move a tree from the workspace into the store."""
        layers.normalise_modes(tree)
        total = sum(path.lstat().st_size for path in layers.entries(tree))
        with progress_bar(title, total) as advance:
            digest, size = layers.measure(tree, advance)
        if expected not in (None, digest):
            raise ImageError(f"the layer {expected} was not made by Potluck, so it cannot be used")
        if not self.has_layer(digest):
            entry = Path(tempfile.mkdtemp(dir=tree.parent))
            tree.rename(entry / "tree")
            (entry / "size").write_text(str(size))
            self.publish(entry, self.layer_tree(digest).parent)
        return digest

    def add_image(
        self, workspace: Path, name: str, digests: Sequence[str], environment: Mapping[str, str]
    ) -> Image:
        """Assemble an image made here. It is this home's newest of that name, and so is kept."""
        config = {
            "architecture": "amd64",
            "os": "linux",
            "config": {
                "Env": [f"{variable}={value}" for variable, value in sorted(environment.items())],
                "Labels": {NAME_LABEL: name},
            },
            "rootfs": {"type": "layers", "diff_ids": list(digests)},
        }
        image = self.add_config(workspace, json.dumps(config, separators=(",", ":")).encode())
        claims.claim(self.root, f"newest {name}", [image.digest])
        return image

    def add_config(self, workspace: Path, config_bytes: bytes) -> Image:
        """Assemble an image whose layers are in the store."""
        image = Image(self, config_bytes)
        if not image.rootfs.is_dir():
            entry = Path(tempfile.mkdtemp(dir=workspace))
            (entry / "config.json").write_bytes(config_bytes)
            for name, path in layers.merged(map(self.layer_tree, image.layers)).items():
                layers.link_into(path, entry / "rootfs" / name)
            for point in MOUNT_POINTS:  # a mount would follow a link
                if not layers.is_folder(entry / "rootfs" / point):
                    raise ImageError(f"the image {image.digest} has no folder /{point}")
            layers.normalise_modes(entry)
            self.publish(entry, image.folder)
        return image

    def publish(self, entry: Path, place: Path) -> None:
        """Move a finished folder from the workspace to its place."""
        entry.chmod(0o755)
        _flush(entry)  # or a power cut could leave the name without the contents
        entry.rename(place)

    def discard(self, workspace: Path, entry: Path) -> None:
        """Take an entry out in one step. It is deleted with the workspace."""
        with suppress(FileNotFoundError):
            entry.rename(Path(tempfile.mkdtemp(dir=workspace), "discarded"))

    def get(self, digest: str) -> Image | None:
        config = self.image_folder(digest) / "config.json"
        try:
            image = Image(self, config.read_bytes())
        except FileNotFoundError:
            return None
        if image.digest != digest:
            raise ImageError(f"{config.parent} is not the image {digest}; delete that folder")
        return image

    def images(self) -> list[Image]:
        found = (self.get(f"sha256:{path.name}") for path in sorted(self.root.glob("images/*")))
        return [image for image in found if image]

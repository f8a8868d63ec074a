"""The image cache. Entries are named by digest and appear whole, by a rename, or not at all.

layers/<digest>/tree/, size    a layer's files, and the length of its tar stream
images/<digest>/config.json    the OCI config; its digest is the pin
images/<digest>/rootfs/        the layers merged, by hard links
built/<key>                    the digest that a recipe's sources gave
"""

import fcntl
import hashlib
import json
import os
import re
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from potluck.errors import ImageError
from potluck.images import layers
from potluck.images.progress import progress_bar

PREFIX = "/opt/potluck"
NAME_LABEL = "org.potluck.name"


def _hex(digest: str) -> str:
    if not re.fullmatch(r"sha256:[0-9a-f]{64}", digest):
        raise ImageError(f"{digest!r} is not an image digest")
    return digest.removeprefix("sha256:")


def _digest(data: bytes) -> str:
    return f"sha256:{hashlib.sha256(data).hexdigest()}"


@dataclass(frozen=True)
class Image:
    store: "Store"
    config_bytes: bytes

    @cached_property
    def digest(self) -> str:
        return _digest(self.config_bytes)

    @cached_property
    def _config(self) -> Any:
        return json.loads(self.config_bytes)

    @property
    def name(self) -> str:
        return str(self._config["config"]["Labels"][NAME_LABEL])

    @property
    def tag(self) -> str:
        return f"localhost/potluck/{self.name}:{_hex(self.digest)[:32]}"

    @property
    def layers(self) -> tuple[str, ...]:
        return tuple(self._config["rootfs"]["diff_ids"])

    @property
    def environment(self) -> dict[str, str]:
        return dict(entry.split("=", 1) for entry in self._config["config"]["Env"])

    @property
    def rootfs(self) -> Path:
        return self.store.root / "images" / _hex(self.digest) / "rootfs"

    @property
    def size(self) -> int:
        return sum(map(self.store.layer_size, self.layers))


@dataclass(frozen=True)
class Store:
    root: Path

    @contextmanager
    def workspace(self) -> Iterator[Path]:
        """Become the one writer, and yield a scratch folder on the store's filesystem."""
        for folder in ("layers", "images", "built"):
            (self.root / folder).mkdir(parents=True, exist_ok=True)
        with (self.root / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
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
        return self.root / "layers" / _hex(digest) / "tree"

    def layer_size(self, digest: str) -> int:
        return int(self.layer_tree(digest).with_name("size").read_text())

    def add_layer(self, tree: Path, title: str) -> str:
        """Move a tree from the workspace into the store."""
        layers.normalise_modes(tree)
        total = sum(path.lstat().st_size for path in layers.entries(tree))
        with progress_bar(title, total) as advance:
            digest, size = layers.measure(tree, advance)
        if not self.has_layer(digest):
            entry = Path(tempfile.mkdtemp(dir=tree.parent))
            tree.rename(entry / "tree")
            (entry / "size").write_text(str(size))
            self._publish(entry, self.layer_tree(digest).parent)
        return digest

    def add_image(
        self, workspace: Path, name: str, digests: Sequence[str], environment: Mapping[str, str]
    ) -> Image:
        config = {
            "architecture": "amd64",
            "os": "linux",
            "config": {
                "Env": [f"{variable}={value}" for variable, value in sorted(environment.items())],
                "Labels": {NAME_LABEL: name},
            },
            "rootfs": {"type": "layers", "diff_ids": list(digests)},
        }
        return self.add_config(workspace, json.dumps(config, separators=(",", ":")).encode())

    def add_config(self, workspace: Path, config_bytes: bytes) -> Image:
        """Assemble an image whose layers are in the store."""
        image = Image(self, config_bytes)
        if not image.rootfs.is_dir():
            entry = Path(tempfile.mkdtemp(dir=workspace))
            (entry / "config.json").write_bytes(config_bytes)
            for tree in map(self.layer_tree, image.layers):
                for path in layers.entries(tree):
                    layers.link_into(path, entry / "rootfs" / path.relative_to(tree))
            layers.normalise_modes(entry)
            self._publish(entry, image.rootfs.parent)
        return image

    def _publish(self, entry: Path, place: Path) -> None:
        entry.chmod(0o755)
        os.sync()  # or a power cut could leave the name without the contents
        entry.rename(place)

    def get(self, digest: str) -> Image | None:
        config = self.root / "images" / _hex(digest) / "config.json"
        if not config.is_file():
            return None
        image = Image(self, config.read_bytes())
        if image.digest != digest:
            raise ImageError(f"{config.parent} is not the image {digest}; delete that folder")
        return image

    def images(self) -> list[Image]:
        found = (self.get(f"sha256:{path.name}") for path in sorted(self.root.glob("images/*")))
        return [image for image in found if image]

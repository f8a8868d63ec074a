"""Removes the images that nobody needs, and whatever only they needed."""

import fcntl
import math
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from potluck.images import claims, layers
from potluck.images.build import find_built
from potluck.images.recipe import Recipe, bundled_names, package_folder
from potluck.images.store import Image, Store, hex_of

WEEK_SECONDS = 7 * 24 * 3600


@dataclass(frozen=True)
class Ages:
    """How long each kind of thing must have gone unused."""

    downloaded: float = 0
    bundled: float = 0
    packed: float = 0
    leftovers: float = 0

    def for_image(self, image: Image) -> float:
        if image.download_mark.exists():
            return self.downloaded
        return self.bundled if image.name in bundled_names() else self.packed


UNATTENDED = Ages(bundled=WEEK_SECONDS, packed=math.inf, leftovers=WEEK_SECONDS)
"""A packed image may be the only copy, and leftovers may be a download that will be resumed."""


@dataclass
class Pruned:
    images: list[Image] = field(default_factory=list)
    kept: dict[Image, str] = field(default_factory=dict)
    bytes: int = 0


def _recipes() -> list[Recipe]:
    return [Recipe.named(name) for name in bundled_names()]


def reasons_to_keep(store: Store, given_up: Collection[str] = ()) -> dict[str, str]:
    reasons = {
        digest: f"wanted by the home {', '.join(sorted(map(str, homes)))}"
        for digest, homes in claims.claimants(store.root, given_up).items()
    }
    current = filter(None, (find_built(recipe, store) for recipe in _recipes()))
    return reasons | {image.digest: "current" for image in current}


@contextmanager
def _unless_held(image: Image) -> Iterator[bool]:
    with (image.folder / "config.json").open("rb") as file:
        is_free = False
        with suppress(BlockingIOError):
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            is_free = True
        yield is_free


def _leftovers(store: Store, needed_layers: Collection[str]) -> Iterator[Path]:
    packages = {package_folder(package) for recipe in _recipes() for package in recipe.locked()}
    for kind, needed in (
        ("layers", needed_layers),
        ("blobs", needed_layers),
        ("downloads", ()),
        ("packages", {*packages, ".cache"}),
    ):
        for path in store.root.glob(f"{kind}/*"):
            if path.name.removesuffix(".lock") not in needed:
                yield path


def prune(
    store: Store,
    ages: Ages,
    now: float,
    *,
    given_up: Collection[str] = (),
    dry_run: bool = False,
    wait: bool = True,
) -> Pruned:
    done = Pruned()
    with store.lock("downloads.lock", wait=wait), store.workspace(wait=wait) as workspace:

        def discard(entry: Path) -> None:
            if not dry_run:
                store.discard(workspace, entry)

        if not dry_run:
            claims.give_up(store.root, given_up)
        reasons = reasons_to_keep(store, given_up)
        for image in store.images():
            with _unless_held(image) as is_free:
                if not is_free:
                    done.kept[image] = "in use"
                elif image.digest in reasons:
                    done.kept[image] = reasons[image.digest]
                elif max(0, now - image.last_used) < ages.for_image(image):
                    done.kept[image] = "used lately"
                else:
                    done.images.append(image)
                    discard(image.folder)
        needed = {hex_of(layer) for image in done.kept for layer in image.layers}
        freed = {hex_of(layer) for image in done.images for layer in image.layers}
        for path in list(_leftovers(store, needed)):
            if path.name in freed or max(0, now - path.lstat().st_mtime) >= ages.leftovers:
                if path.parent.name == "layers" and layers.is_folder(path):
                    done.bytes += store.layer_size(f"sha256:{path.name}")
                discard(path)
        for link in list(store.root.glob("built/*")):
            digest = str(link.readlink())
            if not (store.has_layer(digest) or store.image_folder(digest).is_dir()):
                discard(link)
        for folder in claims.abandoned(store.root):
            discard(folder)
    return done

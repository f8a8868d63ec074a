"""Shows that an image is what its digest says, and that its sources give that digest."""

import filecmp
from pathlib import Path

from potluck.images import layers
from potluck.images.build import build
from potluck.images.progress import progress_bar
from potluck.images.recipe import Recipe
from potluck.images.store import Image, Store


def _same(a: Path, b: Path) -> bool:
    if a.is_symlink() or b.is_symlink():
        return a.is_symlink() and b.is_symlink() and a.readlink() == b.readlink()
    if a.stat().st_mode != b.stat().st_mode:
        return False
    return a.is_dir() or a.samefile(b) or filecmp.cmp(a, b, shallow=False)


def _damaged_layers(image: Image) -> list[str]:
    store = image.store
    with progress_bar(f"Hashing {image.name}") as advance:
        return [
            layer
            for layer in image.layers
            if layers.measure(store.layer_tree(layer), advance)[0] != layer
        ]


def find_damage(image: Image) -> list[str]:
    """Hash every layer again, and compare the root filesystem with the layers."""
    trees = map(image.store.layer_tree, image.layers)
    expected = {image.rootfs / name: path for name, path in layers.merged(trees).items()}
    found = set(layers.entries(image.rootfs))
    return [
        *(f"the layer {layer} has changed" for layer in _damaged_layers(image)),
        *(f"{path} was added or removed" for path in sorted(found ^ expected.keys())),
        *(
            f"{path} has changed"
            for path in sorted(found & expected.keys())
            if not _same(expected[path], path)
        ),
    ]


def remove_damage(image: Image) -> None:
    """Lay the image out again, or remove its damaged layers and every image that has one."""
    store = image.store
    with store.workspace() as workspace:
        damaged = set(_damaged_layers(image))
        for other in store.images():
            if other == image or damaged & {*other.layers}:
                store.discard(workspace, other.folder)
        for layer in damaged:
            store.discard(workspace, store.layer_tree(layer).parent)
        if not damaged:
            store.add_config(workspace, image.config_bytes)


def rebuilt_digest(recipe: Recipe, store: Store) -> str:
    """Build from nothing in another folder, fetching the packages again."""
    with store.workspace() as workspace:
        return build(recipe, Store(workspace)).digest

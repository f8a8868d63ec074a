"""Shows that an image is what its digest says, and that its sources give that digest."""

import filecmp
import tempfile
from pathlib import Path

from potluck.images import layers
from potluck.images.build import build
from potluck.images.progress import progress_bar
from potluck.images.recipe import Recipe
from potluck.images.store import Image, Store


def _same(a: Path, b: Path) -> bool:
    if a.is_symlink() or b.is_symlink():
        return a.is_symlink() and b.is_symlink() and a.readlink() == b.readlink()
    return b.is_dir() if a.is_dir() else a.samefile(b) or filecmp.cmp(a, b, shallow=False)


def find_damage(image: Image) -> list[str]:
    """Hash every layer again, and compare the root filesystem with the layers."""
    problems = []
    expected: dict[Path, Path] = {}
    with progress_bar(f"Hashing {image.name}", image.size) as advance:
        for digest in image.layers:
            tree = image.store.layer_tree(digest)
            if layers.measure(tree, advance)[0] != digest:
                problems.append(f"the layer in {tree.parent} has changed")
            expected |= {image.rootfs / p.relative_to(tree): p for p in layers.entries(tree)}
    found = set(layers.entries(image.rootfs))
    problems += [f"{path} was added or removed" for path in sorted(found ^ expected.keys())]
    problems += [
        f"{path} has changed"
        for path in sorted(found & expected.keys())
        if not _same(expected[path], path)
    ]
    return problems


def rebuilt_digest(recipe: Recipe, store: Store) -> str:
    """Build from nothing in another folder, fetching the packages again."""
    with tempfile.TemporaryDirectory(dir=store.root, prefix="rebuild-") as folder:
        return build(recipe, Store(Path(folder))).digest

"""Builds an image from its recipe, with no container engine, registry or root."""

import platform
import shutil
import subprocess
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path

from potluck import paths
from potluck.errors import ImageError
from potluck.images import claims, layers
from potluck.images.progress import progress_bar
from potluck.images.recipe import Recipe
from potluck.images.store import MOUNT_POINTS, PREFIX, Image, Store
lazy from potluck.images.packages import install

_GLIBC = "x86_64-conda-linux-gnu/sysroot/lib64"
_ALWAYS_KEPT = ["bin/bash", "lib/libreadline.so*", "lib/libtinfo*.so*", "lib/libgcc_s.so*"]
_BASE_ENVIRONMENT = {"PATH": f"{PREFIX}/bin", "HOME": "/tmp", "LANG": "C.UTF-8"}


def default_store() -> Store:
    return Store(paths.image_dir())


def ensure_image(reference: str) -> Image:
    """A stored image by its digest, or a bundled one by its name, built if need be."""
    store = default_store()
    if not reference.startswith("sha256:"):
        built = build(Recipe.named(reference), store)
        # Another home may run another version of Potluck, to which this image looks old.
        if paths.state_dir().is_dir():
            with suppress(OSError):
                claims.claim(store.root, f"newest {reference}", [built.digest])
        return built
    if image := store.get(reference):
        return image
    raise ImageError(f"the image {reference} is not on this machine; see `potluck image list`")


def find_built(recipe: Recipe, store: Store) -> Image | None:
    digest = store.built(recipe.key())
    return store.get(digest) if digest else None


def build(recipe: Recipe, store: Store) -> Image:
    if image := find_built(recipe, store):
        return image
    if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
        raise ImageError(
            f"sandbox images need Linux on x86-64, and this is {platform.system()} on "
            f"{platform.machine()}; run Potluck with `docker run --platform linux/amd64`"
        )
    with store.workspace() as workspace:
        if image := find_built(recipe, store):  # by another process, while this one waited
            return image
        prefix = workspace / "prefix"
        install(recipe, prefix, store.root / "packages")
        toolchain = store.built(recipe.toolchain_key())
        if not (toolchain and store.has_layer(toolchain)):
            tree = _select_toolchain(recipe, prefix, workspace / "toolchain")
            toolchain = store.add_layer(tree, f"Hashing the {recipe.name} toolchain")
            store.remember(recipe.toolchain_key(), toolchain)
        digests = [toolchain]
        if recipe.build_script.exists():
            tree = compile_programs(recipe, [prefix / "bin"], workspace)
            digests.append(store.add_layer(tree, f"Hashing the {recipe.name} programs"))
        environment = _BASE_ENVIRONMENT | recipe.environment
        image = store.add_image(workspace, recipe.name, digests, environment)
        store.remember(recipe.key(), image.digest)
        return image


def _select_toolchain(recipe: Recipe, prefix: Path, tree: Path) -> Path:
    keep = recipe.keep + _ALWAYS_KEPT
    for path in layers.entries(prefix):
        name = path.relative_to(prefix).as_posix()
        if layers.is_folder(path):
            continue
        if path.parent == prefix / _GLIBC:
            layers.link_into(path, tree / "lib64" / path.name)
        elif any(fnmatchcase(name, pattern) for pattern in keep) and not any(
            fnmatchcase(name, pattern) for pattern in recipe.drop
        ):
            layers.link_into(path, tree / PREFIX.lstrip("/") / name)
    for folder in ("bin", *MOUNT_POINTS):
        (tree / folder).mkdir()
    (tree / "bin/sh").symlink_to(f"{PREFIX}/bin/bash")
    return tree


def compile_programs(recipe: Recipe, tools: list[Path], workspace: Path) -> Path:
    """Run the recipe's own build script on a copy of its sources, and return its output."""
    sources = shutil.copytree(recipe.folder, workspace / "sources")
    tree = workspace / "programs"
    with progress_bar(f"Compiling the {recipe.name} image's programs"):
        done = subprocess.run(
            ["bash", recipe.build_script.name],
            cwd=sources,
            env={"PATH": ":".join([*map(str, tools), "/usr/bin", "/bin"]), "OUT": str(tree)},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            check=False,
        )
    if done.returncode != 0:
        raise ImageError(f"the programs of {recipe.name} do not compile:\n{done.stdout[-4000:]}")
    return tree

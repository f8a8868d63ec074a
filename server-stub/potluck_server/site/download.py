"""How much a new volunteer downloads."""

from collections.abc import Sequence
from contextlib import suppress

from potluck.errors import PotluckError
from potluck.images.build import default_store, find_built
from potluck.images.recipe import Recipe
from potluck.plugins import Plugins


def download_bytes(plugins: Plugins, names: Sequence[str], project_images: Sequence[str]) -> int:
    """The packages of the plugins' images, and the layers that the project's add, uncompressed."""
    store, recipes = default_store(), []
    for name in names:
        with suppress(PotluckError):
            recipes.append(Recipe.named(plugins.get(name).image))
    packages = {each["sha256"]: each.get("size", 0) for r in recipes for each in r.locked()}
    built = filter(None, (find_built(recipe, store) for recipe in recipes))
    layers = {
        layer for image in filter(None, map(store.get, project_images)) for layer in image.layers
    }
    layers -= {layer for image in built for layer in image.layers}
    return int(sum(packages.values()) + sum(map(store.layer_size, layers)))

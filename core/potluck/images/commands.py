"""`potluck image`."""

import json
from typing import Annotated

import typer

from potluck.cli import JsonOption, command_group, say
from potluck.images.build import build, default_store, ensure_image, find_built
from potluck.images.recipe import Recipe, bundled_names
from potluck.images.store import Image
from potluck.images.verify import find_damage, rebuilt_digest

app = command_group("Build and check the pinned sandbox images.")

NameArgument = Annotated[str | None, typer.Argument(help="One image. [default: all bundled ones]")]


def show(image: Image, as_json: bool, note: str = "", **more: object) -> None:
    fields = {"name": image.name, "digest": image.digest, "bytes": image.size, **more}
    line = f"{image.name:12} {image.digest} {image.size / 10**6:6.0f} MB  {note}"
    say(json.dumps(fields) if as_json else line.rstrip())


@app.command("build")
def build_images(name: NameArgument = None, as_json: JsonOption = False) -> None:
    """Build images from their lock files. An image that is up to date is left alone."""
    for each in [name] if name else bundled_names():
        show(build(Recipe.named(each), default_store()), as_json)


@app.command("list")
def list_images(name: NameArgument = None, as_json: JsonOption = False) -> None:
    """List the images on this machine."""
    store = default_store()
    current = [find_built(Recipe.named(each), store) for each in bundled_names()]
    for image in sorted(store.images(), key=lambda image: image.name):
        if name in (None, image.name):
            show(image, as_json, "current" if image in current else "", current=image in current)


@app.command()
def verify(
    name: NameArgument = None,
    rebuild: Annotated[
        bool, typer.Option(help="Also build it from nothing in another folder, and compare.")
    ] = True,
    as_json: JsonOption = False,
) -> None:
    """Check that an image's files match its digest, and that its sources give that digest."""
    failed = False
    for each in [name] if name else bundled_names():
        image = ensure_image(each)
        problems = find_damage(image)
        if rebuild and each in bundled_names():
            digest = rebuilt_digest(Recipe.named(each), image.store)
            if digest != image.digest:
                problems.append(f"a fresh build gives {digest}")
        note = "; ".join(problems[:5]) or "verified"
        show(image, as_json, note, verified=not problems, problems=problems)
        failed |= bool(problems)
    raise typer.Exit(int(failed))


@app.command()
def lock(name: str) -> None:
    """For maintainers: lock an image to the newest packages that its recipe allows."""
    from potluck.images.packages import write_lock

    recipe = Recipe.named(name)
    write_lock(recipe)
    say(f"Wrote {recipe.lock_file}")

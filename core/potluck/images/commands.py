"""`potluck image`."""

import json
import time
from contextlib import closing
from importlib.metadata import entry_points
from typing import Annotated, Any

import typer
import typer.core
import typer.main

from potluck.cli import JsonOption, command_group, say
from potluck.errors import InputError, SandboxError
from potluck.images import claims
from potluck.images.build import build, default_store, ensure_image
from potluck.images.prune import Ages, prune, reasons_to_keep
from potluck.images.recipe import Recipe, bundled_names
from potluck.images.reference import Reference
from potluck.images.store import Image, Store
from potluck.images.verify import find_damage, rebuilt_digest, remove_damage
lazy from potluck.images.engine import prune_engine
lazy from potluck.images.packages import write_lock
lazy from potluck.images.pull import pull
lazy from potluck.images.registry import Login, Registry
lazy from potluck.sandbox.engine import find_engine

ENTRY_POINTS = "potluck.image_commands"


class _WithInstalledCommands(typer.core.TyperGroup):
    def list_commands(self, ctx: Any) -> list[str]:
        return [*super().list_commands(ctx), *sorted(entry_points(group=ENTRY_POINTS).names)]

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        for entry in entry_points(group=ENTRY_POINTS, name=cmd_name):
            single = command_group("")
            single.command(cmd_name)(entry.load())
            return typer.main.get_command(single)
        return super().get_command(ctx, cmd_name)


app = command_group("Build, check, share and prune the pinned sandbox images.")
app.info.cls = _WithInstalledCommands

NameArgument = Annotated[str | None, typer.Argument(help="One image. [default: all bundled ones]")]


def show(image: Image, as_json: bool, note: str = "", **more: object) -> None:
    fields = {"name": image.name, "digest": image.digest, "bytes": image.size, **more}
    line = f"{image.name:12} {image.digest} {image.size / 10**6:6.0f} MB  {note}"
    say(json.dumps(fields) if as_json else line.rstrip())


def _called(store: Store, text: str) -> list[Image]:
    """By name, or by the start of a digest."""
    start = "sha256:" + text.removeprefix("sha256:")
    return [
        image
        for image in store.images()
        if image.name == text or (len(start) >= 13 and image.digest.startswith(start))
    ]


def _one(store: Store, text: str) -> Image:
    if text in bundled_names():
        return ensure_image(text)
    found = _called(store, text)
    if not found:
        raise InputError(f"no image here is called {text!r}; see `potluck image list`")
    newest = [image for image in found if image.digest in claims.own(store.root, f"newest {text}")]
    if len(newest or found) > 1:
        raise InputError(f"{text!r} could be {' or '.join(image.digest for image in found)}")
    return (newest or found)[0]


@app.command("build")
def build_images(name: NameArgument = None, as_json: JsonOption = False) -> None:
    """Build images from their lock files. An image that is up to date is left alone."""
    for each in [name] if name else bundled_names():
        show(build(Recipe.named(each), default_store()), as_json)


@app.command("list")
def list_images(
    name: Annotated[str | None, typer.Argument(help="A name or digest.")] = None,
    as_json: JsonOption = False,
) -> None:
    """List the images on this machine, and why each is kept."""
    store = default_store()
    reasons = reasons_to_keep(store)
    for image in sorted(_called(store, name) if name else store.images(), key=lambda it: it.name):
        reason = reasons.get(image.digest, "")
        show(image, as_json, reason, current=reason == "current", kept=reason or None)


@app.command()
def verify(
    name: Annotated[
        str | None, typer.Argument(help="A name or digest. [default: all that are kept]")
    ] = None,
    rebuild: Annotated[
        bool, typer.Option(help="Also build a bundled image from nothing, and compare.")
    ] = True,
    repair: Annotated[
        bool, typer.Option("--repair", help="Mend a damaged image, or remove what is damaged.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Check that an image's files match its digest, and that its sources give that digest."""
    store, failed = default_store(), False
    others = (digest for digest, why in reasons_to_keep(store).items() if why != "current")
    for each in [name] if name else [*bundled_names(), *filter(store.get, others)]:
        if not name and each not in bundled_names() and not store.get(each):
            continue  # it had a layer that a repair has just removed
        image = _one(store, each)
        problems, note = find_damage(image), "verified"
        if problems and repair:
            remove_damage(image)
            if each not in bundled_names() and not store.get(image.digest):
                say(
                    f"{image.digest} was damaged, and is removed. A daemon downloads it again "
                    "when it restarts; otherwise pull or pack it again.",
                    error=True,
                )
                failed = True
                continue
            image = _one(store, each)
            problems, note = find_damage(image), "repaired"
        if problems and not repair:
            say(f"`potluck image verify {each} --repair` mends it.", error=True)
        if rebuild and each in bundled_names():
            digest = rebuilt_digest(Recipe.named(each), store)
            if digest != image.digest:
                problems.append(f"a fresh build gives {digest}")
        note = "; ".join(problems[:5]) or note
        show(image, as_json, note, verified=not problems, problems=problems)
        failed |= bool(problems)
    raise typer.Exit(int(failed))


@app.command()
def push(
    name: Annotated[str, typer.Argument(help="A name or digest.")],
    address: Annotated[str, typer.Argument(help="HOST/REPOSITORY[:TAG]")],
    as_json: JsonOption = False,
) -> None:
    """Upload an image to an OCI registry.

    To log in, set POTLUCK_REGISTRY_USER and POTLUCK_REGISTRY_PASSWORD.
    """
    reference = Reference.parse(address)
    if reference.digest:
        raise InputError("leave the digest out of the address: the image decides it")
    image = _one(default_store(), name)
    with closing(Registry(reference, Login.from_environment())) as registry:
        pushed = f"{reference.place}@{registry.push(image, reference.tag)}"
    show(image, as_json, pushed, reference=pushed)


@app.command("pull")
def pull_image(
    address: Annotated[str, typer.Argument(help="HOST/REPOSITORY[:TAG][@sha256:DIGEST]")],
    as_json: JsonOption = False,
) -> None:
    """Download an image from an OCI registry. This does not approve it."""
    reference, store = Reference.parse(address), default_store()
    with closing(Registry(reference, Login.from_environment())) as registry:
        manifest = registry.find(reference.digest, reference.tag)
        purpose = f"pulled from {reference.place}"
        claims.claim(store.root, purpose, [manifest.pin], keep_earlier=True)
        image = pull(store, registry, manifest)
        claims.claim(store.root, purpose, [manifest.pin])
    show(image, as_json)


@app.command("prune")
def prune_images(
    names: Annotated[
        list[str] | None, typer.Argument(help="Images that this home no longer wants.")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would go.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Remove the images and layers that no home and no running process needs."""
    store = default_store()
    given_up = {_one(store, name).digest for name in names or ()}
    done = prune(store, Ages(), time.time(), given_up=given_up, dry_run=dry_run)
    tags = []
    if not dry_run:
        try:
            tags = prune_engine(find_engine().host, store)
        except SandboxError as error:
            say(f"No container engine was pruned ({error}).", error=True)
    if as_json:
        removed = [image.digest for image in done.images]
        kept = {image.digest: reason for image, reason in done.kept.items()}
        say(json.dumps({"removed": removed, "kept": kept, "bytes": done.bytes, "engine": tags}))
        return
    verb = "Would remove" if dry_run else "Removed"
    for image, reason in done.kept.items():
        say(f"Kept {image.name} {image.digest}: {reason}")
    for each in (*(f"{image.name} {image.digest}" for image in done.images), *tags):
        say(f"{verb} {each}")
    say(f"{verb} {done.bytes / 10**6:,.0f} MB of layers.")


@app.command()
def lock(name: str) -> None:
    """For maintainers: lock an image to the newest packages that its recipe allows."""
    recipe = Recipe.named(name)
    write_lock(recipe)
    say(f"Wrote {recipe.lock_file}")

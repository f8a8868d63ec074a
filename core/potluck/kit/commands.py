"""`potluck plugin`."""

import json
import re
import shlex
import sys
from importlib.util import find_spec
from pathlib import Path
from string import Template
from typing import Annotated

import typer

from potluck import __version__
from potluck.cli import JsonOption, command_group, say
from potluck.errors import InputError
from potluck.plugins import Plugins
from potluck.sandbox import Sandboxes

TEMPLATE = Path(__file__).parent / "template"

app = command_group("List plugins, or start a new one.")


def _describe(plugins: Plugins, name: str) -> dict[str, str]:
    source = plugins.installed[name].dist
    found = {"name": name, "package": f"{source.name} {source.version}" if source else ""}
    try:
        plugin = plugins.get(name)
        summary = (type(plugin).__doc__ or "").strip().partition("\n")[0]
        return found | {"tier": plugin.tier, "image": plugin.image, "summary": summary}
    except (InputError, AttributeError) as error:
        return found | {"error": str(error)}


@app.command("list")
def list_plugins(as_json: JsonOption = False) -> None:
    """Show the installed plugins, and what is wrong with any that does not load."""
    plugins = Plugins(Sandboxes())
    described = [_describe(plugins, name) for name in sorted(plugins.installed)]
    if as_json:
        say(json.dumps(described))
        return
    rows = [("NAME", "TIER", "IMAGE", "PACKAGE", "")] + [
        (
            each["name"],
            each.get("tier", "BROKEN"),
            each.get("image", "-"),
            each["package"],
            each.get("error") or each["summary"],
        )
        for each in described
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        say("  ".join(map(str.ljust, row, widths, strict=True)).rstrip())


@app.command()
def new(
    name: Annotated[str, typer.Argument(help="Lower-case words, joined by - or _.")],
    folder: Annotated[
        Path | None, typer.Option("--dir", help="Where to put it. [default: ./potluck-NAME]")
    ] = None,
) -> None:
    """Write a working plugin with its tests, ready to install and change."""
    if not re.fullmatch(r"[a-z][a-z0-9]*([_-][a-z0-9]+)*", name) or len(name) > 32:
        raise InputError(
            f"{name!r} cannot name a plugin: start with a letter, and use at most 32 lower-case "
            "letters and digits, with - or _ between words"
        )
    package = "potluck_" + name.replace("-", "_")
    if name in Plugins(Sandboxes()).installed or find_spec(package):
        raise InputError(f"the name {name} is taken by something that is installed")
    folder = folder or Path(f"potluck-{name}")
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} exists already; choose another folder with --dir")
    words = {
        "name": name,
        "package": package,
        "plugin_class": re.sub("[_-]", "", name.title()) + "Plugin",
        "version": __version__,
    }
    for source in TEMPLATE.rglob("*.template"):
        relative = source.relative_to(TEMPLATE).with_suffix("").as_posix()
        target = folder / relative.replace("package/", f"{package}/")
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_text(Template(source.read_text("utf-8")).substitute(words), "utf-8")
    python, place = shlex.quote(sys.executable), shlex.quote(str(folder.resolve()))
    say(
        f"Wrote {folder}. Next:\n"
        f"  {python} -m pip install -e {place} pytest\n"
        f"  {python} -m pytest {place}\n"
        f"  potluck demo --plugin {name}"
    )

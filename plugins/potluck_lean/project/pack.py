"""Makes a pinned image of a built project: toolchain, dependencies, checker, project."""

import hashlib
import shutil
from collections.abc import Callable, Iterable
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path

from potluck.errors import ImageError, InputError
from potluck.images import layers
from potluck.images.build import build, compile_programs, default_store
from potluck.images.recipe import Recipe
from potluck.images.store import PREFIX, Image, Store
from potluck.text import read_text
from potluck_lean.project.choices import Choices
from potluck_lean.project.lake import BUILT, Project
lazy from potluck.images.packages import install

_MODULE_FILES = ("*.olean", "*.olean.private", "*.olean.server", "*.ir", "*.ir.sig")
_LIBRARIES = ("*.so", "*.so.*")

Files = dict[str, Path]
"""Sources by their path in the image."""


def _files(folder: Path, place: str, patterns: Iterable[str]) -> Files:
    """A link out of the folder is left behind, so that it cannot bring a private file along."""
    return {
        f"{place}/{file.relative_to(folder).as_posix()}": file
        for file in layers.entries(folder)
        if any(fnmatchcase(file.name, pattern) for pattern in patterns)
        and file.is_file()
        and file.resolve().is_relative_to(folder.resolve())
    }


def _stamp(files: Files) -> str:
    facts = [(name, str(f), f.stat().st_size, f.stat().st_mtime_ns) for name, f in files.items()]
    return hashlib.sha256(repr(facts).encode()).hexdigest()


def _copy(files: Files, tree: Path) -> Path:
    # Copies, not links: Lake rewrites its outputs in place.
    for name, source in files.items():
        (target := tree / name.lstrip("/")).parent.mkdir(parents=True, exist_ok=True)
        target.unlink(missing_ok=True)
        shutil.copy(source, target)
    return tree


def _layer(store: Store, title: str, key: str, make: Callable[[], Path]) -> str:
    digest = store.built(key)
    if not (digest and store.has_layer(digest)):
        digest = store.add_layer(make(), f"Packing the {title}")
        store.remember(key, digest)
    return digest


def _written_by(olean: Path) -> str:
    """The version and commit of the Lean that wrote a compiled module, from its header."""
    with olean.open("rb") as file:
        header = file.read(80).decode("latin-1")
    # A toolchain's own library is compiled by the stage before it, which calls itself `-pre`.
    version, commit = header[7:40].rstrip("\0").removesuffix("-pre"), header[40:].rstrip("\0")
    return f"Lean {version} {commit[:12]}".rstrip()


def _choose_toolchain(project: Project, bundled: Image, given: Path | None) -> Path | None:
    """The toolchain that built the project, or None when that is the bundled one."""
    built_by = _written_by(next((project.root / BUILT).rglob("*.olean")))
    named = project.root / "lean-toolchain"
    name = read_text(named).strip() if named.exists() else ""
    from_elan = Path.home() / ".elan/toolchains" / name.replace("/", "--").replace(":", "---")
    ours = bundled.rootfs / PREFIX.lstrip("/")
    for toolchain in [given] if given else [from_elan, ours]:
        library = toolchain / "lib/lean/Init.olean"
        # conda-forge's library names no commit, so there the version has to do.
        if library.exists() and f"{built_by} ".startswith(f"{_written_by(library)} "):
            return None if toolchain == ours else toolchain.resolve()
    raise InputError(
        f"the project was built by {built_by}, which is not in {given or from_elan}. Give the "
        "folder that `lean --print-prefix` prints there, as --toolchain or in potluck.toml"
    )


def _own_toolchain(
    store: Store, workspace: Path, bundled: Image, toolchain: Path
) -> tuple[str, str]:
    """Layers for another toolchain on the bundled C library, and for the checker built with it."""
    files = _files(toolchain / "lib/lean", f"{PREFIX}/lib/lean", _MODULE_FILES + _LIBRARIES)
    recipe = Recipe.named("lean")

    def base_and_toolchain() -> Path:
        base, tree = store.layer_tree(bundled.layers[0]), workspace / "toolchain"
        for path in layers.entries(base):
            name = f"/{path.relative_to(base).as_posix()}"
            if not name.startswith((f"{PREFIX}/lib/lean/", f"{PREFIX}/bin/l")):
                layers.link_into(path, tree / path.relative_to(base))
        return _copy(files, tree)

    def checker() -> Path:
        install(recipe, workspace / "prefix", store.root / "packages")
        (tools := workspace / "tools").mkdir()
        (tools / "lean").symlink_to(toolchain / "bin/lean")
        try:
            return compile_programs(recipe, [tools, workspace / "prefix/bin"], workspace)
        except ImageError as error:
            version = _written_by(toolchain / "lib/lean/Init.olean")
            raise ImageError(
                f"the checker does not support {version} ({toolchain}): {error}"
            ) from None

    return (
        _layer(store, "toolchain", _stamp(files) + recipe.toolchain_key(), base_and_toolchain),
        _layer(store, "checker", _stamp(files) + recipe.key(), checker),
    )


def pack(project: Project, toolchain: Path | None = None) -> Image:
    """Of the project's folder, only compiled modules go in. Unchanged layers are reused."""
    store = default_store()
    bundled = build(Recipe.named("lean"), store)
    chosen = toolchain or Choices.of(project.root).toolchain
    toolchain = _choose_toolchain(project, bundled, chosen and project.root / chosen.expanduser())
    search_path = [bundled.environment["LEAN_PATH"]]
    with store.workspace() as workspace:

        def packages_layer(title: str, packages: Iterable[Path]) -> list[str]:
            files: Files = {}
            for number, package in enumerate(packages):
                search_path.append(f"/{title}/{number}")
                files |= _files(package / BUILT, search_path[-1], _MODULE_FILES)
            copy = partial(_copy, files, workspace / title)
            return [_layer(store, title, _stamp(files), copy)] if files else []

        base, checker = (
            _own_toolchain(store, workspace, bundled, toolchain) if toolchain else bundled.layers
        )
        digests = [
            base,
            *packages_layer("dependencies", project.dependencies),
            checker,
            *packages_layer("project", project.own),
        ]
        environment = bundled.environment | {"LEAN_PATH": ":".join(search_path)}
        return store.add_image(workspace, "lean-project", digests, environment)

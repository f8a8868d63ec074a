"""Reads what `lake build` left in a project. Lake itself is never run."""

import json
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from potluck.errors import InputError
from potluck.records import files_under
from potluck.text import read_text

BUILT = Path(".lake/build/lib/lean")
_SETUPS = Path(".lake/build/ir")


@dataclass(frozen=True)
class Module:
    name: str
    source: Path
    compiled: Path
    options: tuple[tuple[str, str], ...]
    imports: frozenset[str]
    """Direct and indirect, the toolchain's own aside."""

    def uses_sorry(self) -> bool:
        """Whether its compiled terms name `sorryAx`, whatever its text or its warnings say."""
        parts = self.compiled.parent.glob(f"{self.compiled.name}*")
        return any(b"sorryAx" in part.read_bytes() for part in parts)


@dataclass(frozen=True)
class Project:
    root: Path
    own: tuple[Path, ...]
    """The root, and the packages inside it that it requires by path."""
    dependencies: tuple[Path, ...]

    @classmethod
    def at(cls, root: Path) -> Project:
        root = root.resolve()
        if not is_project(root):
            raise InputError(f"{root} is not a Lake project: it has no lakefile")
        if not (root / BUILT).is_dir():
            raise InputError(f"{root} is not built; run `lake build` in it")
        manifest = _read_json(root / "lake-manifest.json")
        own = [root]
        dependencies: list[Path] = []
        for package in manifest.get("packages", []):
            fetched = Path(
                manifest.get("packagesDir", ".lake/packages"), package["name"].strip("«»")
            )
            folder = (
                root / (package.get("dir") or fetched / (package.get("subDir") or ""))
            ).resolve()
            is_own = package.get("type") == "path" and folder.is_relative_to(root)
            (own if is_own else dependencies).append(folder)
        return cls(root, tuple(own), tuple(dependencies))

    def modules(self) -> list[Module]:
        """The project's own built modules, each after those that it imports."""
        modules = [module for package in self.own for module in _modules_of(package)]
        return sorted(modules, key=lambda module: (len(module.imports), module.name))

    def name_of(self, file: Path) -> str:
        return file.relative_to(self.root).as_posix()

    def sources(self) -> list[Path]:
        return [file for file in files_under(self.root, (".lean",)) if file.stem != "lakefile"]


def is_project(path: Path) -> bool:
    return any((path / name).is_file() for name in ("lakefile.toml", "lakefile.lean"))


def _read_json(path: Path) -> Any:
    try:
        return json.loads(read_text(path))
    except ValueError as error:
        raise InputError(f"{path}: {error}; run `lake build` again") from None


def _option_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def _modules_of(package: Path) -> list[Module]:
    by_name: defaultdict[str, list[Path]] = defaultdict(list)
    for file in files_under(package, (".lean",)):
        by_name[file.name].append(file)
    modules = []
    for path in (package / _SETUPS).rglob("*.setup.json"):
        relative = path.relative_to(package / _SETUPS).with_suffix("").with_suffix(".lean")
        sources = [
            file
            for file in by_name[relative.name]
            if file.parts[-len(relative.parts) :] == relative.parts
        ]
        compiled = package / BUILT / relative.with_suffix(".olean")
        if not (sources and compiled.exists()):
            continue  # left behind by a module that has been removed
        setup = _read_json(path)
        options = {"autoImplicit": True, **setup.get("options", {})}
        modules.append(
            Module(
                setup["name"],
                min(sources, key=lambda file: len(file.parts)),
                compiled,
                tuple((name, _option_text(value)) for name, value in options.items()),
                frozenset(setup.get("importArts", {})),
            )
        )
    return modules

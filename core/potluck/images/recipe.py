"""An image's sources: `image.toml`, the lock of its packages, and the programs that it runs."""

import hashlib
import json
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from potluck.errors import InputError

BUILDER_VERSION = 1
"""Raise it when the same sources would build differently, so that cached builds are not reused."""


def sources_dir() -> Path:
    """Package data in a wheel, and the checkout's own `images/` in an editable install."""
    packaged = Path(__file__).parent / "sources"
    return packaged if packaged.is_dir() else Path(__file__).parents[3] / "images"


def bundled_names() -> list[str]:
    return sorted(recipe.parent.name for recipe in sources_dir().glob("*/image.toml"))


def package_folder(package: dict[str, Any]) -> str:
    """Its name in the package cache."""
    return "{name}-{version}-{build}".format(**package)


def _fingerprint(*values: object) -> str:
    return hashlib.sha256(json.dumps([BUILDER_VERSION, *values]).encode()).hexdigest()


@dataclass(frozen=True)
class Recipe:
    folder: Path
    packages: list[str]
    """conda-forge match specs, from which `potluck image lock` writes the lock."""
    keep: list[str]
    """Patterns for the files of the installed prefix that go into the image."""
    drop: list[str]
    environment: dict[str, str]

    @classmethod
    def named(cls, name: str) -> Recipe:
        if name not in bundled_names():
            raise InputError(f"no image named {name!r}; there are: {', '.join(bundled_names())}")
        folder = sources_dir() / name
        return cls(folder, **tomllib.loads((folder / "image.toml").read_text()))

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def lock_file(self) -> Path:
        return self.folder / "lock.json"

    @property
    def build_script(self) -> Path:
        return self.folder / "build.sh"

    def locked(self) -> list[dict[str, Any]]:
        packages: list[dict[str, Any]] = json.loads(self.lock_file.read_text())
        return packages

    def toolchain_key(self) -> str:
        return _fingerprint(self.locked(), self.keep, self.drop)

    def key(self) -> str:
        return _fingerprint(
            [
                (str(file.relative_to(self.folder)), hashlib.sha256(file.read_bytes()).hexdigest())
                for file in sorted(self.folder.rglob("*"))
                if file.is_file() and "__pycache__" not in file.parts
            ]
        )

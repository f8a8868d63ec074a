"""`potluck.toml` in a project's folder: which sorries to serve, and on what they may rest."""

import tomllib
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict

from potluck.errors import InputError
from potluck.records import validate
from potluck.text import read_text

FILE = "potluck.toml"

Trait = Literal["path", "name", "attribute"]


class Filter(BaseModel):
    """Shell-style patterns. A path also matches everything under it."""

    model_config = ConfigDict(extra="forbid")

    paths: tuple[str, ...] = ()
    names: tuple[str, ...] = ()
    attributes: tuple[str, ...] = ()

    def patterns(self, kind: Trait) -> Sequence[str]:
        paths = [path.removeprefix("./").rstrip("/") for path in self.paths]
        below = [f"{path}/*" for path in paths]
        return {"path": paths + below, "name": self.names, "attribute": self.attributes}[kind]


class Choices(BaseModel):
    model_config = ConfigDict(extra="forbid")

    toolchain: Path | None = None
    allow_axioms: tuple[str, ...] = ()
    include: Filter = Filter()
    exclude: Filter = Filter()

    @classmethod
    def of(cls, root: Path) -> Choices:
        if not (file := root / FILE).exists():
            return cls()
        try:
            return validate(cls, tomllib.loads(read_text(file)))
        except (tomllib.TOMLDecodeError, InputError) as error:
            raise InputError(f"{file}: {str(error).removeprefix(f'{file}: ')}") from None

    def why_not(self, kind: Trait, values: Sequence[str]) -> str | None:
        included = self.include.patterns(kind)
        if included and not _matches(values, included):
            return f"{FILE} does not include its {kind}"
        if _matches(values, self.exclude.patterns(kind)):
            return f"{FILE} excludes its {kind}"
        return None


def _matches(values: Sequence[str], patterns: Sequence[str]) -> bool:
    return any(fnmatchcase(value, pattern) for value in values for pattern in patterns)

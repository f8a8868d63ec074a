"""`potluck.toml` in a project's folder: which sorries to serve, and on what they may rest."""

import tomllib
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from pydantic import BaseModel, ConfigDict

from potluck.errors import InputError
from potluck.records import validate
from potluck.text import read_text

FILE = "potluck.toml"


class Filter(BaseModel):
    """Shell-style patterns. A path also matches everything under it."""

    model_config = ConfigDict(extra="forbid")

    paths: tuple[str, ...] = ()
    names: tuple[str, ...] = ()
    attributes: tuple[str, ...] = ()

    def matches(self, path: str, name: str, attributes: Sequence[str]) -> dict[str, bool]:
        """For each kind of pattern that is given, whether one matches."""
        given = {
            "path": ([path], [*self.paths, *(f"{p.rstrip('/')}/*" for p in self.paths)]),
            "name": ([name], self.names),
            "attribute": (attributes, self.attributes),
        }
        return {
            kind: any(fnmatchcase(value, pattern) for value in values for pattern in patterns)
            for kind, (values, patterns) in given.items()
            if patterns
        }


class Choices(BaseModel):
    model_config = ConfigDict(extra="forbid")

    toolchain: Path | None = None
    allow_axioms: tuple[str, ...] = ()
    include: Filter = Filter()
    exclude: Filter = Filter()

    @classmethod
    def of(cls, root: Path) -> "Choices":
        if not (file := root / FILE).exists():
            return cls()
        try:
            return validate(cls, tomllib.loads(read_text(file)))
        except (tomllib.TOMLDecodeError, InputError) as error:
            raise InputError(f"{file}: {str(error).removeprefix(f'{file}: ')}") from None

    def why_not(self, path: str, name: str, attributes: Sequence[str]) -> str | None:
        for kind, matched in self.include.matches(path, name, attributes).items():
            if not matched:
                return f"{FILE} does not include its {kind}"
        for kind, matched in self.exclude.matches(path, name, attributes).items():
            if matched:
                return f"{FILE} excludes its {kind}"
        return None

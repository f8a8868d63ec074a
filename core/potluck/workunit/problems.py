"""What is wrong with a document, and where."""

from collections.abc import Iterable
from dataclasses import dataclass

from potluck.errors import InputError


@dataclass(frozen=True)
class Problem:
    path: str
    """A place in the JSON, such as `arms/0/units`. Empty for the whole document."""
    message: str
    is_warning: bool = False
    """The format allows it, but it is unlikely to be meant."""

    def __str__(self) -> str:
        return f"{self.path or '<root>'}: {self.message}"


class DocumentError(InputError, ValueError):
    """Holds every problem found, and prints one a line."""

    def __init__(self, problems: Iterable[Problem]) -> None:
        self.problems = list(problems)
        super().__init__("\n".join(map(str, self.problems)))


class BenchmarkError(DocumentError):
    """A benchmark, or a unit that it names, is invalid."""


class BindingError(DocumentError):
    """An A2A or MCP envelope is malformed, or was altered."""

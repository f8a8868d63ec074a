"""Calls a plugin's own Python functions inside a sandbox."""

import inspect
import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from typing import Any, cast

from potluck.errors import InputError, LimitError
from potluck.sandbox import frames, python_runner
from potluck.sandbox.base import Limits, Program
from potluck.sandbox.pool import Sandboxes
from potluck.text import shorten

MAX_SOURCE_BYTES = 120_000
"""The source travels as one command argument, which Linux caps at 128 KiB."""


@dataclass(frozen=True)
class Python:
    """Runs a module-level function in the image, with JSON for its arguments and result.

    The function's module may import what the image holds, and modules of its own package, written
    `from package.module import name`. A `ValueError` there is an `InputError` here; any other
    exception, like a limit, is a `LimitError`.
    """

    sandboxes: Sandboxes
    seconds: float = 30
    limits: Limits = Limits()  # noqa: RUF009 (it is immutable)
    image: str = "python"

    def call[**Arguments, Result](
        self,
        function: Callable[Arguments, Result],
        *args: Arguments.args,
        **kwargs: Arguments.kwargs,
    ) -> Result:
        """Use a warm process, which later calls share. Only for code that treats input as data."""
        program, request = self._prepare(function, args, kwargs)
        (reply,) = self.sandboxes.call(program, [request], seconds=self.seconds)
        return cast(Result, _result(json.loads(reply)))

    def call_once[**Arguments](
        self,
        function: Callable[Arguments, object],
        *args: Arguments.args,
        **kwargs: Arguments.kwargs,
    ) -> Any:
        """Use a fresh sandbox, for a function that runs a stranger's code.

        That code can answer in the function's place, so check the result like any other input.
        """
        program, request = self._prepare(function, args, kwargs)
        done = self.sandboxes.run(program, frames.pack([request]), seconds=self.seconds)
        try:
            (reply,) = frames.unpack(done.stdout.removeprefix(frames.pack([])))
            answer = dict(json.loads(reply))
        except ValueError, TypeError, RecursionError:
            last_words = done.stderr[-600:].decode(errors="replace").strip()
            raise LimitError(
                f"ended with exit code {done.exit_code} and no answer. {last_words}".strip()
            ) from None
        return _result(answer)

    def _prepare(
        self, function: Callable[..., object], args: object, kwargs: object
    ) -> tuple[Program, bytes]:
        request = json.dumps([function.__module__, function.__name__, args, kwargs])
        return Program(self.image, _command(function.__module__), self.limits), request.encode()


def _result(answer: dict[str, Any]) -> Any:
    for key, error in (("invalid", InputError), ("failed", LimitError)):
        if key in answer:
            raise error(shorten(str(answer[key]).encode(errors="replace").decode(), 2000))
    return answer.get("result")


def _sources(module: str) -> dict[str, str]:
    """The module's source, after that of each module in its package that it imports."""
    source = inspect.getsource(import_module(module))
    package = re.escape(module.partition(".")[0])
    found: dict[str, str] = {}
    for imported in re.findall(
        rf"^(?:lazy )?from ({package}\.[\w.]+) import", source, re.MULTILINE
    ):
        found |= _sources(imported)
    return found | {module: source}


@cache
def _command(module: str) -> tuple[str, ...]:
    sources = json.dumps(_sources(module))
    if len(sources) > MAX_SOURCE_BYTES:
        raise InputError(f"{module} and its imports exceed {MAX_SOURCE_BYTES:,} bytes of source")
    return ("python", "-P", "-c", inspect.getsource(python_runner), sources)

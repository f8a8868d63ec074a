"""The host's side of running validators. The code under test can write the sandbox's answer."""

import base64
import shlex
from dataclasses import dataclass

from pydantic import TypeAdapter, ValidationError

from potluck.errors import InputError, LimitError
from potluck.sandbox import Limits, Python, Sandboxes
from potluck.text import printable
from potluck_patch import runner, terms
from potluck_patch.task import Task

DEFAULT_SECONDS = 120
MAX_SECONDS = 600
MAX_HIDDEN_TESTS = 100_000

_RESULTS = TypeAdapter(list[tuple[int, str]])
_COUNTS = TypeAdapter(tuple[int, int])


@dataclass(frozen=True)
class Run:
    failure: str
    """Empty when every validator passed."""
    log: str


@dataclass(frozen=True)
class Validators:
    sandboxes: Sandboxes
    task: Task
    image: str
    memory_mb: int
    seconds: float = MAX_SECONDS

    @property
    def _python(self) -> Python:
        contract, usual = self.task.terms, Limits()
        resources = contract.requirements.resources
        limits = Limits(
            memory_mb=max(usual.memory_mb, self.memory_mb),
            tmp_mb=max(usual.tmp_mb, min(int(resources.disk_mb_min), self.memory_mb)),
        )
        seconds = min(contract.budget.wall_seconds or DEFAULT_SECONDS, self.seconds)
        return Python(self.sandboxes, seconds, limits, self.image)

    @property
    def _binaries(self) -> dict[str, str]:
        return {path: base64.b64encode(data).decode() for path, data in self.task.binaries.items()}

    def run(self, files: dict[str, str]) -> Run:
        names, commands = zip(*terms.commands(self.task.terms), strict=True)
        try:
            results = _RESULTS.validate_python(
                self._python.call_once(runner.run_validators, files, self._binaries, [*commands])
            )
        except InputError, ValidationError:
            results = []
        log = ""
        for name, command, (code, output) in zip(names, commands, results, strict=False):
            output = printable(output[-runner.OUTPUT_BYTES :].encode(errors="replace").decode())
            log += f"$ {shlex.join(command)}\n{output}\n"
            if code:
                return Run(f"the validator {name!r} exited with {code}:\n{output[-3000:]}", log)
        return Run("" if len(results) == len(commands) else "the validators did not finish", log)

    def run_hidden(self, files: dict[str, str], tests: dict[str, str]) -> tuple[int, int]:
        """Only two numbers leave this sandbox, since any text from it could quote the tests."""
        try:
            passed, total = _COUNTS.validate_python(
                self._python.call_once(runner.run_hidden_tests, files, self._binaries, tests)
            )
        except InputError, ValidationError, LimitError:
            raise LimitError("the hidden tests did not finish") from None
        return (passed, total) if 0 <= passed <= total <= MAX_HIDDEN_TESTS else (0, 0)

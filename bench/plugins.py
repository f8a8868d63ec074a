"""Times each bundled plugin's `verify` and `replay` on a small and a large unit.

Usage: python bench/plugins.py [PLUGIN ...]      POTLUCK_SANDBOX picks the back end.
"""

import json
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial

from potluck.plugins import Plugins
from potluck.sandbox import Sandboxes
from potluck.seam import Candidate, Verdict, WorkUnit
from potluck_capset.search import search
from potluck_patch import diffs
from potluck_patch.plugin import PatchPlugin

TARGET_MS = 20
RUNS, SECONDS = 30, 2
FRESH = {("capset", "verify"), ("patch", "verify"), ("patch", "replay")}
"""These run a stranger's code, so each call has a new sandbox and none is warm."""

Case = tuple[str, dict, str]
"""A description, a unit's spec, and a right answer."""


def identity() -> Iterator[Case]:
    yield "x^4 + 4y^4", {"polynomial": "x^4 + 4y^4"}, "(x^2 + 2x*y + 2y^2)(x^2 - 2x*y + 2y^2)"
    big = "(a + b + c + d + 1)"
    yield "4,845 terms", {"polynomial": f"{big}^16 - 1"}, f"({big}^8 - 1)({big}^8 + 1)"


def capset() -> Iterator[Case]:
    for dimension in (4, 10):
        size, program = search(dimension, seconds=1, seed=0)
        yield f"{size} points, n = {dimension}", {"dimension": dimension}, program


def formalize() -> Iterator[Case]:
    yield "one clause", {"english": "Small."}, "∀ n : Nat, n ≤ n * n"
    clauses = " ∧ ".join(f"a * {n} + b ≤ (a + b) * {n + 1}" for n in range(100))
    yield "100 clauses", {"english": "Large."}, f"∀ a b : Nat, {clauses}"


def patch() -> Iterator[Case]:
    contract = json.loads((PatchPlugin.examples / "units/1-touching.json").read_text())
    contract["validators"][0]["command"] = ["python", "-m", "pytest", "-q"]
    for modules in (0, 200):
        paths = ("spans.py", "tests/test_spans.py")
        files = {path: (PatchPlugin.examples / path).read_text() for path in paths}
        tests = "".join(
            f"def test_{n}():\n    assert overlap((0, 9), (1, {n + 2}))\n" for n in range(5)
        )
        files |= {
            f"tests/test_{n}.py": f"from spans import overlap\n{tests}" for n in range(modules)
        }
        diff = diffs.make(files, {"spans.py": files["spans.py"].replace("<=", "<")})
        yield f"{2 + 5 * modules:,} tests", {"contract": contract, "files": files}, diff


def median_ms(check: Callable[[], Verdict]) -> float:
    times: list[float] = []
    while len(times) < 3 or (len(times) < RUNS and sum(times) < SECONDS):
        started = time.perf_counter()
        verdict = check()
        times.append(time.perf_counter() - started)
        assert verdict.accepted, verdict.reason
    return statistics.median(times) * 1000


def main() -> None:
    domains = {each.__name__: each for each in (identity, capset, formalize, patch)}
    with Sandboxes() as sandboxes:
        plugins = Plugins(sandboxes)
        print(f"Medians under {sandboxes.backend('python').name}.")
        print(f"{'plugin':10}{'unit':22}{'check':8}{'ms':>9}  target")
        for name in sys.argv[1:] or domains:
            for index, (label, spec, text) in enumerate(domains[name]()):
                unit = plugins.take(label, {"plugin": name, "id": "bench", "spec": spec})
                assert isinstance(unit, WorkUnit), unit
                verify = partial(plugins.verify, unit, Candidate(text=text))
                replay = partial(plugins.replay, unit, Candidate(text=text), verify().evidence)
                for kind, check in (("verify", verify), ("replay", replay)):
                    ms = median_ms(check)
                    note = f"under {TARGET_MS}: {'met' if ms < TARGET_MS else 'MISSED'}"
                    note = "none: a new sandbox" if (name, kind) in FRESH else note
                    print(f"{name:10}{label:22}{kind:8}{ms:9.2f}  {'' if index else note}".rstrip())


if __name__ == "__main__":
    main()

"""Times `potluck workunit benchmark` on arms that are each one long chain.

Usage: python bench/workunit.py [UNITS_AN_ARM ...]
"""

import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.documents import chained_benchmark

TARGET_UNITS, TARGET_SECONDS = 5000, 3


def measure(size: int, dependents_first: bool) -> tuple[float, float]:
    """The whole command's wall and CPU seconds, start-up and reading included."""
    with tempfile.TemporaryDirectory() as folder:
        benchmark = chained_benchmark(Path(folder), size, dependents_first)
        Path(folder, "benchmark.json").write_text(json.dumps(benchmark))
        command = [sys.executable, "-m", "potluck", "workunit", "benchmark", "benchmark.json"]
        cpu, started = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]), time.perf_counter()
        done = subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, check=True)
        wall = time.perf_counter() - started
    assert all(arm["unit_count"] == size for arm in json.loads(done.stdout)["arms"].values())
    return wall, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - cpu


def main() -> None:
    print(f"Targets: {TARGET_UNITS:,} units an arm in under {TARGET_SECONDS} s, and linear growth.")
    print("units an arm  sorted first    wall s   CPU s   CPU µs a unit")
    for size in [int(each) for each in sys.argv[1:]] or [TARGET_UNITS, 50_000]:
        for order in ("prerequisites", "dependents"):
            wall, cpu = measure(size, order == "dependents")
            print(f"{size:12,}  {order:13} {wall:8.2f} {cpu:7.2f} {cpu / size / 5 * 1e6:15.1f}")


if __name__ == "__main__":
    main()

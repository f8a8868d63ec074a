"""Times the intake of a Lake project's files beside compiling them.

    python bench/lean_intake.py [PROJECT]

With no project, it writes files that hold ever more sorries. Both sides run on one core, and start
cold: intake includes starting its sandboxes, and the kernel's check of what is stored.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from potluck.sandbox import Sandboxes
from potluck.seam import WorkUnit
from potluck_lean.project.intake import load_project
from potluck_lean.project.lake import BUILT, Project
from potluck_lean.project.pack import pack

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support import lake_project
from support.lean import run_tool

STATEMENT = "theorem t{0} (xs : List Nat) (h : xs ≠ []) : {0} < (xs.map (· + {0})).length + {0}"
KINDS = {
    "whole proofs": STATEMENT + " := by\n  sorry\n",
    "steps": STATEMENT + " := by\n  have : 0 < xs.length := sorry\n  simpa using this\n",
}


def compare(label: str, root: Path) -> None:
    project = Project.at(root)
    pack(project)
    modules = [module for module in project.modules() if module.uses_sorry()]
    search_path = ":".join(str(p / BUILT) for p in (*project.own, *project.dependencies))
    os.environ["LEAN_PATH"] = search_path
    started = time.perf_counter()
    with tempfile.TemporaryDirectory() as out:
        for module in modules:
            options = [f"-Dweak.{name}={value}" for name, value in module.options]
            run = run_tool("lean", *options, module.source, "-o", f"{out}/m.olean", cwd=root)
            if run.returncode:
                raise subprocess.SubprocessError(run.stdout + run.stderr)
    compiling, started = time.perf_counter() - started, time.perf_counter()
    with Sandboxes("bubblewrap") as sandboxes:
        units = sum(isinstance(item, WorkUnit) for item in load_project(sandboxes, project))
        intake = time.perf_counter() - started
    ratio = intake / compiling
    print(f"{label:22}{len(modules):6}{units:7}{compiling:11.2f}{intake:10.2f}{ratio:8.2f}x")


def main() -> None:
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:1])
    print(f"{'':22} files  units  compile s  intake s   ratio")
    for root in map(Path, sys.argv[1:]):
        compare(root.name, root)
    for kind, theorem in KINDS.items() if len(sys.argv) == 1 else ():
        for count in (10, 100, 1000):
            with tempfile.TemporaryDirectory() as folder:
                lakefile = 'name = "many"\ndefaultTargets = ["Many"]\n[[lean_lib]]\nname = "Many"\n'
                source = "\n".join(map(theorem.format, range(count)))
                lake_project.write(Path(folder), {"lakefile.toml": lakefile, "Many.lean": source})
                lake_project.build(Path(folder))
                compare(f"{count} {kind}", Path(folder))


if __name__ == "__main__":
    main()

"""Lean without Potluck's checker: the image's own `lean` and `lake`, run on the tests' own text."""

import json
import os
import subprocess

from potluck.images.build import ensure_image
from potluck.images.store import PREFIX
from support.environment import json_lines


def toolchain():
    return ensure_image("lean").rootfs / PREFIX.lstrip("/")


def run_tool(tool, *arguments, cwd=None):
    variables = {**os.environ, "PATH": f"{toolchain() / 'bin'}:{os.environ['PATH']}"}
    return subprocess.run(
        [tool, *arguments], cwd=cwd, env=variables, capture_output=True, text=True, check=False
    )


def assert_compiles(file):
    run = run_tool("lean", file)
    assert run.returncode == 0 and "sorry" not in run.stdout, run.stdout + file.read_text()


def check_batch(potluck, cases, *options):
    """Judge `{id: (goal, solution)}` with one `potluck check --batch`, in order."""
    batch = potluck.home.parent / "batch.jsonl"
    lines = [{"id": name, "goal": goal, "solution": text} for name, (goal, text) in cases.items()]
    batch.write_text("\n".join(map(json.dumps, lines)))
    run = potluck("check", "--batch", batch, "--jobs", 1, *options)
    return {line["id"]: line for line in json_lines(run.stdout)}

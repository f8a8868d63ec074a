"""Counts the goals that `potluck solve` closes, and the failed attempts that repair fixes.

    python bench/lean_search.py DATA [--seconds N] [--only solve|repair]

With a model configured, it uses the model too, and reports proofs per dollar. Every solution is
then compiled with plain `lean`.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from potluck.images.store import PREFIX
from potluck.sandbox import Sandboxes
from potluck_client.models import Models
from potluck_client.settings import load_settings
from potluck_lean.checker import Checker
from potluck_lean.goal import GoalSource
from potluck_lean.replies import candidate_from
from potluck_lean.search import Search


def spent():
    return float(Models(load_settings()).spending().month_usd)


def solve(data, seconds, lean):
    before = spent()
    with tempfile.TemporaryDirectory() as out:
        command = [sys.executable, "-m", "potluck", "solve", data / "lean/goals", "--json"]
        run = subprocess.run(
            [*command, "--seconds", str(seconds), "--out", out], stdout=subprocess.PIPE
        )
        statuses = Counter(json.loads(line)["status"] for line in run.stdout.splitlines())
        compiled = [
            subprocess.run([lean, file], capture_output=True) for file in Path(out).glob("*.lean")
        ]
    clean = sum(each.returncode == 0 and b"sorry" not in each.stdout for each in compiled)
    closed = statuses.total() - statuses["open"]
    print(
        f"closed {closed} of {statuses.total()} ({dict(statuses)}); {clean} compile with plain lean"
    )
    if dollars := spent() - before:
        print(f"${dollars:.2f}: {closed / dollars:.1f} proofs per dollar")


def repair(data, seconds, checker):
    def fixed(attempt):
        goal = checker.admit(GoalSource(source=attempt["goal"]))
        if checker.verify(goal, attempt["solution"]).accepted:
            return "valid already"
        text = candidate_from(goal, attempt["solution"]).text
        partial = Search(checker, goal).repair(text, seconds)
        return "repaired" if partial and checker.verify(goal, partial.text).accepted else "open"

    attempts = map(json.loads, (data / "lean/attempts.jsonl").read_text().splitlines())
    failed = [attempt for attempt in attempts if not attempt["accepted"]]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as workers:
        print(f"of {len(failed)} failed attempts: {dict(Counter(workers.map(fixed, failed)))}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--seconds", type=float, default=20)
    parser.add_argument("--only", choices=["solve", "repair"])
    options = parser.parse_args()
    with Sandboxes() as sandboxes:
        if options.only != "solve":
            repair(options.data, options.seconds / 2, Checker(sandboxes))
        if options.only != "repair":
            lean = sandboxes.image("lean").rootfs / PREFIX.lstrip("/") / "bin/lean"
            solve(options.data, options.seconds, lean)


if __name__ == "__main__":
    main()

"""Times Lean checking beside cold `lean`, `leanchecker` and, if given, the community REPL.

    python bench/lean_check.py DATA [--repl PATH] [--memory-checks N]

Everything runs on one core. Potluck's figures are whole calls from Python through the sandbox, with
export and replay. The baselines run outside any sandbox.
"""

import argparse
import json
import os
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import mean, median

import psutil

from potluck.images.store import PREFIX
from potluck.sandbox import Sandboxes
from potluck_lean.checker import Checker
from potluck_lean.goal import GoalSource

BASELINE_SAMPLE = 25


def timed(action, *arguments):
    started = time.perf_counter()
    result = action(*arguments)
    return (time.perf_counter() - started) * 1000, result


class Peers:
    def __init__(self, sandboxes, folder):
        tools = sandboxes.image("lean").rootfs / PREFIX.lstrip("/") / "bin"
        self.folder = Path(folder)
        self.variables = {
            **os.environ,
            "PATH": f"{tools}:{os.environ['PATH']}",
            "LEAN_PATH": folder,
        }

    def run(self, *command):
        subprocess.run(command, cwd=self.folder, env=self.variables, capture_output=True)

    def lean(self, text):
        (self.folder / "Goal.lean").write_text(text)
        return timed(self.run, "lean", "-DautoImplicit=false", "Goal.lean")[0]

    def leanchecker(self, text):
        (self.folder / "Goal.lean").write_text(text)
        self.run("lean", "Goal.lean", "-o", "Goal.olean")
        return timed(self.run, "leanchecker", "Goal")[0]

    def repl(self, binary, goals, solutions):
        """Mean times with the imports cached, and with each goal's context cached too."""
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen([binary], env=self.variables, **pipes) as repl:

            def send(text, environment=None):
                request = {"cmd": text} | ({} if environment is None else {"env": environment})
                print(
                    json.dumps(request, ensure_ascii=False), end="\n\n", file=repl.stdin, flush=True
                )
                return json.loads("".join(iter(repl.stdout.readline, "\n")))["env"]

            imports = send("set_option autoImplicit false")
            whole = [timed(send, text, imports)[0] for text in solutions]
            rest = [
                timed(send, text.removeprefix(goal.context), send(goal.context, imports))[0]
                for goal, text in zip(goals, solutions, strict=True)
                if text.startswith(goal.context)
            ]
            repl.stdin.close()
        return mean(whole), mean(rest)


def fresh_checker(sandboxes, goal, solution):
    """Started and warm, but with no goal seen except a copy of this one."""
    sandboxes.release_idle()
    checker = Checker(sandboxes)
    for _ in range(4):
        checker.verify(goal.model_copy(update={"options": (("maxRecDepth", "512"),)}), solution)
    return checker


def first_and_further(sandboxes, goals, solutions):
    checker = fresh_checker(
        sandboxes, Checker(sandboxes).admit(GoalSource(source=goals[0].source)), solutions[0]
    )
    first, further, verdicts = [], [], []
    for goal, text in zip(goals, solutions, strict=True):
        milliseconds, verdict = timed(checker.verify, goal, text)
        first.append(milliseconds)
        verdicts.append(verdict)
        further.append(timed(checker.verify, goal, text)[0])
    return mean(first), mean(further), verdicts


def large(steps):
    """A proof of `steps` arithmetic facts, one after another."""
    facts = "".join(f"  have h{n} : a + {n} < b + {n + 1} := by omega\n" for n in range(steps))
    heading = "theorem t (a b : Nat) (h : a ≤ b) : a < b + 1 := by\n"
    return f"{heading}  sorry\n", f"{heading}{facts}  omega\n"


def report(name, milliseconds, *against):
    ratios = "; ".join(f"{base / milliseconds:.1f}x {what}" for what, base in against)
    print(f"{name:42}{milliseconds:8.1f} ms  {ratios}", flush=True)


def sandbox_megabytes():
    processes = psutil.Process().children(recursive=True)
    return sum(process.memory_full_info().pss for process in [psutil.Process(), *processes]) / 1e6


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--repl", help="a built leanprover-community/repl")
    parser.add_argument("--memory-checks", type=int, default=0)
    options = parser.parse_args()
    attempts = list(
        map(json.loads, (options.data / "lean/attempts.jsonl").read_text().splitlines())
    )
    solutions = [attempt["solution"] for attempt in attempts]
    cores = sorted(os.sched_getaffinity(0))
    os.sched_setaffinity(0, cores[:1])
    with Sandboxes("bubblewrap") as sandboxes, tempfile.TemporaryDirectory() as folder:
        peers, checker = Peers(sandboxes, folder), Checker(sandboxes)
        goals = [checker.admit(GoalSource(source=attempt["goal"])) for attempt in attempts]
        report("cold lean", cold := mean(map(peers.lean, solutions)))
        first, further, verdicts = first_and_further(sandboxes, goals, solutions)
        by_repl = peers.repl(options.repl, goals, solutions) if options.repl else ()
        for name, ours, repl in zip(
            ("first", "further"), (first, further), by_repl or (0, 0), strict=True
        ):
            report(
                f"{name} candidate",
                ours,
                ("cold lean", cold),
                *[(f"the REPL ({repl:.0f} ms)", repl)][: bool(repl)],
            )
        proved = [
            (g, s, v) for g, s, v in zip(goals, solutions, verdicts, strict=True) if v.accepted
        ]
        replayed = median(peers.leanchecker(text) for _, text, _ in proved[:BASELINE_SAMPLE])
        fresh_checker(sandboxes, goals[0], solutions[0])
        replays = [timed(checker.replay, goal, verdict.evidence)[0] for goal, _, verdict in proved]
        report("replay, median", median(replays), (f"leanchecker ({replayed:.0f} ms)", replayed))
        report("replay, slowest", max(replays))
        print(f"evidence, median: {median(len(v.evidence) for *_, v in proved):.0f} bytes")

        for header in "import Std", "import Lean":
            texts = [f"{header}\n{text}" for _, text, _ in proved[:BASELINE_SAMPLE]]
            sources = [
                GoalSource(source=f"{header}\n{g.source}") for g, *_ in proved[:BASELINE_SAMPLE]
            ]
            base = mean(map(peers.lean, texts))
            first, further, _ = first_and_further(
                sandboxes, list(map(checker.admit, sources)), texts
            )
            report(f"{header}: first candidate", first, (f"cold lean ({base:.0f} ms)", base))
            report(f"{header}: further candidates", further, ("cold lean", base))
        for steps in 10, 100:
            source, text = large(steps)
            base, goal = peers.lean(text), checker.admit(GoalSource(source=source))
            _, further, (verdict,) = first_and_further(sandboxes, [goal], [text])
            assert verdict.accepted, verdict.reason
            report(f"a proof of {steps} steps", further, (f"cold lean ({base:.0f} ms)", base))

        readings = []
        for number in range(options.memory_checks):
            goal, text, _ = proved[number // 20 % len(proved)]
            assert checker.verify(goal, text).accepted
            if (number + 1) % (options.memory_checks // 5) == 0:
                readings.append(f"{sandbox_megabytes():.0f}")
        if readings:
            print(f"memory after each fifth of the checks: {', '.join(readings)} MB")

    durations = []
    for jobs in 1, 2:
        for thread in psutil.Process().threads():
            os.sched_setaffinity(thread.id, cores[:jobs])
        with Sandboxes("bubblewrap") as sandboxes, ThreadPoolExecutor(jobs) as workers:
            verify = Checker(sandboxes).verify
            list(workers.map(verify, goals[:12], solutions[:12]))
            durations.append(timed(lambda: list(workers.map(verify, goals, solutions)))[0])  # noqa: B023
    print(f"two cores against one: {durations[0] / durations[1]:.2f}x")


if __name__ == "__main__":
    main()

"""Feeds mutated evidence to the replayer. Too slow for the test suite.

    python tests/lean/fuzz_evidence.py [ROUNDS] [SEED]

Each mutant of a true goal's evidence is replayed against a false goal that differs in one
definition. It must be rejected: neither accepted, nor a crash or a limit.
"""

import random
import re
import sys
from collections import Counter

from potluck.sandbox import Sandboxes
from potluck_lean.checker import Checker
from potluck_lean.evidence import compress, expand
from potluck_lean.goal import GoalSource

GOAL = """universe u
def f (n : Nat) := n + 1
theorem t {α : Type u} (xs : List α) : xs.length < f xs.length := by
  sorry
"""
SOLUTION = GOAL.replace(
    "theorem t",
    'private def g (p : Nat × String) := let q := p; match q.1 with | 0 => "é" | _ => q.2\n'
    "theorem step.{v} {α : Sort v} (_ : α) (n : Nat) : n < f n := Nat.le_refl _\n"
    "theorem t",
).replace("sorry", 'exact step (g (2, "a")) _')
NUMBERS = (0, 1, 2**20, 2**32 - 1, 2**32, 2**63, 2**64, 10**30, -1)
TOKEN = re.compile(rb'\d+|"[^"]*"|\S')


def mutate(lines, chance):
    at, other = chance.randrange(len(lines)), chance.choice(lines)
    tokens = TOKEN.findall(lines[at]) or [b""]
    place = chance.randrange(len(tokens))
    numeric = [index for index, token in enumerate(tokens) if token.isdigit()] or [place]
    match chance.randrange(8):
        case 0:
            lines[at : at + 1] = chance.choice([[], [other], [lines[at], other]])
            return
        case 1:
            tokens[place] = chance.randbytes(chance.randrange(4))
        case 2:
            tokens[place] = chance.choice(TOKEN.findall(other) or [b""])
        case 3:
            tokens[chance.choice(numeric)] = b"%d" % chance.choice(NUMBERS)
        case _:  # an earlier index, which gets past the reader and reaches the kernel
            tokens[chance.choice(numeric)] = b"%d" % chance.randrange(at // 2 + 1)
    lines[at] = b"".join(tokens) + b"\n"


def main(rounds=100_000, seed=0):
    chance, stages = random.Random(seed), Counter()
    with Sandboxes() as sandboxes:
        checker = Checker(sandboxes)
        honest = checker.verify(checker.admit(GoalSource(source=GOAL)), SOLUTION)
        assert honest.accepted, honest.reason
        false = checker.admit(GoalSource(source=GOAL.replace("n + 1", "n + 0")))
        original = expand(honest.evidence).splitlines(keepends=True)
        for number in range(rounds):
            lines = list(original)
            for _ in range(chance.choice([1, 1, 2, 5])):
                mutate(lines, chance)
            verdict = checker.replay(false, compress(b"".join(lines)))
            assert verdict.outcome == "rejected", (number, verdict)
            stages[" ".join(verdict.reason.split()[:3])] += 1
    print(f"{rounds} mutants rejected: {dict(stages)}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))

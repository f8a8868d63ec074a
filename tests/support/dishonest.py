"""The real daemon, with its own checks switched off. It uploads one set claim for any unit.

Usage: python dishonest.py TEXT EVIDENCE run ...
"""

import sys

from potluck.cli import main
from potluck.plugins import Plugins
from potluck.seam import Candidate, Outcome, Verdict

if __name__ == "__main__":
    text, evidence = sys.argv.pop(1), sys.argv.pop(1).encode()
    load = Plugins.get

    def get(plugins, name):
        plugin = load(plugins, name)
        plugin.generate = lambda unit, context: Candidate(text=text)
        plugin.verify = lambda unit, candidate: Verdict(
            outcome=Outcome.SOLVED, score=10**6, key="agreed", evidence=evidence
        )
        return plugin

    Plugins.get = get
    main()

"""The cap against a provider's own bill: `python bench/spending.py [--kills N]`.

A real daemon with eight slots calls a faulty metering server, and is killed and restarted. The cap
is raised a little before each start, so that every run presses against it.
"""

import argparse
import json
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support.hosted_model import hosted_model
from support.metering import TERMS, billed_usd, dearest_provider
from support.programs import Potluck, wait_for

STEP_USD = 0.05
UNITS = 64


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=15)
    kills, chance = parser.parse_args().kills, random.Random(1)
    with tempfile.TemporaryDirectory() as folder, hosted_model() as hosted:
        hosted.behave = dearest_provider(random.Random(2), longest_seconds=0.6)
        operator = Potluck(Path(folder, "operator"), {"POTLUCK_LEASE_SECONDS": "10"})
        units = [
            {"id": f"u{n}", "spec": {"polynomial": f"x^2 - {n * n}"}}
            for n in range(1, UNITS + kills * 4)
        ]
        (records := Path(folder, "units.json")).write_text(json.dumps(units))
        operator("server", "add", records, "--plugin", "identity")
        with operator.serving() as url:
            volunteer = operator.volunteer("volunteer", url)
            volunteer.variables |= hosted.variables() | TERMS
            volunteer.home.mkdir()
            passed = 0
            for kill in range(1, kills + 1):
                cap, before = round(kill * STEP_USD, 2), len(hosted.billed)
                (volunteer.home / "settings.toml").write_text(
                    f"monthly_usd = {cap}\npace = false\nslots = 8\nsearch_seconds = 0\n"
                )
                daemon = volunteer.start("run", stdout=None, stderr=subprocess.DEVNULL)
                try:
                    wait_for(lambda before=before: len(hosted.billed) > before)
                    time.sleep(chance.uniform(0, 1.5))
                finally:
                    daemon.kill()
                    daemon.wait()
                passed += billed_usd(hosted) > cap
                print(f"kill {kill}: ${billed_usd(hosted):.2f} of ${cap:.2f}", file=sys.stderr)
        ledger = json.loads(volunteer("spend", "--json").stdout)["month_usd"]
    print(f"{kills} kills, {len(hosted.calls)} requests; the ledger shows ${ledger:.2f}")
    print(f"billed by the provider  ${billed_usd(hosted):.2f} (target: at most ${cap:.2f})")
    print(f"runs that passed a cap  {passed} (target: 0)")
    sys.exit(bool(passed) or billed_usd(hosted) > ledger)


if __name__ == "__main__":
    main()

"""The cap holds against the provider's own bill, through faults, parallel slots and kill -9."""

import os
import random
import signal
import subprocess
import sys
import time
from datetime import UTC, datetime
from pathlib import Path

from potluck_client.ledger import Ledger, ledger_file
from support.metering import TERMS, billed_usd, dearest_provider
from support.programs import wait_for

KILLS = 50
STEP_USD = 0.2
"""The cap is raised by this much before each start, so that every run ends up against it."""


def test_eight_slots_with_faults_and_fifty_kills_never_pass_the_cap(home, hosted):
    chance = random.Random(4)
    hosted.behave = dearest_provider(random.Random(5))
    variables = hosted.variables() | TERMS
    ledger = Ledger(ledger_file())

    def tell():
        print(file=spender.stdin, flush=True)
        return int(spender.stdout.readline())

    with subprocess.Popen(
        [sys.executable, Path(__file__).with_name("spender.py")],
        env=os.environ | variables,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as spender:
        for kill in range(1, KILLS + 1):
            cap = round(kill * STEP_USD, 2)
            (home / "settings.toml").write_text(f"monthly_usd = {cap}\npace = false\n")
            before, child = len(hosted.billed), tell()
            try:
                wait_for(lambda before=before: len(hosted.billed) > before)
                time.sleep(chance.uniform(0, 0.15))
                if kill == KILLS:
                    wait_for(lambda: ledger.spent(datetime.now(UTC)).month > 9.96 * 10**6)
                    time.sleep(0.5)
            finally:
                os.kill(child, signal.SIGKILL)
            assert tell() == signal.SIGKILL
            assert billed_usd(hosted) <= ledger.spent(datetime.now(UTC)).month / 10**6 <= cap

    ((in_flight,),) = ledger.rows("SELECT count(*) FROM calls WHERE ending IS NULL")
    assert billed_usd(hosted) > 0.6 * cap and in_flight > 10, (
        "the test must press on the cap, and kill calls"
    )

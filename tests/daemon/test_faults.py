import os
import random
import sqlite3
import subprocess
import time
from collections import Counter
from contextlib import closing, suppress

import psutil
import pytest

from potluck_client.coordinator import CoordinatorClient, Unavailable
from support.environment import need
from support.programs import free_port, wait_for
from support.volunteering import easy, hard, running, write_units

UNITS = 200
KILLS_OF_EACH = 4


def test_random_kills_lose_no_result_credit_none_twice_and_pay_for_no_reply_again(
    potluck, model, tmp_path
):
    chance = random.Random(int(os.environ.get("POTLUCK_TEST_SEED", 1)))
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    potluck("server", "add", write_units(tmp_path / "units.json", *map(hard, range(UNITS))))
    volunteer = potluck.volunteer("volunteer", url)
    client = CoordinatorClient(url, volunteer.variables["POTLUCK_TOKEN"])
    log = (tmp_path / "log").open("a")
    quiet = {"stdout": log, "stderr": log}
    policy = {"POTLUCK_LEASE_SECONDS": "3", "POTLUCK_REQUESTS_PER_SECOND": "1000"}
    starts = {
        "coordinator": lambda: potluck.start("server", "run", "--port", port, env=policy, **quiet),
        "daemon": lambda: volunteer.start(
            "run", env=model.variables | {"POTLUCK_NICE": "1"}, **quiet
        ),
    }
    programs = {name: start() for name, start in starts.items()}

    def account():
        with suppress(Unavailable):
            return client.account()

    try:
        victims = chance.sample([*starts, "sandboxes"] * KILLS_OF_EACH, 3 * KILLS_OF_EACH)
        points = sorted(chance.sample(range(1, UNITS, 12), len(victims)))
        for victim, point in zip(victims, points, strict=True):
            wait_for(lambda point=point: len(model.calls) >= point, 120)
            time.sleep(chance.uniform(0, 0.05))
            if victim == "sandboxes":
                owner = programs[chance.choice([*programs])]
                for child in psutil.Process(owner.pid).children():
                    with suppress(psutil.NoSuchProcess):
                        child.kill()
            else:
                programs[victim].kill()
                programs[victim].wait()
                programs[victim] = starts[victim]()
        done = wait_for(lambda: (now := account()) and now.results >= UNITS and now, 120)
    finally:
        for program in programs.values():
            program.kill()
            program.wait()
        log.close()
    with closing(sqlite3.connect(volunteer.home / "ledger.db")) as ledger:
        stored = Counter(
            u for (u,) in ledger.execute("SELECT unit FROM calls WHERE ending = 'complete'")
        )
    assert stored == {f"hard{n}": 1 for n in range(UNITS)}
    assert model.calls.total() <= UNITS + 4 * KILLS_OF_EACH  # only calls in flight at a kill
    assert (done.results, done.credit) == (UNITS, UNITS)
    assert "Traceback" not in (tmp_path / "log").read_text()


@pytest.fixture
def small_disk(volunteer):
    volunteer.home.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=64m", "tmpfs", volunteer.home]
    need(subprocess.run(mount, capture_output=True).returncode == 0, "the right to mount a tmpfs")
    yield volunteer.home
    subprocess.run(["umount", "--lazy", volunteer.home], check=True)


def test_a_full_disk_is_named_loses_no_reply_and_is_survived(project, volunteer, model, small_disk):
    project.add(hard(0))
    model.gate.clear()
    with running(volunteer, env=model.variables) as daemon:
        wait_for(lambda: model.calls)
        with suppress(OSError):
            (small_disk / "filler").write_bytes(bytes(64 * 2**20))
        model.gate.set()
        daemon.idle_because("the disk is full")
        project.add(hard(1))
        (small_disk / "filler").unlink()
        wait_for(lambda: project.solved("hard0", "hard1"))
    assert model.calls == {"hard0": 1, "hard1": 1}


def test_repeated_failures_pause_with_a_reason_until_resume(project, volunteer, tmp_path):
    broken = (
        "import os, random, potluck_identity.plugin as it\n"
        "random.uniform = lambda *_: 0\n"
        "generate = it.IdentityPlugin.generate\n"
        f"needed = {str(tmp_path / 'mended')!r}\n"
        "it.IdentityPlugin.generate = lambda *given: os.stat(needed) and generate(*given)\n"
    )
    project.add(easy(0))
    with running(volunteer, prelude=broken) as daemon:
        assert "No such file" in daemon.idle_because("5 units failed here in a row")["idle_reason"]
        (tmp_path / "mended").touch()
        volunteer("resume")
        wait_for(lambda: project.solved("easy0"))

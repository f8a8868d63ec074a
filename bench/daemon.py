"""The daemon's footprint and reflexes: `python bench/daemon.py [--units N] [--idle-seconds S]`.

A real daemon works on `identity` units from a coordinator, over HTTP. It takes about three
minutes, most of them spent waiting for the daemon to release its sandboxes and watching it idle.
"""

import argparse
import statistics
import sys
import tempfile
import time
from pathlib import Path

import psutil

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from potluck.embedded import start_coordinator
from potluck.plugins import Plugins
from potluck.sandbox import Sandboxes
from support.programs import Potluck, wait_for
from support.volunteering import easy, factoriser, running


def show(name, value, unit, target):
    print(f"{name:44}{value:9.2f} {unit:3} (target: at most {target})", flush=True)


def command_milliseconds(potluck, *arguments):
    times = []
    for _ in range(11):
        started = time.perf_counter()
        potluck(*arguments)
        times.append(time.perf_counter() - started)
    return statistics.median(times) * 1000


def cpu_seconds(process):
    """From the process's CPU clock, as /proc counts only in hundredths of a second."""
    return time.clock_gettime((~process.pid << 3) | 2)


def measure(volunteer, daemon, add, options):
    process = psutil.Process(daemon.process.pid)

    def accepted():
        return daemon.status()["results"].get("accepted", 0)

    def megabytes():
        return process.memory_info().rss / 10**6

    add(0, 1)
    wait_for(lambda: daemon.status() and accepted(), 600)
    delays = []
    for number in range(1, 8):
        time.sleep(0.3 + number / 5)
        started = time.perf_counter()
        add(number, 1)
        while f"unit=easy{number}" not in daemon.log():
            time.sleep(0.005)
        delays.append(time.perf_counter() - started)
    show("New work picked up, worst of 7", max(delays), "s", 1)
    show("potluck status", command_milliseconds(volunteer, "status"), "ms", 200)
    show("potluck --help", command_milliseconds(volunteer, "--help"), "ms", 200)

    add(8, options.units)
    sizes = []
    for tenth in range(1, 11):
        wait_for(lambda tenth=tenth: accepted() >= options.units * tenth // 10 + 8, 600)
        sizes.append(megabytes())
    print("Memory after each tenth of the units, MB:", *(f"{size:.1f}" for size in sizes))
    show(f"Growth over {options.units} units, after the first tenth", sizes[-1] - sizes[0], "MB", 2)

    wait_for(lambda: time.sleep(1) or not process.children(), 120)
    print("Idle sandboxes were released")
    before = cpu_seconds(process)
    time.sleep(options.idle_seconds)
    show(
        "Idle CPU, of one core",
        100 * (cpu_seconds(process) - before) / options.idle_seconds,
        "%",
        0.2,
    )
    show("Idle memory, with a paid model set", megabytes(), "MB", 70)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--units", type=int, default=5000)
    parser.add_argument("--idle-seconds", type=float, default=60)
    options = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as folder,
        Sandboxes("bubblewrap") as sandboxes,
        start_coordinator(plugins := Plugins(sandboxes), Path(folder, "corpus")) as coordinator,
        factoriser() as model,
    ):
        variables = {
            **model.variables,
            "POTLUCK_SEARCH_SECONDS": "5",
            "POTLUCK_SANDBOX": "bubblewrap",
            "POTLUCK_SERVER": coordinator.url,
            "POTLUCK_TOKEN": coordinator.invite("bench"),
        }

        def add(first, count):
            coordinator.add([plugins.take("bench", easy(n)) for n in range(first, first + count)])

        volunteer = Potluck(Path(folder, "volunteer"), variables)
        with running(volunteer, echo=False) as daemon:
            measure(volunteer, daemon, add, options)


if __name__ == "__main__":
    main()

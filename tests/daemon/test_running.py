import json
import os
import signal
import socket
import stat
import subprocess
import sys
from datetime import datetime
from functools import partial

import httpx
import psutil
import pytest

from potluck.wire import LeaseRequest
from support.environment import json_lines, need
from support.programs import wait_for
from support.volunteering import easy, go_between, hard, hurried, running


def asking(status):
    return [slot["unit"] for slot in status["slots"] if slot["doing"] == "waiting for the model"]


def free_units(project):
    images = {"identity": project.plugins.sandboxes.digest("python")}
    return project.client().lease(LeaseRequest(images=images, count=10)).leases


def test_status_shows_work_money_and_credit_and_always_why_it_is_idle(project, volunteer, model):
    stopped = json.loads(volunteer("status", "--json", expect=3).stdout)
    assert "no daemon runs" in stopped["idle_reason"]
    model.gate.clear()
    with running(volunteer, env=model.variables) as daemon:
        assert daemon.until(lambda now: now["project"])["idle_reason"]
        project.add(hard(0))
        daemon.until(asking)
        assert "hard0 (identity): waiting for the model" in volunteer("status").stdout
        model.gate.set()
        status = daemon.until(lambda now: now["credit"] and now["state"] == "idle")
        assert status["results"] == {"accepted": 1} and status["idle_reason"]
        assert status["spending"]["today_usd"] == pytest.approx(120 / 10**6)
        assert "$0.00 of $2.00 today" in volunteer("status").stdout
        assert "already runs" in volunteer("run", expect=3).stderr
        assert stat.S_IMODE((volunteer.home / "daemon.sock").stat().st_mode) == 0o600
        assert psutil.Process(daemon.process.pid).nice() >= 10


def test_a_watched_status_follows_the_daemon_until_ctrl_c(volunteer):
    # A suite that a shell starts in the background would pass on its deafness to Ctrl-C.
    listen = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with volunteer.start("status", "--watch", "--json", preexec_fn=listen) as watcher:
        try:
            reports = map(json.loads, watcher.stdout)
            assert not next(reports)["running"]
            with running(volunteer):
                wait_for(lambda: next(reports)["running"])
            watcher.send_signal(signal.SIGINT)
            assert "Traceback" not in watcher.communicate(timeout=60)[1]
        finally:
            watcher.kill()


def test_idle_sandboxes_are_released(project, volunteer):
    project.add(easy(0))
    prelude = hurried("daemon", "KEEP_WARM_SECONDS")
    with running(volunteer, env={"POTLUCK_SANDBOX": "bubblewrap"}, prelude=prelude) as daemon:
        wait_for(lambda: project.solved("easy0"))
        wait_for(lambda: not psutil.Process(daemon.process.pid).children())


def imported_by(potluck, *arguments, **options):
    run = potluck(*arguments, env={"PYTHONPROFILEIMPORTTIME": "1"}, **options)
    return {line.rpartition("|")[2].strip() for line in run.stderr.splitlines()}


def test_status_loads_no_heavy_library(volunteer):
    loaded = imported_by(volunteer, "status", expect=3)
    assert "typer" in loaded and not loaded & {"httpx", "rich", "structlog", "pydantic"}


def test_the_daemon_loads_no_large_library_that_it_does_not_use(project, volunteer):
    project.add(easy(0))
    loaded = imported_by(volunteer, "run", "--max-units", 1)
    assert "httpcore" in loaded
    assert not loaded & {"rich.box", "cryptography", "tomlkit", "rattler", "potluck_server"}


def test_waiting_on_the_model_frees_the_core_and_leases_stay_within_the_slots(
    project, volunteer, model
):
    project.add(*map(hard, range(5)))
    model.gate.clear()
    with running(
        volunteer, env={**model.variables, "POTLUCK_CORES": "1", "POTLUCK_SLOTS": "3"}
    ) as daemon:
        daemon.until(lambda now: len(asking(now)) == 3)
        assert len(free_units(project)) == 2


def test_leases_stay_within_the_budget(project, volunteer, model):
    project.add(*map(hard, range(5)))
    model.gate.clear()
    limits = {"POTLUCK_SLOTS": "4", "POTLUCK_DAILY_USD": "0.05", "POTLUCK_PRICE_OUTPUT": "2"}
    with running(volunteer, env={**model.variables, **limits}) as daemon:
        daemon.until(lambda now: asking(now) and "budget" in (now["idle_reason"] or ""))
        assert len(free_units(project)) == 4


def test_max_units_stops_exactly(project, volunteer):
    project.add(*map(easy, range(6)))
    volunteer("run", "--max-units", 3)
    assert (project.client().account().results, len(free_units(project))) == (3, 3)


@pytest.mark.parametrize("command", ["pause", "drain"])
def test_pause_and_drain_lose_no_reply_and_survive_a_restart(project, volunteer, model, command):
    project.add(hard(0))
    model.gate.clear()
    with running(volunteer, env=model.variables) as daemon:
        wait_for(lambda: model.calls)
        volunteer(command)
        project.add(hard(1))
        model.gate.set()
        daemon.idle_because("potluck resume")
        daemon.until(lambda now: not now["outbox"])
        assert project.solved("hard0") is (command == "drain")
    with running(volunteer, env=model.variables) as daemon:
        daemon.idle_because("potluck resume")
        assert "hard1" not in model.calls
        volunteer("resume")
        wait_for(lambda: project.solved("hard0", "hard1"))
    assert model.calls == {"hard0": 1, "hard1": 1}


def test_another_user_cannot_steer(volunteer):
    need(os.geteuid() == 0, "root, to act as a second user")
    with running(volunteer) as daemon:
        daemon.until(lambda now: now["running"])
        volunteer.home.chmod(0o777)
        (volunteer.home / "daemon.sock").chmod(0o777)
        script = (
            "import os, socket, contextlib\n"
            "client = socket.socket(socket.AF_UNIX); os.setuid(65534)\n"
            "client.connect('daemon.sock')\n"
            "with contextlib.suppress(ConnectionError):\n"
            "    client.send(b'status'); print(client.recv(99).decode(), end='')\n"
        )
        assert subprocess.check_output([sys.executable, "-c", script], cwd=volunteer.home) == b""


def test_settings_apply_without_a_restart_and_a_mistake_takes_no_new_unit(project, volunteer):
    volunteer.home.mkdir()
    settings = volunteer.home / "settings.toml"
    later = (datetime.now().hour + 3) % 24
    settings.write_text(f'hours = "{later}:00-{later}:30"\n')
    project.add(easy(0))
    with running(volunteer) as daemon:
        daemon.idle_because(f"{later:02}:00")
        settings.write_text('plugins = ["capset"]\nslots = 5\n')
        daemon.until(lambda now: len(now["slots"]) == 5 and now["project"])
        settings.write_text("slots = -1\n")
        daemon.process.send_signal(signal.SIGHUP)
        daemon.idle_because("slots: should be greater")
        assert not project.solved("easy0")
        settings.write_text('plugins = "capset, identity"\n')
        wait_for(lambda: project.solved("easy0"))


def test_sigterm_hands_leases_back_while_the_model_is_still_thinking(project, volunteer, model):
    project.add(hard(0))
    model.gate.clear()
    with running(volunteer, env=model.variables) as daemon:
        daemon.until(asking)
        daemon.process.terminate()
        assert daemon.process.wait(30) == 0  # past 5 s, its own alarm would have killed it
    assert [lease.unit.id for lease in free_units(project)] == ["hard0"]


@pytest.mark.parametrize("presses", [1, 2])
def test_ctrl_c_drains_and_a_second_one_stops(project, volunteer, model, presses):
    project.add(hard(0), hard(1))
    model.gate.clear()
    with running(volunteer, env={**model.variables, "POTLUCK_SLOTS": "1"}) as daemon:
        daemon.until(asking)
        daemon.process.send_signal(signal.SIGINT)
        wait_for(lambda: "Ctrl-C again" in daemon.log())
        daemon.process.send_signal(signal.SIGINT) if presses == 2 else model.gate.set()
        assert daemon.process.wait(30) == 0
    assert (project.client().account().results, len(free_units(project))) == (2 - presses, presses)


def test_a_drain_does_not_wait_for_ever_on_one_unit(project, volunteer, model):
    project.add(hard(0))
    model.gate.clear()
    prelude = hurried("resident", "DRAIN_SECONDS")
    with running(volunteer, env=model.variables, prelude=prelude) as daemon:
        daemon.until(asking)
        daemon.process.send_signal(signal.SIGINT)
        assert daemon.process.wait(60) == 0
    assert [lease.unit.id for lease in free_units(project)] == ["hard0"]


def test_a_result_outlives_an_outage_and_a_kill_and_a_lost_receipt(project, volunteer, model):
    project.add(hard(0))
    script = {"now": "down"}

    def meddle(path, body, forward):
        if path == "results" and script["now"] == "down":
            return None
        response = forward()
        if path == "results" and script["now"] == "lose the receipt":
            script["now"] = "up"
            return None
        return response

    with go_between(project.url, meddle) as url:
        variables = {**model.variables, "POTLUCK_SERVER": url}
        with running(volunteer, env=variables) as daemon:
            daemon.until(lambda now: now["outbox"])
        script["now"] = "lose the receipt"
        run = volunteer("run", "--exit-when-idle", env=variables)
    assert script["now"] == "up" and "accepted" in run.stderr and "error" not in run.stderr
    assert (project.client().account().results, model.calls) == (1, {"hard0": 1})


@pytest.mark.parametrize(("status", "words"), [(426, "too old"), (401, "refuses this token")])
def test_an_unwelcome_client_is_told_why(project, volunteer, status, words):
    with go_between(project.url, lambda *_: httpx.Response(status, json={"detail": "no"})) as url:
        assert words in volunteer("run", "--server", url, expect=2).stderr


def test_a_unit_in_an_image_that_was_not_offered_is_handed_back_untried(project, volunteer):
    project.add(easy(0))
    releases = []

    def meddle(path, body, forward):
        response = forward()
        if path == "releases":
            releases.append(json.loads(body))
        if path != "leases":
            return response
        answer = response.json()
        for lease in answer["leases"]:
            lease["unit"]["image"] = "bubblewrap"
        return httpx.Response(200, json=answer)

    with go_between(project.url, meddle) as url, running(volunteer, "--server", url) as daemon:
        wait_for(lambda: releases)
        assert "not offered" in daemon.log() and not releases[0]["tried"]


def test_with_no_working_sandbox_it_stops_before_any_paid_call(project, volunteer, model, tmp_path):
    project.add(hard(0))
    broken = {"POTLUCK_SANDBOX": "docker", "DOCKER_HOST": f"unix://{tmp_path}/none.sock"}
    assert "no sandbox works" in volunteer("run", expect=3, env=model.variables | broken).stderr
    assert not model.calls and len(free_units(project)) == 1


def test_json_logs_hold_nothing_else_while_an_image_is_built(volunteer, tmp_path):
    empty = {"POTLUCK_IMAGE_DIR": str(tmp_path / "images"), "POTLUCK_SANDBOX": "bubblewrap"}
    log = volunteer("run", "--json-logs", "--exit-when-idle", env=empty).stderr
    assert "Hashing the bubblewrap toolchain..." in [line["event"] for line in json_lines(log)]


def test_a_stop_during_a_build_leaves_no_compiler_running(volunteer, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(  # the build is a process of its own
        "import subprocess, potluck.images.packages as it\n"
        "it.install = lambda *_: subprocess.run(['sleep', '600'])\n"
    )
    slow = {"POTLUCK_IMAGE_DIR": str(tmp_path / "images"), "PYTHONPATH": str(tmp_path)}
    with running(volunteer, env=slow) as daemon:
        family = partial(psutil.Process(daemon.process.pid).children, recursive=True)
        compiler = wait_for(lambda: len(found := family()) == 2 and found[1])
        daemon.process.terminate()
        assert daemon.process.wait(30) == 0
    wait_for(lambda: not compiler.is_running())


def test_systemd_hears_that_it_is_ready_alive_and_why_it_is_idle(volunteer, tmp_path):
    name = f"potluck-test-{os.getpid()}"
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(f"\0{name}")
        systemd.settimeout(60)
        with running(volunteer, env={"NOTIFY_SOCKET": f"@{name}"}):
            assert systemd.recv(999) == b"READY=1"
            assert systemd.recv(999).startswith(b"WATCHDOG=1\nSTATUS=Idle: ")

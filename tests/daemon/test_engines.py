import hashlib
import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

import docker
import pytest

from potluck.errors import SandboxError
from potluck.sandbox import Program, Sandboxes, choose, engine
from potluck.sandbox.docker import HOME_LABEL, missing_limits
from potluck.wire import Project
from potluck_client.diagnosis import namespace_advice
from potluck_client.loop import in_background
from potluck_client.workshop import Workshop
from support.environment import docker_works, need
from support.programs import wait_for
from support.volunteering import hard, running

ENDLESS = """
import sys, potluck.sandbox.docker as docker
from potluck.sandbox import Program, Sandboxes
docker.ORPHAN_SECONDS, docker.HEARTBEAT_SECONDS = int(sys.argv[1]), 0.3
sleep = "python", "-c", "import time; time.sleep(600)"
Sandboxes("docker").run(Program("python", sleep), seconds=600)
"""


@pytest.fixture
def engine_client(backend):
    if backend == "bubblewrap":
        pytest.skip("its sandboxes die with their parent")
    with closing(docker.from_env()) as client:
        yield client


def containers_of(client, home):
    label = f"{HOME_LABEL}={hashlib.sha256(bytes(home)).hexdigest()[:16]}"
    return client.api.containers(all=True, filters={"label": label})


@contextmanager
def endless_sandbox(client, home, orphan_seconds):
    before = {each["Id"] for each in containers_of(client, home)}
    command = sys.executable, "-c", ENDLESS, str(orphan_seconds)
    with subprocess.Popen(command, env={**os.environ, "POTLUCK_HOME": str(home)}) as owner:

        def its_own():
            with suppress(docker.errors.APIError):  # the probe's container comes and goes
                return running_anew()

        def running_anew():
            new = (each for each in containers_of(client, home) if each["Id"] not in before)
            return [
                each["Id"]
                for each in new
                if each["State"] == "running"
                and "time.sleep" in str(client.api.inspect_container(each["Id"]))
            ]

        container = None
        try:
            (container,) = wait_for(its_own)
            yield owner, container
        finally:
            owner.kill()
            with suppress(docker.errors.DockerException):
                client.api.remove_container(container, force=True)


def test_a_container_lives_while_its_maker_does_and_not_long_after(engine_client, tmp_path):
    with endless_sandbox(engine_client, tmp_path, orphan_seconds=3) as (owner, _):
        with pytest.raises(subprocess.TimeoutExpired):
            owner.wait(4)
        owner.kill()
        wait_for(lambda: not containers_of(engine_client, tmp_path))


def test_a_start_removes_this_homes_leftovers_and_no_others(potluck, tmp_path):
    need(docker_works(), "a Docker engine")
    client, elsewhere = docker.from_env(), tmp_path / "elsewhere"
    with (
        endless_sandbox(client, potluck.home, 600) as (dead, _),
        endless_sandbox(client, potluck.home, 600) as (_, alive),
        endless_sandbox(client, elsewhere, 600) as (dead_elsewhere, _),
    ):
        for owner in (dead, dead_elsewhere):
            owner.kill()
            owner.wait()
        assert "memory limit held" in potluck("doctor", "--sandbox", "docker").stdout
        wait_for(lambda: [each["Id"] for each in containers_of(client, potluck.home)] == [alive])
        assert len(containers_of(client, elsewhere)) == 1


def test_a_sandbox_killed_from_outside_is_no_verdict(engine_client, tmp_path, monkeypatch):
    monkeypatch.setenv("POTLUCK_HOME", str(tmp_path))
    program = Program("python", ("python", "-c", "while 1: pass"))
    with Sandboxes() as sandboxes:
        backend = sandboxes.backend("python")
        backend.new_cpu_seconds()
        run = in_background(lambda: sandboxes.run(program, seconds=60))
        wait_for(lambda: backend.new_cpu_seconds() > 0)
        for each in containers_of(engine_client, tmp_path):
            with suppress(docker.errors.APIError):
                engine_client.api.kill(each["Id"])
        with pytest.raises(SandboxError, match="stopped from outside"):
            run.result()


@pytest.fixture
def own_engine():
    """Yields the address, and a way to run an engine there for a while."""
    need(shutil.which("dockerd") and os.geteuid() == 0, "dockerd, and root to start it")
    folder = Path(tempfile.mkdtemp(prefix="engine"))  # short enough for its sockets
    host = f"unix://{folder}/docker.sock"
    (folder / "daemon.json").write_text("{}")
    command = (
        f"dockerd --data-root {folder}/data --exec-root {folder}/exec --pidfile {folder}/pid "
        f"--config-file {folder}/daemon.json -H {host} --shutdown-timeout 1 "
        "--bridge=none --iptables=false --ip-forward=false --ip-masq=false"
    )

    @contextmanager
    def started():
        with subprocess.Popen(command.split(), stderr=subprocess.DEVNULL) as dockerd:
            try:
                wait_for(lambda: engine.state_of(engine.Endpoint(host, "")) == "running")
                yield
            finally:
                dockerd.terminate()

    yield host, started
    shutil.rmtree(folder, ignore_errors=True)


def test_an_engine_restart_costs_neither_the_daemon_nor_a_reply(
    project, volunteer, model, own_engine
):
    host, started = own_engine
    variables = {**model.variables, "POTLUCK_SANDBOX": "docker", "POTLUCK_DOCKER_HOST": host}
    project.add(hard(0))
    model.gate.clear()
    with ExitStack() as stack:
        with started():
            daemon = stack.enter_context(running(volunteer, env=variables))
            wait_for(lambda: model.calls, 120)
        model.gate.set()
        daemon.idle_because("engine")
        project.add(hard(1))
        assert model.calls == {"hard0": 1}
        with started():
            wait_for(lambda: project.solved("hard0", "hard1"), 120)
            daemon.process.terminate()
            daemon.process.wait()
    assert model.calls == {"hard0": 1, "hard1": 1}


def test_the_setting_comes_before_the_variable_the_context_and_the_usual_places(tmp_path):
    meta = tmp_path / ".docker/contexts/meta" / hashlib.sha256(b"colima").hexdigest()
    meta.mkdir(parents=True)
    (meta / "meta.json").write_text(json.dumps({"Endpoints": {"docker": {"Host": "unix:///c"}}}))

    def hosts(**variables):
        variables |= {"HOME": str(tmp_path), "XDG_RUNTIME_DIR": "/r"}
        return [each.host.removeprefix("unix://") for each in engine.candidates(variables)]

    assert hosts()[1:3] == ["/r/docker.sock", "/r/podman/podman.sock"]
    (tmp_path / ".docker/config.json").write_text('{"currentContext": "colima"}')
    assert hosts() == ["/c"]
    assert hosts(DOCKER_HOST="unix:///v") == ["/v"]
    assert hosts(DOCKER_HOST="unix:///v", POTLUCK_DOCKER_HOST="/s") == ["/s"]


def test_the_first_engine_that_answers_is_used(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with socket.socket(socket.AF_UNIX) as stopped, socket.socket(socket.AF_UNIX) as answering:
        stopped.bind("stopped")
        answering.bind("answering")
        answering.listen()
        places = [engine.Endpoint(f"unix://{n}", n) for n in ("missing", "stopped", "answering")]
        assert engine.find_engine(places).source == "answering"


@pytest.mark.parametrize(
    ("state", "fix"), [("missing", "install Docker"), ("stopped", "start"), ("denied", "usermod")]
)
def test_doctor_tells_missing_stopped_and_denied_apart(potluck, tmp_path, state, fix):
    with socket.socket(socket.AF_UNIX) as listener, tempfile.TemporaryDirectory() as folder:
        if state != "missing":
            listener.bind(f"{folder}/sock")
        if state == "denied":
            listener.listen()
            Path(folder, "sock").chmod(0)
        # Without these, root may open anything.
        drop = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
        run = subprocess.run(
            [*drop, sys.executable, "-m", "potluck", "doctor", "--sandbox", "docker", "--json"],
            env={**os.environ, "DOCKER_HOST": f"unix://{folder}/sock"},
            capture_output=True,
        )
    (finding,) = (each for each in json.loads(run.stdout)["checks"] if each["check"] == "docker")
    assert run.returncode == 3 and finding["text"].startswith(state) and fix in finding["text"]


def test_doctor_reaches_the_project_and_prints_no_secret(project, volunteer):
    run = volunteer("doctor")
    assert "as ada" in run.stdout and project.token not in run.stdout + run.stderr
    assert "refuses this token" in volunteer("doctor", env={"POTLUCK_TOKEN": "x"}, expect=1).stdout


def test_where_apparmor_blocks_namespaces_the_profile_names_our_bubblewrap(tmp_path):
    (tmp_path / "kernel").mkdir()
    (tmp_path / "kernel/apparmor_restrict_unprivileged_userns").write_text("1\n")
    advice = namespace_advice(Path("/home/a b/[x]/bwrap"), tmp_path)
    assert (
        'profile potluck-bwrap "/home/a b/\\[x\\]/bwrap" flags=(unconfined) {\n  userns,' in advice
    )


def test_an_engine_that_would_drop_a_limit_is_noticed():
    assert missing_limits({"MemoryLimit": False, "PidsLimit": True}) == ["memory"]


def test_an_unsupported_platform_is_sent_to_the_container(monkeypatch):
    monkeypatch.setattr("platform.system", lambda: "Darwin")
    with pytest.raises(SandboxError, match=r"Darwin.*docker run"):
        choose.backends_to_try(None)


def test_no_image_is_built_for_a_plugin_that_has_no_units(tmp_path, monkeypatch):
    monkeypatch.setenv("POTLUCK_IMAGE_DIR", str(tmp_path))
    project = Project(name="", licence="", plugins=("lean",))
    assert Workshop(None).offer(project, ["identity"], []).images == {}
    assert not list(tmp_path.iterdir())

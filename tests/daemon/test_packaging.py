"""The container and the systemd unit, as they are shipped and documented."""

import json
import os
import re
import secrets
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from potluck import paths
from potluck.errors import InputError
from potluck.images.build import ensure_image
from potluck_client.service.unit_file import Service, unit_text
from support.environment import ROOT, docker_works, need
from support.hosted_model import Say, hosted_model
from support.programs import wait_for
from support.terminal import Terminal
from support.volunteering import FIRST_ROOT, hard

DOCKER = "/usr/bin/docker"
KEY = "sk-canary-0123456789"


def docker(*arguments, check=True):
    done = subprocess.run([DOCKER, *map(str, arguments)], capture_output=True, text=True)
    assert not check or done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


@pytest.fixture(scope="module")
def image():
    base = os.environ.get("POTLUCK_TEST_BASE_IMAGE")
    need(base and docker_works(), "POTLUCK_TEST_BASE_IMAGE, from tests/support/base_image.sh")
    for name in ("python", "bubblewrap"):
        ensure_image(name)
    name = f"potluck-test-{secrets.token_hex(4)}"
    options = "--network", "host", "--build-arg", f"BASE={base}", "-f", ROOT / "Containerfile"
    docker("build", *options, "-t", name, ROOT)
    yield name
    docker("rmi", "--no-prune", name)


def documented_line(start="docker run -d"):
    pages = (ROOT / "README.md", ROOT / "docs/volunteering.md")
    found = (re.search(rf"^{start} (?:.*\\\n)*.*", page.read_text(), re.M) for page in pages)
    return next(filter(None, found))[0].replace("\\\n", "")


@contextmanager
def run_as_documented(image, project, without="", more=""):
    """Only names and addresses change, and the images that this machine has built are lent."""
    name, socket = f"test-{secrets.token_hex(4)}", os.environ["DOCKER_HOST"].removeprefix("unix://")
    line = documented_line()
    if without:
        line, count = re.subn(without, "", line)
        assert count == 1
    more += f" --network host -v {paths.image_dir()}:/var/lib/potluck/images:ro"
    for pattern, ours in (
        (r"^docker", DOCKER),
        (r"--name potluck", f"--name {name}"),
        (r"-v potluck:", f"-v {name}:"),
        (r"(?<= )/var/run/docker.sock", socket),
        (r"POTLUCK_SERVER=\S+", f"POTLUCK_SERVER={project.url}"),
        (r" potluck$", f" {more} {image}"),
    ):
        line = re.sub(pattern, ours, line)
    try:
        subprocess.run(
            line, shell=True, check=True, env={**os.environ, "POTLUCK_TOKEN": project.token}
        )
        yield name
    finally:
        print(docker("logs", name, check=False))
        docker("stop", name, check=False)
        docker("rm", "--force", "--volumes", name, check=False)
        docker("volume", "rm", name, check=False)


def flags(variables):
    return " ".join(f"-e {name}={value}" for name, value in variables.items())


def test_the_documented_docker_run_line_solves_a_unit(image, project, model):
    project.add(hard(0))
    with run_as_documented(image, project, more=flags(model.variables)) as name:
        wait_for(lambda: project.solved("hard0"), 120)
        config = json.loads(docker("inspect", name))[0]["Config"]
        assert "of $2.00 today" in docker("exec", name, *config["Healthcheck"]["Test"][1:])
        assert docker("exec", name, "id", "-u").strip() != "0"
        docker("stop", name)
        assert json.loads(docker("inspect", name))[0]["State"]["ExitCode"] == 0


def test_the_documented_wizard_line_gives_a_running_container_a_model(image, project):
    socket = os.environ["DOCKER_HOST"].removeprefix("unix://")
    no_search = "-e POTLUCK_SEARCH_SECONDS=0"
    with hosted_model() as hosted, run_as_documented(image, project, more=no_search) as name:
        hosted.will(Say(f"```\n(x - {FIRST_ROOT})*(x + {FIRST_ROOT})\n```"))
        ours = f"--network host -e PROMPT_TOOLKIT_NO_CPR=1 {image} setup --base-url {hosted.url}"
        terminal = Terminal(
            "sh",
            "-c",
            documented_line("docker run -it")
            .replace("docker run", f"{DOCKER} run")
            .replace("--volumes-from potluck", f"--volumes-from {name}")
            .replace("/var/run/docker.sock", socket)
            .replace("potluck setup", ours),
        )
        terminal.answers("The project's address", project.url)
        terminal.answers("Join, and contribute under that licence?")
        terminal.answers("Paste your token", project.token)
        terminal.answers("contribute CPU alone")
        terminal.answers("Paste the API key", hosted.key)
        for question in ("per million tokens", "in a month", "in a day", "only you can read?"):
            terminal.answers(question)
        assert "The sandbox works" in terminal.ends()
        wait_for(lambda: "read the settings again" in docker("logs", name))
        project.add(hard(0))
        wait_for(lambda: project.solved("hard0"), 120)


@pytest.mark.parametrize(
    ("without", "advice"),
    [
        (r"-v /var/run/docker.sock:\S+", "-v /var/run/docker.sock:/var/run/docker.sock"),
        (r'--group-add "[^"]*"', "--group-add"),
        (r"-v potluck:\S+", "paid calls are refused"),
    ],
)
def test_a_missing_flag_is_named_and_costs_nothing(image, project, model, without, advice):
    project.add(hard(0))
    with run_as_documented(image, project, without, flags(model.variables)) as name:
        wait_for(lambda: advice in docker("logs", name))
    assert not model.calls


@pytest.fixture
def machine(image):
    """Yields a way to run commands on a machine that systemd has booted."""
    socket = os.environ["DOCKER_HOST"].removeprefix("unix://")
    # bubblewrap calls pivot_root, which Docker's filter omits, and must see one whole /proc.
    boot = (
        "mount -t cgroup2 none /sys/fs/cgroup && mount --make-rshared / && "
        "mkdir -p -m 700 /run/whole/proc && mount -t proc proc /run/whole/proc && "
        "exec env -i container=docker /lib/systemd/systemd"
    )
    name = docker(
        *("run", "-d", "--user", 0, "--network", "host", "--cgroupns=private", "--no-healthcheck"),
        *("--cap-add", "SYS_ADMIN", "--security-opt", "seccomp=unconfined", "--stop-signal", 37),
        *("--tmpfs", "/run", "--tmpfs", "/run/lock", "-v", f"{socket}:/srv/engine/docker.sock"),
        *("-v", f"{paths.image_dir()}:/srv/images:ro", "--entrypoint", "sh", image, "-c", boot),
    ).split()[0]

    def run(script, user="root", check=True, **variables):
        variables |= {
            "PATH": "/opt/venv/bin:/usr/sbin:/usr/bin",
            "POTLUCK_IMAGE_DIR": "/srv/images",
        }
        settings = (f"{variable}={value}" for variable, value in variables.items())
        login = "env", "-i", *settings, "sh", "-c", f"export HOME=~{user}; {script}"
        return docker("exec", "-w", "/", "--user", user, name, *login, check=check)

    run.reboot = lambda: docker("restart", name)
    try:
        wait_for(
            lambda: re.match("running|degraded", run("systemctl is-system-running", check=False))
        )
        run("groupadd -o -g $(stat -c %g /srv/engine/docker.sock) engine")
        yield run
    finally:
        print(run("journalctl --no-pager -n 60 | cat", check=False))
        docker("stop", name, check=False)
        docker("rm", "--force", "--volumes", name)


def joining(project, model):
    secret = {"POTLUCK_TOKEN": project.token, "POTLUCK_API_KEY": KEY}
    return {"POTLUCK_SERVER": project.url, **secret, **model.variables}


def test_the_system_unit_is_hardened_and_solves_units_in_both_sandboxes(machine, project, model):
    engines = {"bubblewrap": {}, "docker": {"DOCKER_HOST": "unix:///srv/engine/docker.sock"}}
    for number, (sandbox, more) in enumerate(engines.items()):
        machine(
            "potluck service install", POTLUCK_SANDBOX=sandbox, **more, **joining(project, model)
        )
        project.add(hard(number))
        wait_for(lambda number=number: project.solved(f"hard{number}"))
        rating = re.search(
            r"potluck.service: ([\d.]+)", machine("systemd-analyze security potluck")
        )
        print(rating[0])
        assert float(rating[1]) <= 3.0
    assert "accepted" in machine("potluck status")
    shown = machine("systemctl show potluck; systemctl cat potluck; journalctl -u potluck")
    assert KEY not in shown and project.token not in shown
    assert re.search("StatusText=(Idle|Working)", shown) and "User=potluck" in shown
    machine("systemctl reload potluck && systemctl stop potluck")
    assert "Result=success" in machine("systemctl show potluck -p Result")
    machine("potluck service uninstall")
    assert machine("find /etc -path '*potluck*' -not -type d") == ""


@pytest.mark.parametrize("scope", ["--user", "--system"])
def test_a_users_service_works_after_a_boot_with_nobody_logged_in(machine, project, model, scope):
    machine("useradd -m -u 1000 -G engine ada")
    machine("echo 'ada ALL=(ALL) NOPASSWD: ALL' >/etc/sudoers.d/ada")
    variables = {"POTLUCK_SANDBOX": "bubblewrap", **joining(project, model)}
    if scope == "--user":
        machine("loginctl enable-linger ada && systemctl start user@1000")
        # A user's service sees the container's read-only /proc/sys, where bubblewrap cannot work.
        variables |= {"POTLUCK_SANDBOX": "docker", "DOCKER_HOST": "unix:///srv/engine/docker.sock"}
        variables["XDG_RUNTIME_DIR"] = "/run/user/1000"
    machine(f"potluck service install {scope}", "ada", **variables)
    machine.reboot()
    project.add(hard(0))
    wait_for(lambda: project.solved("hard0"))
    assert "Project" in machine("potluck status", "ada")


def test_a_unit_quotes_odd_paths_and_refuses_a_second_line():
    def text(value):
        return unit_text(Service(("/a b/python",), {"POTLUCK_HOME": value}, Path("/c"), (), None))

    assert 'Environment="POTLUCK_HOME=/50%% \\"x\\""' in text('/50% "x"')
    with pytest.raises(InputError, match="control characters"):
        text("x\nUser=root")

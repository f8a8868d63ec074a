"""What a program finds from inside each back end."""

import json
import os
import secrets
import signal
import socket
import subprocess
import sys
from contextlib import suppress

import psutil
import pytest

from potluck.errors import InputError, LimitError, SandboxError
from potluck.images.build import ensure_image
from potluck.sandbox import Limits, Program, Sandboxes
from potluck.sandbox.bubblewrap import Bubblewrap
from potluck.sandbox.seccomp import REFUSED
from support.images import SHARED_STORE, bundled, pack
from support.programs import wait_for
from support.users import as_user

SMALL = Limits(memory_mb=128, processes=16, tmp_mb=8, output_mb=1)


@pytest.fixture
def inside(backend):
    with Sandboxes() as sandboxes:

        def run(code, seconds=60):
            program = Program("python", ("python", "-c", code), SMALL)
            return sandboxes.run(program, seconds=seconds)

        yield run


def seen(done):
    assert done.exit_code == 0, done.stderr.decode()
    return json.loads(done.stdout)


def marked(mark):
    """The living processes that have this word among their arguments."""
    return [
        each for each in psutil.process_iter(["cmdline"]) if mark in (each.info["cmdline"] or ())
    ]


SURVEY = """
import json, os, socket
from pathlib import Path

def works(action):
    try:
        action()
    except OSError:
        return False
    return True

def read(path):
    try:
        return path.read_text(errors="replace")
    except OSError:
        return ""

folders = {"/", "/opt/potluck/bin", *(line.split()[1] for line in open("/proc/self/mounts"))}
print(json.dumps({
    "interfaces": [name for _, name in socket.if_nameindex()],
    "routes": open("/proc/net/route").readlines()[1:],
    "connects": works(lambda: socket.create_connection(("127.0.0.1", PORT), 5)),
    "finds_file": os.path.exists(FILE),
    "variables": [*os.environ.values(), *map(read, Path("/proc").glob("*/environ"))],
    "processes": len([*Path("/proc").glob("[0-9]*")]),
    "writable": [each for each in folders if works(lambda: open(each + "/new", "x"))],
    "root_is_read_only": bool(os.statvfs("/").f_flag & os.ST_RDONLY),
    "overfills_tmp": works(lambda: Path("/tmp/big").write_bytes(bytes(9 * 2**20))),
    "ids": [*os.getresuid(), *os.getresgid()],
    "becomes_root": works(lambda: os.setuid(0)),
    "status": dict(line.split(":\\t", 1) for line in open("/proc/self/status").read().splitlines()),
}))
"""


def test_a_program_has_no_network_host_files_variables_or_privileges(inside, tmp_path, monkeypatch):
    monkeypatch.setenv("POTLUCK_API_KEY", secret := secrets.token_hex())
    (file := tmp_path / "private").write_text(secret)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        socket.create_connection(listener.getsockname()).close()
        port = listener.getsockname()[1]
        found = seen(inside(f"PORT, FILE = {port}, {str(file)!r}\n{SURVEY}"))
    assert "lo" in found["interfaces"]
    assert not any(name.startswith(("eth", "en", "wl")) for name in found["interfaces"])
    assert not found["routes"] and not found["connects"]
    assert not found["finds_file"]
    assert secret not in str(found["variables"])
    assert found["processes"] <= 3
    assert found["root_is_read_only"] and found["writable"] == ["/tmp"]
    assert not found["overfills_tmp"]
    assert set(found["ids"]) == {65534} and not found["becomes_root"]
    status = found["status"]
    assert int(status["CapEff"], 16) == int(status["CapPrm"], 16) == 0
    assert (status["NoNewPrivs"], status["Seccomp"]) == ("1", "2")


def test_a_program_cannot_make_a_user_namespace(inside, backend, request):
    reason = "Podman's filter allows it, and its API takes another only as a file on its host"
    request.applymarker(pytest.mark.xfail(backend == "podman", reason=reason))
    done = inside("import os; print(1, flush=True); os.unshare(os.CLONE_NEWUSER)")
    assert (done.stdout, done.exit_code) == (b"1\n", 1) and b"[Errno" in done.stderr


def test_time_and_output_are_capped(inside):
    endless = f"import time; time.sleep(600)  # {secrets.token_hex()}"
    with pytest.raises(LimitError, match="out of time"):
        inside(endless, seconds=1)
    wait_for(lambda: not marked(endless))
    with pytest.raises(LimitError, match="out of time"):
        inside("import os, time; os.close(1); os.close(2); time.sleep(600)", seconds=0.5)
    with pytest.raises(LimitError, match="more than 1 MB of output"):
        inside("while True: print('x' * 9999)")
    done = inside("import sys; sys.stderr.write('x' * 10**7 + 'end')")
    assert done.stderr.endswith(b"end") and len(done.stderr) <= 2**14


def is_stopped(inside, code):
    with suppress(LimitError):
        return b"kept" not in inside(code + "\nprint('kept')").stdout
    return True


def test_memory_is_capped_however_it_is_taken(inside):
    assert not is_stopped(inside, "data = b'x' * 2**26")
    assert is_stopped(inside, "data = b'x' * 2**28")
    unmapped = (
        "import ctypes, os; file = ctypes.CDLL(None).memfd_create(b'', 0)\n"
        "for _ in range(256): os.write(file, b'x' * 2**20)"
    )
    assert is_stopped(inside, unmapped)
    for greedy in (
        "os.fork(); os.fork(); data = b'x' * 2**26",
        "shared = mmap.mmap(-1, 2**28)\nfor _ in range(256): shared.write(b'x' * 2**20)",
    ):
        with pytest.raises(LimitError, match="128 MB of memory"):
            inside(f"import mmap, os, time\n{greedy}\ntime.sleep(2)")


def test_processes_are_capped(inside):
    code = """
import os, time
for count in range(100):
    try:
        if not os.fork():
            time.sleep(600)
    except BlockingIOError:
        break
print(count, flush=True)
"""
    assert 8 <= seen(inside(code)) < SMALL.processes


OWNER = """
import sys
from potluck.sandbox import Program, Sandboxes
if sys.argv[2] != "bubblewrap":
    from potluck.sandbox import docker
    docker.ORPHAN_SECONDS, docker.HEARTBEAT_SECONDS = 3, 0.5
stubborn = "import os, time; os.fork() or os.setsid(); time.sleep(600)"
Sandboxes().run(Program("python", ("python", "-c", stubborn, "mark-" + sys.argv[1])), seconds=600)
"""


def test_a_sandbox_does_not_outlive_a_killed_owner(backend):
    word = secrets.token_hex()
    owner = subprocess.Popen([sys.executable, "-c", OWNER, word, backend])
    try:
        wait_for(
            lambda: sum(each.info["cmdline"][0] == "python" for each in marked(f"mark-{word}")) == 2
        )
    finally:
        owner.send_signal(signal.SIGKILL)
        owner.wait()
    wait_for(lambda: not marked(f"mark-{word}"))


def test_bubblewrap_refuses_the_listed_system_calls():
    code = f"""
import ctypes, json
call = ctypes.CDLL(None, use_errno=True).syscall
numbers = {[*REFUSED.values()]}
print(json.dumps([(call(number, -1, 0, 0, 0, 0), ctypes.get_errno()) for number in numbers]))
"""
    with Sandboxes("bubblewrap") as sandboxes:
        done = sandboxes.run(Program("python", ("python", "-c", code)), seconds=60)
    assert seen(done) == [[-1, 38]] * len(REFUSED)


def test_an_ordinary_user_gets_the_same_confinement_without_an_engine(tmp_path):
    ensure_image("python")
    command = as_user(23456, tmp_path, SHARED_STORE.root)
    os.chown(tmp_path, 23456, 23456)
    options = ["-p", "no:cacheprovider", f"--basetemp={tmp_path}/tests", "-k", "bubblewrap"]
    variables = {"HOME": str(tmp_path), "POTLUCK_IMAGE_DIR": str(SHARED_STORE.root)}
    done = subprocess.run(
        [*command, sys.executable, "-B", "-m", "pytest", "-q", *options, __file__],
        env={"PATH": os.environ["PATH"], **variables},
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr


def test_a_sandbox_that_cannot_be_made_is_not_taken_for_a_failed_program(store):
    image = pack(store, {"a": b""})
    (image.rootfs / "opt/potluck/bin/bash").unlink()
    process = Bubblewrap(bundled(store)).start(image, ["bash", "-c", "exit 1"], Limits())
    try:
        process.exchange(b"", 60, until=None)
        with pytest.raises(SandboxError, match="cannot make a sandbox"):
            process.exit_code()
    finally:
        process.close()


def test_auto_runs_nothing_when_no_back_end_works(store, tmp_path, monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/no-engine.sock")
    trace = tmp_path / "ran"
    program = Program("bubblewrap", ("bash", "-c", f"echo $UID; : >{trace}"))
    tool = bundled(store).rootfs / "opt/potluck/bin/bwrap"
    with Sandboxes("auto") as sandboxes:
        assert sandboxes.run(program, seconds=60).stdout == b"65534\n"
        assert sandboxes.backend("bubblewrap").name == "bubblewrap"
    tool.write_text("#!/bin/sh\necho 'No permissions to create new namespace' >&2; exit 1")
    with pytest.raises(SandboxError, match=r"(?s)nothing runs without one.*No permissions"):
        Sandboxes("auto").run(program, seconds=60)
    with pytest.raises(InputError, match="auto, docker or bubblewrap"):
        Sandboxes("none").run(program, seconds=60)
    assert not trace.exists()

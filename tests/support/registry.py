"""A real OCI registry on loopback."""

import json
import shutil
import socket
import subprocess
from contextlib import contextmanager

from support.environment import need
from support.programs import free_port, wait_for


@contextmanager
def registry_at(folder, **settings):
    """Yield its host and port. It logs each request to `registry.log` in the folder."""
    need(shutil.which("docker-registry"), "docker-registry")
    host = f"127.0.0.1:{(port := free_port())}"
    storage = {"filesystem": {"rootdirectory": str(folder / "registry")}}
    settings |= {"version": "0.1", "storage": storage, "http": {"addr": host}}
    (folder / "registry.yml").write_text(json.dumps(settings))
    with (folder / "registry.log").open("w") as log:
        command = "docker-registry", "serve", folder / "registry.yml"
        process = subprocess.Popen(command, stdout=log, stderr=log)

    def listens():
        assert process.poll() is None, (folder / "registry.log").read_text()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    try:
        wait_for(listens)
        yield host
    finally:
        process.terminate()
        process.wait()

import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx
import pytest

from potluck.wire import API, Leases
from potluck_server import reports
from potluck_server.database import Database
from potluck_server.gate import Options, check_corpus
from support.engine import Engine, upload_for
from support.programs import committed_files, free_port, wait_for
from support.toy_plugin import toy

UNITS = 150


@pytest.fixture
def processes():
    started = {}
    yield started
    for process in started.values():
        process.kill()
        process.wait()


def test_killing_replicas_workers_and_postgresql_loses_and_doubles_nothing(
    postgres, plugins, operator, processes, tmp_path
):
    address, corpus = postgres.empty_database(), tmp_path / "corpus"
    ports = [free_port(), free_port()]
    commands = {
        port: ("run", "--port", port, "--corpus", corpus, "--replayers", 0) for port in ports
    }
    commands |= dict.fromkeys(("first worker", "second worker"), ("worker",))

    def restart(name):
        if name in processes:
            processes[name].kill()
            processes[name].wait()
        words = "server", *commands[name], "--database", address
        processes[name] = operator.start(*words, stdout=None, stderr=None)

    def post(volunteer, path, message, luck):
        headers = {"Authorization": f"Bearer {volunteer.token}"}
        while not over.is_set():
            with suppress(httpx.TransportError):
                url = f"http://127.0.0.1:{luck.choice(ports)}{API}{path}"
                response = http.post(url, content=message.model_dump_json(), headers=headers)
                if response.status_code != 503:
                    return response.raise_for_status()
            time.sleep(0.05)
        raise TimeoutError

    def volunteer_until_idle(volunteer):
        luck, accepted = random.Random(volunteer.id), []
        while True:
            request = volunteer.request(key=str(luck.random()), wait_seconds=0.5)
            answer = Leases.model_validate_json(post(volunteer, "/leases", request, luck).content)
            if not answer.leases and not answer.busy:
                return accepted
            for lease in answer.leases:
                stall = {"wait_for": str(tmp_path / "go")} if lease.unit.id == "u20" else {}
                upload = upload_for(lease, **stall)
                time.sleep(0.2)
                while (receipt := post(volunteer, "/results", upload, luck).json())["credit"] != 1:
                    assert receipt["standing"] == "pending"
                accepted.append(lease.unit.id)

    over = threading.Event()
    with Database(address) as database, httpx.Client(timeout=60) as http:
        engine = Engine(database, plugins, corpus)
        engine.add(*(toy(f"u{n}") for n in range(UNITS)))
        volunteers = [engine.volunteer(f"v{n}") for n in range(4)]
        for name in commands:
            restart(name)
        with ThreadPoolExecutor(4) as pool:
            working = [pool.submit(volunteer_until_idle, each) for each in volunteers]
            try:
                # The plugin leaves its process id, so this kill surely lands inside a replay.
                (mark,) = wait_for(lambda: list(tmp_path.glob("go.*")))
                restart(next(n for n, p in processes.items() if mark.suffix == f".{p.pid}"))
                (tmp_path / "go").touch()
                for solved, name in zip(range(30, 130, 20), [*commands, None], strict=True):
                    wait_for(lambda n=solved: engine.read(reports.census).get("solved", 0) >= n)
                    restart(name) if name else postgres.control("restart")
                accepted = [unit for each in working for unit in each.result(120)]
            finally:
                over.set()
    with Database(address) as database:
        assert len(accepted) == len(set(accepted)) == UNITS
        assert sum(row["credit"] for row in database.read(reports.volunteers)) == UNITS
        wait_for(lambda: not any(database.read(reports.backlog).values()))
    assert sum(name.endswith("/evidence") for name in committed_files(corpus)) == UNITS
    assert check_corpus(plugins, corpus, Options()).exit_code == 0


def test_a_coordinator_that_is_stopped_commits_what_it_accepted(
    plugins, operator, processes, tmp_path
):
    with Database(str(operator.home / "coordinator.db")) as database:
        engine = Engine(database, plugins, operator.home / "corpus")
        engine.add(toy("a"))
        ada = engine.volunteer("ada")
        with operator.serving() as engine.url:
            assert ada.post("/results", upload_for(ada.lease("a"))).json()["credit"] == 1
    assert "units/0000/a/evidence" in committed_files(engine.corpus)

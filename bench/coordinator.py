"""The coordinator's throughput, lease latency and heartbeats, over HTTP with durable commits.

    python bench/coordinator.py [PART...] [--database URL] [--units N] [--goals N]

The parts are throughput, latency, heartbeats, flood, growth and lean. The load generator shares
the machine.
`--database` names an empty PostgreSQL database, whose public schema is dropped before each run.
"""

import argparse
import asyncio
import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import contextmanager
from pathlib import Path

import httpx
import psutil
import uvloop

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

lazy import psycopg

from potluck.plugins import Plugins
from potluck.sandbox import Sandboxes
from potluck.seam import Candidate
from potluck.wire import API, LeaseRequest, Upload
from potluck_server import accounts, intake, jobs, offers, reports
from potluck_server.database import Database
from support import toy_plugin
from support.programs import free_port

POTLUCK = [sys.executable, "-m", "potluck"]
SLOW_DISK = """
import time
from potluck_server.database import Database
commit = Database._commit
Database._commit = lambda self, cursor: (time.sleep({}), commit(self, cursor))
"""


class Connection(asyncio.Protocol):
    """Just enough HTTP: a full client would use more of the machine than the server does."""

    def connection_made(self, transport):
        self.transport, self.received = transport, b""

    def data_received(self, data):
        self.received += data
        head, found, body = self.received.partition(b"\r\n\r\n")
        if found and len(body) >= int(head.partition(b"content-length: ")[2].split(None, 1)[0]):
            self.received = b""
            self.answer.set_result((head[9:12], body))

    async def post(self, path, token, message):
        body = json.dumps(message).encode()
        head = f"POST {API}{path} HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {token}\r\n"
        self.answer = asyncio.get_running_loop().create_future()
        self.transport.write(f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body)
        status, reply = await self.answer
        assert status == b"200", reply
        return json.loads(reply)


class Project:
    def __init__(self, folder, address, images):
        self.folder, self.images = folder, images
        self.address = address or str(folder / "queue.db")
        if address:
            with psycopg.connect(address, autocommit=True) as connection:
                connection.execute("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
        self.database = Database(self.address)
        self.variables = os.environ | toy_plugin.install(folder / "site", "Toy")
        self.variables |= {"POTLUCK_HOME": str(folder), "POTLUCK_DATABASE": self.address}
        for plugin, digest in images.items():
            self.database.write(intake.pin, plugin, digest)

    def add(self, units):
        self.database.write(intake.add, list(units), intake.Placement())

    def add_toys(self, count):
        """In SQL, because admitting a million one by one is not what is being timed."""
        self.add([toy_plugin.toy("u1")])
        numbers = "WITH RECURSIVE n(i) AS (SELECT 2 UNION ALL SELECT i + 1 FROM n WHERE i < :count)"
        for sql in (
            """INSERT INTO units (number, id, plugin, image, tier, origin, added, difficulty)
            SELECT i, 'u' || i, 'toy', '', 'VERIFIED', 'operator', :now, 1 FROM n""",
            """INSERT INTO specs (unit, admitted, search)
            SELECT 'u' || i, REPLACE(admitted, 'u1', 'u' || i), '' FROM n, specs""",
        ):
            self.database.write(lambda db, sql=sql: db.run(f"{numbers} {sql}", count=count))

    def invite(self, count):
        return self.database.write(lambda db: [accounts.invite(db, f"v{n}") for n in range(count)])

    def wait_until_merged(self):
        while self.database.read(
            lambda db: db.value("SELECT 1 FROM units WHERE dirty > 0 LIMIT 1")
        ):
            time.sleep(0.05)

    @contextmanager
    def serving(self, *options, commit_seconds=0):
        self.port = free_port()
        variables = self.variables | {"POTLUCK_REQUESTS_PER_SECOND": "100000"}
        if commit_seconds:  # in the server and in its merger
            (self.folder / "site/sitecustomize.py").write_text(SLOW_DISK.format(commit_seconds))
        command = [*POTLUCK, "server", "run", "--port", str(self.port), *options]
        server = subprocess.Popen(command, env=variables, stderr=subprocess.PIPE)
        try:
            assert b"serving" in (line := server.stderr.readline()), line
            self.process = psutil.Process(server.pid)
            yield
        finally:
            server.terminate()
            server.communicate()

    def time_command(self, *words):
        started = time.perf_counter()
        subprocess.run([*POTLUCK, *words], env=self.variables, check=True, capture_output=True)
        return time.perf_counter() - started

    def cpu(self):
        """Of the server and its merger, without what runs in sandboxes."""
        return sum(sum(each.cpu_times()[:2]) for each in (self.process, *self.process.children()))

    def wait_until_audited(self):
        while self.database.read(jobs.any_in_hand):
            time.sleep(0.05)
        self.wait_until_merged()

    async def connect(self):
        loop = asyncio.get_running_loop()
        return (await loop.create_connection(Connection, "127.0.0.1", self.port))[1]


@contextmanager
def project(arguments, images):
    with tempfile.TemporaryDirectory(prefix="potluck-bench-") as folder:
        made = Project(Path(folder), arguments.database, images)
        with made.database:
            yield made


def show(name, figure, target):
    print(f"{name:44} {figure:42} target: {target}", flush=True)


def lease_to_merged(made, tokens, batch, answer, count):
    async def volunteer(token):
        connection = await made.connect()
        request = {"images": made.images, "count": batch}
        while leases := (await connection.post("/leases", token, request))["leases"]:
            uploads = [{**answer(x["unit"]), "lease": x["id"]} for x in leases]
            if batch == 1:
                receipts = [await connection.post("/results", token, uploads[0])]
            else:
                reply = await connection.post("/results/batch", token, {"uploads": uploads})
                receipts = reply["receipts"]
            assert all(receipt["standing"] == "accepted" for receipt in receipts), receipts

    async def everyone():
        await asyncio.gather(*map(volunteer, tokens))

    made.wait_until_merged()
    started, cpu = time.perf_counter(), made.cpu()
    uvloop.run(everyone())
    made.wait_until_merged()
    seconds = time.perf_counter() - started
    assert set(made.database.read(reports.census)) == {"solved"}
    return (
        f"{count / seconds:,.0f} a second ({1000 * (made.cpu() - cpu) / count:.2f} ms of CPU each)"
    )


def toy_answer(unit):
    return {"unit": unit["id"], "candidate": {"text": json.dumps(unit["spec"])}}


def throughput(arguments, plugins):
    for name, batch, commit_seconds, target in (
        ("lease to merged", 1, 0, "500"),
        ("lease to merged, in batches of 8", 8, 0, "1,000"),
        ("lease to merged, when a commit takes 5 ms", 1, 0.005, "250"),
    ):
        with project(arguments, {"toy": plugins.sandboxes.digest("python")}) as made:
            made.add_toys(arguments.units)
            with made.serving(commit_seconds=commit_seconds):
                figure = lease_to_merged(made, made.invite(64), batch, toy_answer, arguments.units)
        show(name, figure, f"{target} a second")


async def median_lease(made, tokens, rounds=30):
    connection, times = await made.connect(), []
    for token in tokens * rounds:
        started = time.perf_counter()
        assert (await connection.post("/leases", token, {"images": made.images}))["leases"]
        times.append(time.perf_counter() - started)
    return 1000 * statistics.median(times)


def latency(arguments, plugins):
    medians = []
    for count in (10**4, 10**6):
        with project(arguments, {"toy": plugins.sandboxes.digest("python")}) as made:
            made.add_toys(count)
            with made.serving("--no-merge"):
                medians.append(uvloop.run(median_lease(made, made.invite(30))))
    figure = f"{medians[1] / medians[0]:.2f}x ({medians[1]:.2f} ms against {medians[0]:.2f})"
    show("lease latency, 1,000,000 units to 10,000", figure, "1.5x at most")


def heartbeats(arguments, plugins, volunteers=30_000, period=30):
    """One round. Each volunteer connects anew, and is timed from when its heartbeat was due."""

    async def beat(made, token, lease, due, times):
        connection = await made.connect()
        assert (await connection.post("/renewals", token, {"leases": [lease]}))["leases"] == [lease]
        times.append(time.perf_counter() - due)
        connection.transport.close()

    async def one_round(made, held):
        times = []
        await beat(made, *held[0], 0, [])
        started = time.perf_counter()
        async with asyncio.TaskGroup() as group:
            for number, (token, lease) in enumerate(held):
                due = started + number * period / volunteers
                if (early := due - time.perf_counter()) > 0:
                    await asyncio.sleep(early)
                group.create_task(beat(made, token, lease, due, times))
        return times

    with project(arguments, {"toy": plugins.sandboxes.digest("python")}) as made:
        made.add_toys(volunteers)
        tokens, request = made.invite(volunteers), LeaseRequest(images=made.images)

        def lease_one(db, token):
            volunteer = accounts.identify(db, accounts.hash_token(token))
            return token, offers.lease(db, volunteer, request).leases[0].id

        held = made.database.write(lambda db: [lease_one(db, token) for token in tokens])
        with made.serving("--no-merge"):
            cpu = made.cpu()
            times = uvloop.run(one_round(made, held))
            share = (made.cpu() - cpu) / period
    p99 = 1000 * statistics.quantiles(times, n=100)[-1]
    figure = f"p99 {p99:.0f} ms ({share:.0%} of a core)"
    show("30,000 volunteers, a heartbeat every 30 s", figure, "p99 under 100 ms")


def flood(arguments, plugins):
    """One volunteer keeps asking, on many connections, for work that no unit fits."""

    async def ask_for_ever(made, token):
        connection = await made.connect()
        while True:
            await connection.post("/leases", token, {"images": made.images, "memory_mb": 0})

    async def compare(made, flooder, *tokens):
        calm = await median_lease(made, tokens, 10)
        flooding = [asyncio.create_task(ask_for_ever(made, flooder)) for _ in range(20)]
        flooded = await median_lease(made, tokens, 10)
        assert not any(task.done() for task in flooding)
        return f"{flooded:.2f} ms against {calm:.2f}"

    with project(arguments, {"toy": plugins.sandboxes.digest("python")}) as made:
        made.add_toys(10**5)
        made.database.write(lambda db: db.run("UPDATE units SET memory_mb = 1"))
        with made.serving("--no-merge"):
            figure = uvloop.run(compare(made, *made.invite(31)))
    show("lease latency beside a flooder", figure, "no change")


def growth(arguments, plugins):
    """The operator's commands and the site, on a solved project and one ten times as large."""
    seconds = defaultdict(list)
    for count in (arguments.units // 10, arguments.units):
        with project(arguments, {}) as made:
            made.images = {"toy": plugins.sandboxes.digest("python")}
            lines = (toy_plugin.toy(f"u{n}").model_dump_json() for n in range(count))
            (file := made.folder / "units.jsonl").write_text("\n".join(lines))
            seconds["server add"].append(made.time_command("server", "add", file))
            with made.serving(), httpx.Client(base_url=f"http://127.0.0.1:{made.port}") as http:
                lease_to_merged(made, made.invite(64), 8, toy_answer, count)
                for path in ("/", "/units?q=absent", "/units/u1", "/leaders", "/join", "/metrics"):
                    took = http.get(path).raise_for_status().elapsed
                    seconds[f"the first GET {path}"].append(took.total_seconds())
            for name, *words in (
                ("server units", "server", "units"),
                ("server sync, unchanged", "server", "sync", file),
                ("gate", "gate", made.folder / "corpus"),
                ("gate --since", "gate", made.folder / "corpus", "--since", "HEAD"),
            ):
                seconds[name].append(made.time_command(*words))
    for name, (small, large) in seconds.items():
        show(name, f"{small:.3f} s, and {large:.3f} s at ten times", "10x at most")


def lean(arguments, plugins):
    """Each goal is served under ten ids, and every upload is replayed by the kernel."""
    units, answers = [], {}
    for n in range(arguments.goals):
        source = f"theorem t (a b : Nat) (h : a < b) : a + {n} < 2 * b + {n + 1} := by\n  sorry\n"
        unit = plugins.take("bench", {"plugin": "lean", "id": "t", "spec": {"source": source}})
        candidate = Candidate(text=source.replace("sorry", "omega"))
        evidence = plugins.verify(unit, candidate).evidence
        for name in (f"t{n}-{copy}" for copy in range(10)):
            units.append(unit.model_copy(update={"id": name}))
            upload = Upload(lease="", unit=name, candidate=candidate, evidence=evidence)
            answers[name] = upload.model_dump(mode="json")
    plugins.sandboxes.release_idle()
    with project(arguments, {"lean": plugins.sandboxes.digest("lean")}) as made, made.serving():
        tokens, warming = made.invite(8), len(units) // 10
        for part in (units[:warming], units[warming:]):
            made.add(part)
            made.wait_until_merged()
            started = time.perf_counter()
            figure = lease_to_merged(made, tokens, 1, lambda unit: answers[unit["id"]], len(part))
            made.wait_until_audited()
            audited = f"{len(part) / (time.perf_counter() - started):.0f} a second"
    show("lease to merged, with Lean's replay", figure, "40 a second")
    show("the same, until each source is rebuilt too", audited, "none")


PARTS = {part.__name__: part for part in (throughput, latency, heartbeats, flood, growth, lean)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART")
    parser.add_argument("--database")
    parser.add_argument("--units", type=int, default=10_000)
    parser.add_argument("--goals", type=int, default=40)
    arguments = parser.parse_args()
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    with Sandboxes() as sandboxes:
        for name in arguments.parts or PARTS:
            PARTS[name](arguments, Plugins(sandboxes))

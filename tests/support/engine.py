"""Drives a coordinator's engine step by step, with a clock that only moves when it is told to."""

import json
import threading
from contextlib import closing, contextmanager
from dataclasses import dataclass, field

import httpx

from potluck.seam import Candidate
from potluck.wire import API, LeaseRequest, Provenance, Release, Upload
from potluck_server import accounts, jobs, leases, offers, reports, stored, tasks, uploads
from potluck_server.coordinator import Coordinator
from potluck_server.gatekeeper import Gatekeeper
from potluck_server.merging import Merger
from potluck_server.site.routes import Site
from potluck_server.web import WebServer, listen


@dataclass
class Clock:
    now: float = 1_800_000_000

    def __call__(self):
        self.now += 0.001
        return self.now


def upload_for(lease, provenance=None, **said):
    text = json.dumps({"answer": lease.unit.spec["answer"], **said})
    return Upload(
        lease=lease.id,
        unit=lease.unit.id,
        candidate=Candidate(text=text),
        evidence=b"\x00\xffproof",
        provenance=provenance or Provenance(),
    )


class Engine:
    def __init__(self, database, plugins, corpus):
        self.database, self.plugins, self.corpus = database, plugins, corpus
        self.coordinator = Coordinator(database, plugins)
        self.write, self.read = database.write, database.read
        self.digest = plugins.sandboxes.digest("python")

    def add(self, *units, **options):
        return self.coordinator.add(units, **options)

    def configure(self, **settings):
        self.write(lambda db: db.set_fact("policy", db.fact("policy", {}) | settings))
        self.read(self.database.reload_policy)

    def volunteer(self, name, model="m", trusted=False):
        token = self.write(accounts.invite, name, trusted)
        return Volunteer(self, self.read(accounts.named, name).id, token, model)

    def wait(self, seconds):
        self.database.clock.now += seconds
        self.write(leases.expire)

    def work(self):
        """Run every job that is due, as a worker would."""
        while turns := self.write(tasks.take, "test", 100):
            for lane, turn in turns:
                for task in turn:
                    try:
                        conclusion = task.perform(self.plugins)
                    except Exception as error:
                        self.write(tasks.postpone, task.job, repr(error))
                    else:
                        self.write(conclusion)
                self.write(jobs.end_turn, "test", lane)

    def merge(self):
        with closing(Merger(self.database, self.corpus)) as merger:
            merger.flush()

    def folder(self, unit_id):
        (found,) = self.corpus.glob(f"units/*/{unit_id}")
        return found

    def state(self, unit_id):
        row = self.read(stored.unit_row, unit_id)
        return row and row.state

    def states(self):
        return {row.id: row.state for row in self.read(reports.find_units, most=1000)}

    def credits(self):
        rows = self.read(reports.volunteers)
        return {row["name"]: round(row["credit"], 6) for row in rows if row["credit"]}

    @contextmanager
    def serving(self, slots=2):
        with listen("127.0.0.1", 0) as listener, self.coordinator.running(slots):
            keeper = Gatekeeper(self.coordinator)
            server = WebServer(self.coordinator, keeper, Site(self.coordinator, keeper).routes())
            thread = threading.Thread(target=server.run, args=([listener],))
            thread.start()
            self.url = f"http://127.0.0.1:{listener.getsockname()[1]}"
            try:
                yield self.url
            finally:
                server.should_exit = True
                thread.join()


@dataclass
class Volunteer:
    engine: Engine
    id: int
    token: str
    model: str | None
    _http: httpx.Client | None = field(default=None, repr=False)

    def request(self, **wanted):
        return LeaseRequest(
            **{"images": {"toy": self.engine.digest}, "model": self.model, **wanted}
        )

    def ask(self, **wanted):
        return self.engine.write(offers.lease, self.id, self.request(**wanted))

    def offered(self, **wanted):
        """The ids on offer, in order. Their leases are handed back."""
        granted = self.ask(count=64, **wanted).leases
        for lease in granted:
            self.release(lease, tried=False)
        return [lease.unit.id for lease in granted]

    def lease(self, unit_id):
        granted = self.ask(count=64).leases
        for lease in granted:
            if lease.unit.id != unit_id:
                self.release(lease, tried=False)
        (lease,) = (each for each in granted if each.unit.id == unit_id)
        return lease

    def release(self, lease, tried=True, **fields):
        self.engine.write(leases.release, self.id, Release(lease=lease.id, tried=tried, **fields))

    def renew(self, lease):
        return bool(self.engine.write(leases.renew, self.id, [lease.id]))

    def send(self, lease, **said):
        answers = self.engine.write(uploads.receive_all, self.id, (upload_for(lease, **said),))
        return answers if isinstance(answers, uploads.SlowDown) else answers[0]

    def upload(self, lease, **said):
        answer = self.send(lease, **said)
        self.engine.work()
        is_stored = isinstance(answer, uploads.Stored)
        return self.engine.read(uploads.receipt, lease.id) if is_stored else answer

    def solve(self, unit_id, **said):
        return self.upload(self.lease(unit_id), **said)

    @property
    def reputation(self):
        return self.engine.read(reports.account, self.id).reputation

    @property
    def http(self):
        headers = {"Authorization": f"Bearer {self.token}"}
        self._http = self._http or httpx.Client(
            base_url=self.engine.url + API, headers=headers, timeout=60, verify=False
        )
        return self._http

    def post(self, path, message):
        return self.http.post(path, content=message.model_dump_json())

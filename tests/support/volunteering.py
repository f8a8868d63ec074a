"""Units, a model and a go-between for the tests of the daemon."""

import json
import re
import subprocess
import threading
from collections import Counter
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx

from potluck_client import control
from support.programs import wait_for
from support.scripted_model import scripted_model

FIRST_ROOT = 1_000_003


def easy(number):
    """The free search factors it."""
    return {
        "plugin": "identity",
        "id": f"easy{number}",
        "spec": {"polynomial": f"x^2 + {number + 1}*x"},
    }


def hard(number):
    """Only a model factors it."""
    polynomial = f"x^2 - {FIRST_ROOT + number}^2"
    return {"plugin": "identity", "id": f"hard{number}", "spec": {"polynomial": polynomial}}


@dataclass
class Factoriser:
    """A paid model that solves `hard` units, and replies only while its gate is open."""

    variables: dict = field(default_factory=dict)
    calls: Counter = field(default_factory=Counter)
    gate: threading.Event = field(default_factory=threading.Event)
    hold_back: set = field(default_factory=set)

    def __call__(self, prompt):
        root = int(re.search(r"\b(1\d{6})\b", prompt)[1])
        self.calls[unit := f"hard{root - FIRST_ROOT}"] += 1
        self.gate.wait(120)
        wait_for(lambda: unit not in self.hold_back, 120)
        return f"```\n(x - {root})*(x + {root})\n```"


@contextmanager
def factoriser():
    model = Factoriser()
    model.gate.set()
    with scripted_model(model) as variables:
        prices = {"POTLUCK_PRICE_INPUT": "1", "POTLUCK_PRICE_OUTPUT": "1"}
        model.variables = {**variables, **prices, "POTLUCK_SEARCH_SECONDS": "0"}
        try:
            yield model
        finally:
            model.gate.set()


@contextmanager
def go_between(url, meddle):
    """Pass requests on through `meddle(path, body, forward)`, which gives a response or None."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))

            def forward():
                headers = dict(self.headers)
                return http.request(self.command, url + self.path, content=body, headers=headers)

            with suppress(OSError, httpx.HTTPError, RuntimeError):
                if response := meddle(self.path.rpartition("/")[2], body, forward):
                    self.send_response(response.status_code)
                    self.send_header("Content-Length", len(response.content))
                    self.end_headers()
                    self.wfile.write(response.content)

        do_GET = do_POST

        def log_message(self, *arguments):
            pass

    with httpx.Client(timeout=90) as http, ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@dataclass
class Running:
    potluck: object
    process: subprocess.Popen

    def status(self):
        assert self.process.poll() is None, self.log()
        return control.ask(self.potluck.home, control.Request.STATUS)

    def until(self, condition):
        return wait_for(lambda: (now := self.status()) and condition(now) and now)

    def idle_because(self, words):
        return self.until(lambda now: now["state"] == "idle" and words in now["idle_reason"])

    def log(self):
        return self.potluck.home.with_suffix(".log").read_text()


def hurried(module, constant, seconds=0.1):
    """A prelude that cuts one of the daemon's long waits short."""
    return f"import potluck_client.{module} as it\nassert it.{constant}\nit.{constant} = {seconds}"


@contextmanager
def running(potluck, *arguments, env=None, prelude="", echo=True):
    """`potluck run`, killed on leaving."""
    with potluck.home.with_suffix(".log").open("a") as log:
        process = potluck.start("run", *arguments, env=env, prelude=prelude, stdout=log, stderr=log)
    daemon = Running(potluck, process)
    try:
        yield daemon
    finally:
        process.kill()
        process.wait()
        if echo:
            print(daemon.log()[-6000:])
    assert "Traceback" not in daemon.log()


def write_units(path, *records):
    path.write_text(json.dumps(records))
    return path

"""A local stand-in for a hosted provider. It speaks all four protocols, and keeps a bill."""

import json
import threading
import time
from collections import deque
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from support.provider_streams import STREAMS

KEY = "sk-canary-7Qx2mW9pLr4tZc8vNb6dHf3k"
MODELS = {
    "anthropic": "claude-sonnet-5-6",
    "openai": "gpt-6.2-sol",
    "gemini": "gemini-4-neon",
    "openrouter": "anthropic/claude-sonnet-5.6",
    "deepseek": "deepseek-v4-pro",
    "compatible": "home-made",
}


@dataclass
class Say:
    """A reply. Its counts are totals: `input` has the cached tokens, and `output` the reasoning."""

    text: str = "a proof"
    ending: str = "complete"
    input: int = 100
    output: int = 20
    cache_read: int = 0
    cache_write: int = 0
    reasoning: int = 0
    usd: float | None = None
    breaks: str | None = None
    """Half way: `cut` drops the connection, `early` ends it cleanly, `error` sends an error."""
    error: str = "Overloaded"
    seconds: float = 0
    """How long it takes, half way through."""


@dataclass
class Answer:
    """Anything but a stream."""

    status: int
    body: object = ""
    headers: dict = field(default_factory=dict)


@dataclass
class Request:
    path: str
    headers: dict
    body: dict
    at: float

    @property
    def key(self):
        bearer = self.headers.get("authorization", "").removeprefix("Bearer ")
        return bearer or self.headers.get("x-goog-api-key")

    @property
    def output_limit(self):
        gemini = self.body.get("generationConfig", {}).get("maxOutputTokens")
        return gemini or self.body.get("max_tokens") or self.body["max_output_tokens"]

    @property
    def prompt(self):
        if "contents" in self.body:
            return self.body["contents"][-1]["parts"][0]["text"]
        return (self.body.get("messages") or self.body["input"])[-1]["content"]


@dataclass
class Hosted:
    key: str | None = KEY
    url: str = ""
    script: deque = field(default_factory=deque)
    """The next replies. After them, `behave` decides."""
    behave: object = lambda request: Say()
    pages: dict = field(default_factory=dict)
    """JSON for other paths."""
    listed: dict = field(default_factory=lambda: dict.fromkeys(MODELS.values(), (200_000, 64_000)))
    calls: list = field(default_factory=list)
    requests: list = field(default_factory=list)
    billed: list = field(default_factory=list)
    """A reply is billed in full once it is begun, whether or not it arrives."""

    def will(self, *replies):
        self.script.extend(replies)

    def settings(self, provider="anthropic"):
        return {"provider": provider, "model": MODELS[provider], "base_url": self.url}

    def variables(self, provider="anthropic"):
        named = {**self.settings(provider), "api_key": self.key}
        return {f"POTLUCK_{name.upper()}": value for name, value in named.items() if value}

    def listing(self, request):
        models = self.listed.items()
        if "x-goog-api-key" in request.headers:
            entries = [
                {"name": f"models/{name}", "inputTokenLimit": window, "outputTokenLimit": output}
                for name, (window, output) in models
            ]
            return {"models": entries}
        if "anthropic-version" in request.headers:
            entries = [{"id": n, "max_input_tokens": w, "max_tokens": o} for n, (w, o) in models]
        else:
            entries = [{"id": name, "context_length": window} for name, (window, _) in models]
        return {"object": "list", "data": entries, "has_more": False}

    def answer(self, request):
        self.requests.append(request)
        path = request.path.partition("?")[0]
        stream = next((s for ending, s in STREAMS.items() if path.endswith(ending)), None)
        if stream:
            self.calls.append(request)
        if self.key and request.key != self.key:
            return Answer(401, {"error": {"message": f"Incorrect API key: {request.key}"}})
        if not stream:
            page = {"/v1/models": self.listing(request), "/v1/key": {}, **self.pages}.get(path)
            return Answer(404, "not found") if page is None else Answer(200, page)
        reply = self.script.popleft() if self.script else self.behave(request)
        if isinstance(reply, Answer):
            return reply
        self.billed.append(reply)
        return reply, *stream(reply)


def _handler(hosted):
    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def handle(self):
            with suppress(OSError, json.JSONDecodeError):  # clients are killed on purpose
                super().handle()

        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
            headers = {name.lower(): value for name, value in self.headers.items()}
            answer = hosted.answer(Request(self.path, headers, body, time.monotonic()))
            self.whole(answer) if isinstance(answer, Answer) else self.stream(*answer)

        do_GET = do_POST

        def start(self, status, headers):
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()

        def whole(self, answer):
            body = answer.body if isinstance(answer.body, str) else json.dumps(answer.body)
            headers = {"Content-Type": "application/json", "Content-Length": len(body.encode())}
            self.start(answer.status, headers | answer.headers)
            self.wfile.write(body.encode())

        def send(self, events):
            for event in events:
                data = event if isinstance(event, str) else json.dumps(event, ensure_ascii=False)
                name = f"event: {event['type']}\n" if "type" in event else ""
                chunk = f"{name}data: {data}\n\n".encode(errors="backslashreplace")
                self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))

        def stream(self, say, start, end, error):
            self.start(200, {"Content-Type": "text/event-stream", "Transfer-Encoding": "chunked"})
            self.send(start)
            time.sleep(say.seconds)
            if say.breaks == "cut":
                self.close_connection = True
                return
            self.send({None: end, "early": [], "error": [error]}[say.breaks])
            self.wfile.write(b"0\r\n\r\n")

        def log_message(self, *arguments):
            pass

    return Handler


class _Server(ThreadingHTTPServer):
    request_queue_size = 64
    block_on_close = False


@contextmanager
def hosted_model(tls=None, **options):
    hosted = Hosted(**options)
    with _Server(("127.0.0.1", 0), _handler(hosted)) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        hosted.url = f"http{'s' if tls else ''}://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
        try:
            yield hosted
        finally:
            server.shutdown()

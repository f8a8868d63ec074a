"""One endpoint over HTTP. Whatever goes wrong leaves here as a `Failure`."""

import json
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from itertools import islice
from typing import Any

import httpx
from httpx_sse import EventSource

from potluck import __version__
from potluck.errors import InputError
from potluck.redaction import keep_secret
from potluck_client.endpoints import host_of, is_local
from potluck_client.keys import require_safe_address
from potluck_client.providers import anthropic, chat, gemini, responses
from potluck_client.providers.base import (
    Adapter,
    Ending,
    Json,
    Offer,
    Question,
    Reply,
    count,
    dig,
    items,
)
from potluck_client.providers.failures import Failure, Fault, classify

CONNECT_SECONDS = 15
LOOK_UP_SECONDS = 20
MAX_RESPONSE_BYTES = 256 * 2**20
OLLAMA_CONTEXT_TOKENS = 4096

ADAPTERS: dict[str, type[Adapter]] = {
    "anthropic": anthropic.Messages,
    "openai": responses.Responses,
    "gemini": gemini.GenerateContent,
    "openrouter": chat.OpenRouter,
    "deepseek": chat.DeepSeek,
    "compatible": chat.Chat,
}
_DIALECTS_BY_HOST = {
    r"(.+\.)?openrouter\.ai": chat.OpenRouter,
    r"api\.deepseek\.com": chat.DeepSeek,
    r"api\.openai\.com|.+\.openai\.azure\.com": chat.OpenAIChat,
}
_NOTHING_WAS_SENT = httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError, httpx.PoolTimeout


def adapter_for(provider: str, url: str) -> Adapter:
    for hosts, dialect in _DIALECTS_BY_HOST.items():
        if provider == "compatible" and re.fullmatch(hosts, host_of(url)):
            return dialect()
    return ADAPTERS[provider]()


def http_client(url: str, headers: dict[str, str]) -> httpx.Client:
    """It follows no redirect, and shows a proxy no secret: plain local traffic goes direct."""
    is_direct = url.startswith("http://") and is_local(url)
    try:
        return httpx.Client(
            headers={"User-Agent": f"potluck/{__version__}", **headers},
            timeout=LOOK_UP_SECONDS,
            limits=httpx.Limits(max_connections=None),
            follow_redirects=False,
            trust_env=not is_direct,
        )
    except OSError as error:
        raise InputError(f"SSL_CERT_FILE or SSL_CERT_DIR cannot be used: {error}") from None
    except ImportError, ValueError, httpx.InvalidURL:
        raise InputError(
            "HTTPS_PROXY, HTTP_PROXY or ALL_PROXY cannot be used; give an http:// or https:// proxy"
        ) from None


class _Overrun(httpx.ReadError):
    """A reply went on for too long."""


class _Bounded(httpx.SyncByteStream):
    """httpx times each read, which a trickle of keep-alives would satisfy for ever."""

    def __init__(self, stream: Any, deadline: float) -> None:
        self._stream, self._deadline = stream, deadline

    def __iter__(self) -> Iterator[bytes]:
        received = 0
        for chunk in self._stream:
            yield chunk
            received += len(chunk)
            if time.monotonic() > self._deadline or received > MAX_RESPONSE_BYTES:
                raise _Overrun("the reply did not end within reply_seconds")

    def close(self) -> None:
        self._stream.close()


def _events(response: httpx.Response) -> Iterator[Json]:
    is_stream = "text/event-stream" in response.headers.get("content-type", "")
    texts = (it.data for it in EventSource(response).iter_sse()) if is_stream else [response.read()]
    for text in texts:
        if text and text != "[DONE]":
            try:
                event = json.loads(text)
            except ValueError, RecursionError:
                event = None
            if not isinstance(event, dict):
                raise httpx.DecodingError("the answer is not this API's JSON; check base_url")
            yield event


class Connection:
    def __init__(self, provider: str, url: str, key: str | None) -> None:
        if key:
            keep_secret(key)
            require_safe_address(url)
        self._url = url
        self._adapter = adapter_for(provider, url)
        self._http = http_client(url, self._adapter.headers(key))

    @contextmanager
    def _open(self, url: str, body: Json | None, seconds: float) -> Iterator[httpx.Response]:
        method, deadline = "POST" if body else "GET", time.monotonic() + seconds
        timeout = httpx.Timeout(seconds, connect=min(seconds, CONNECT_SECONDS))
        try:
            with self._http.stream(method, url, json=body, timeout=timeout) as response:
                response.stream = _Bounded(response.stream, deadline)
                if response.status_code != 200:
                    start = b"".join(islice(response.iter_bytes(4096), 16))
                    raise _failure(response, start.decode(errors="replace"))
                yield response
        except (*_NOTHING_WAS_SENT, httpx.InvalidURL) as error:
            hint = "; name a private CA in SSL_CERT_FILE" if "CERTIFICATE" in str(error) else ""
            raise Failure(Fault.UNREACHABLE, f"{error or 'timed out'}{hint}") from None
        except httpx.HTTPError as error:
            raise Failure(Fault.CUT, str(error) or "timed out", maybe_billed=True) from None

    def ask(self, question: Question, seconds: float) -> Reply:
        """One request, never repeated here: each try needs a reservation of its own."""
        path, body = self._adapter.request(question)
        reply = Reply()
        try:
            with self._open(self._url + path, body, seconds) as response:
                self._read(response, question, reply)
            if reply.ending in (None, Ending.BROKEN):
                raise Failure(Fault.CUT, "the stream ended before the reply", maybe_billed=True)
        except Failure as failure:
            # A reply that has ended is whole, whatever became of the connection afterwards.
            if reply.ending in (None, Ending.BROKEN):
                failure.usage = reply.usage
                raise
        hit_the_limit = reply.usage and reply.usage.output >= question.max_output_tokens
        if reply.ending is Ending.COMPLETE and hit_the_limit:  # llama.cpp does not always say so
            reply.ending = Ending.TRUNCATED
        return reply

    def _read(self, response: httpx.Response, question: Question, reply: Reply) -> None:
        try:
            for event in _events(response):
                self._adapter.read(event, reply)
                if reply.usage and not (
                    reply.usage.input and (reply.usage.output or not reply.pieces)
                ):
                    reply.usage = None  # zeros from a server that does not count
                if error := self._adapter.error_in(event):
                    raise _failure(response, json.dumps({"error": error}))
                # Each piece is at least a token, so this server ignores the output limit.
                if len(reply.pieces) > question.max_output_tokens and not reply.ending:
                    raise _Overrun("the reply passed its output limit")
        except _Overrun:
            if not reply.pieces:
                raise
            reply.ending = reply.ending or Ending.TRUNCATED

    def _get(self, url: str, body: Json | None = None, seconds: float = LOOK_UP_SECONDS) -> Json:
        with self._open(url, body, seconds) as response:
            return next(_events(response), {})

    def offers(self, seconds: float = LOOK_UP_SECONDS) -> list[Offer]:
        """The provider's models. It costs nothing, and fails on a bad key."""
        if self._adapter.key_check_path:
            account = self._get(self._url + self._adapter.key_check_path)
            if dig(account, "data", "limit_remaining") == 0:
                raise Failure(Fault.NO_CREDIT, "this key has reached its own limit")
        listing = self._get(self._url + self._adapter.models_path, seconds=seconds)
        if dig(listing, "data", 0, "owned_by") == "llamacpp":  # which lists models for anyone
            self._get(f"{self._url.removesuffix('/v1')}/props", seconds=seconds)
        return self._adapter.offers(listing)

    def describe(self, model: str) -> Offer:
        """A model's limits, so far as the server will tell."""
        if is_local(self._url) and type(self._adapter) is chat.Chat:
            for served_window in (self._ollama_window, self._llama_cpp_window):
                with suppress(Failure):
                    if window := served_window(self._url.removesuffix("/v1"), model):
                        return Offer(model, window)
        with suppress(Failure):
            for offer in self._adapter.offers(self._get(self._url + self._adapter.models_path)):
                if offer.name == model:
                    return offer
        return Offer(model)

    def _ollama_window(self, root: str, model: str) -> int:
        """What Ollama has allocated, which is usually far less than the model was trained for."""
        loaded = self._get(f"{root}/api/ps")
        if "models" not in loaded:
            return 0
        for each in items(loaded, "models"):
            if each.get("name") in (model, f"{model}:latest") and count(each, "context_length"):
                return count(each, "context_length")
        with suppress(Failure):
            parameters = self._get(f"{root}/api/show", {"model": model}).get("parameters")
            if stated := re.search(r"\bnum_ctx\s+(\d{1,8})", str(parameters)):
                return int(stated[1])
        return OLLAMA_CONTEXT_TOKENS

    def _llama_cpp_window(self, root: str, model: str) -> int:
        return count(self._get(f"{root}/props"), "default_generation_settings", "n_ctx")


def _failure(response: httpx.Response, text: str) -> Failure:
    return classify(response.status_code, response.headers, text, datetime.now(UTC))

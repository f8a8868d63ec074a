"""The one place that says what a provider's failure means."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from enum import StrEnum

from potluck.errors import ProviderError
from potluck.redaction import redact
from potluck.text import printable, shorten
from potluck_client.providers.base import Usage, count, dig

LONGEST_DELAY = 86_400
DAILY_QUOTA_DELAY = 3600


class Fault(StrEnum):
    BAD_KEY = "bad key"
    NO_CREDIT = "no credit"
    REJECTED = "request rejected"  # such as an unknown model, or an effort that it lacks
    RATE_LIMIT = "rate limit"
    OVERLOAD = "overload"
    UNREACHABLE = "unreachable"
    CUT = "reply cut off"
    PROMPT_TOO_LONG = "prompt too long"
    OUTPUT_TOO_LONG = "output limit too high"
    REFUSED = "prompt refused"


TRANSIENT = (Fault.RATE_LIMIT, Fault.OVERLOAD, Fault.UNREACHABLE, Fault.CUT)


class Failure(ProviderError):
    """A request that gave no reply. `detail` is safe to show."""

    def __init__(
        self,
        fault: Fault,
        detail: str,
        *,
        maybe_billed: bool = False,
        delay: float | None = None,
        may_retry: bool = True,
    ) -> None:
        # Masked before it is shortened, or half of a key could survive.
        self.detail = shorten(printable(" ".join(redact(detail).split())), 300)
        super().__init__(f"{fault}: {self.detail}")
        self.fault = fault
        self.maybe_billed = maybe_billed
        self.delay = delay
        self.is_transient = may_retry and fault in TRANSIENT
        self.usage: Usage | None = None


# Matched in order against the status and the body. Providers disagree about statuses: OpenAI
# reports an empty account as 429, Gemini a bad key as 400. Plain rate limits mention "billing".
_BY_WORDS = {
    r"openrouter_in_flight_budget": Fault.RATE_LIMIT,
    r"insufficient_quota|insufficient (balance|credits)|credit.balance|billing_(not_active|error)"
    r"|spend_limit_(reached|exceeded)|usage_limit_exceeded|specified (workspace )?api usage limits"
    r"|^403 .*limit_source|prepayment|limit: 0\b": Fault.NO_CREDIT,
    r"api_key_invalid|invalid_api_key|authentication_error|api key (not valid|expired)": (
        Fault.BAD_KEY
    ),
    r"^429 |rate_limit|slow_down|resource_exhausted": Fault.RATE_LIMIT,
    r"overloaded": Fault.OVERLOAD,
    r"prompt is too long|context_length_exceeded|maximum context length|exceed_context_size"
    r"|input token count.{0,40}exceeds|exceed context limit": Fault.PROMPT_TOO_LONG,
    r"max_?(completion_|output_?)?tokens.{0,80}(too large|range|at most|maximum|less than)": (
        Fault.OUTPUT_TOO_LONG
    ),
    r"invalid_prompt|content_filter|content_policy|flagged": Fault.REFUSED,
}
_BY_STATUS = {
    401: Fault.BAD_KEY,
    402: Fault.NO_CREDIT,
    403: Fault.BAD_KEY,
    408: Fault.OVERLOAD,
    409: Fault.OVERLOAD,
    413: Fault.PROMPT_TOO_LONG,
}
_TURNED_AWAY = (503, 529)


def _fault(status: int, text: str) -> Fault:
    if status != 401:
        for words, fault in _BY_WORDS.items():
            if re.search(words, f"{status} {text}", re.IGNORECASE | re.DOTALL):
                return fault
    return _BY_STATUS.get(status, Fault.REJECTED if 300 <= status < 500 else Fault.OVERLOAD)


def asked_delay(headers: Mapping[str, str], text: str, now: datetime) -> float | None:
    """How many seconds the provider wants us to wait."""
    delays: list[float] = []
    with suppress(KeyError, ValueError):
        delays.append(float(headers["retry-after-ms"]) / 1000)
    with suppress(KeyError, ValueError):
        delays.append(float(headers["retry-after"]))
    with suppress(KeyError, ValueError):
        until = parsedate_to_datetime(headers["retry-after"])
        delays.append((until.replace(tzinfo=until.tzinfo or UTC) - now).total_seconds())
    if re.search(r'"quotaId":\s*"[^"]*PerDay', text):
        delays.append(DAILY_QUOTA_DELAY)
    if in_body := re.search(r'"retryDelay":\s*"(\d+(?:\.\d+)?)s"', text):
        delays.append(float(in_body[1]))
    return min(max(0.0, delays[0]), LONGEST_DELAY) if delays else None


def classify(status: int, headers: Mapping[str, str], text: str, now: datetime) -> Failure:
    """`status` is 200 for an error that arrived inside a reply, and `text` is the error's body."""
    try:
        body = json.loads(text)
    except ValueError, RecursionError:
        body = None
    error = dig(body, "error") or dig(body, 0, "error") or body
    message = dig(error, "message") or (error if isinstance(error, str) else text)
    if 300 <= status < 400:
        message = "a redirect, which a key never follows; correct base_url"
    stated = status if status != 200 else count(error, "code") or status
    return Failure(
        _fault(stated, text),
        f"HTTP {stated}: {message}" if stated != 200 else str(message),
        # Work may have been done behind a gateway's error, or before a stream broke.
        maybe_billed=status in (200, 408) or (status >= 500 and status not in _TURNED_AWAY),
        delay=asked_delay(headers, text, now),
        may_retry=headers.get("x-should-retry") != "false",
    )

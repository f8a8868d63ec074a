"""What a call costs. Dollars per million tokens, times tokens, is millionths of a dollar."""

import json
import math
import os
import re
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from decimal import Decimal

from pydantic import BaseModel

from potluck.errors import InfrastructureError
from potluck_client.endpoints import PROVIDERS, is_local
from potluck_client.model_settings import Rung
from potluck_client.providers.base import Usage

CACHE_WRITE_MARKUP = Decimal("1.25")

# Models that nobody can run at home. A local server that offers one, for a key, is a paid gateway.
_HOSTED_ONLY = {"anthropic": "claude-", "openai": r"gpt-\d|o\d", "google": "gemini-"}


class Tariff(BaseModel):
    """Rates, and when they apply."""

    input: Decimal
    output: Decimal
    cache_read: Decimal
    cache_write: Decimal
    request_micros: Decimal = Decimal(0)
    since: date | None = None
    hours: tuple[time, time] | None = None
    above_tokens: int = -1

    def applies(self, moment: datetime, input_tokens: int) -> bool:
        if input_tokens <= self.above_tokens or (self.since and moment.date() < self.since):
            return False
        if not self.hours:
            return True
        start, end, now = *self.hours, moment.timetz()
        return start <= now < end if start <= end else not end <= now < start

    def cost(self, usage: Usage) -> int:
        fresh = max(0, usage.input - usage.cache_read - usage.cache_write)
        return math.ceil(
            fresh * self.input
            + usage.cache_read * self.cache_read
            + usage.cache_write * self.cache_write
            + usage.output * self.output
            + self.request_micros
        )


class Price(BaseModel):
    tariffs: list[Tariff]
    """The last that applies is in force."""
    context_tokens: int | None = None

    @classmethod
    def flat(cls, input: Decimal, output: Decimal) -> Price:
        """A price that someone typed says nothing of caching, so it gets no discount."""
        write = input * CACHE_WRITE_MARKUP
        return cls(
            tariffs=[Tariff(input=input, output=output, cache_read=input, cache_write=write)]
        )

    def at(self, moment: datetime, input_tokens: int = 0) -> Tariff:
        in_force = (each for each in reversed(self.tariffs) if each.applies(moment, input_tokens))
        return next(in_force, self.tariffs[0])

    def ceiling(self, moment: datetime, input_tokens: int) -> Tariff:
        """The highest rates that a call which starts now could meet."""
        moments = [moment + timedelta(minutes=30 * step) for step in range(49)]
        met = (
            [self.at(each, input_tokens) for each in moments] if self.tariffs[1:] else self.tariffs
        )
        dearest_input = max(max(each.input, each.cache_write, each.cache_read) for each in met)
        return Tariff(
            input=dearest_input,
            cache_read=dearest_input,
            cache_write=dearest_input,
            output=max(each.output for each in met),
            request_micros=max(each.request_micros for each in met),
        )

    def worst_case(self, moment: datetime, input_tokens: int, output_tokens: int) -> int:
        return self.ceiling(moment, input_tokens).cost(Usage(input_tokens, output_tokens))

    def cost(self, usage: Usage, started: datetime, ended: datetime) -> int:
        return max(self.at(moment, usage.input).cost(usage) for moment in (started, ended))

    @property
    def is_free(self) -> bool:
        return not any(each.input or each.output or each.request_micros for each in self.tariffs)


FREE = Price.flat(Decimal(0), Decimal(0))


@dataclass(frozen=True)
class _Query:
    table: str | None
    url: str
    model: str


_known: dict[_Query, Price | None] = {}


def _look_up(queries: Sequence[_Query]) -> None:
    """The table can take 90 MB to load, so a child reads it and the daemon stays small."""
    if not (new := [query for query in queries if query not in _known]):
        return
    child = subprocess.run(
        [sys.executable, "-P", "-m", "potluck_client.price_table"],
        input=json.dumps([vars(query) for query in new]),
        capture_output=True,
        text=True,
        env={k: v for k, v in os.environ.items() if k.startswith(("PYTHON", "LD_", "HOME"))},
    )
    if child.returncode:
        raise InfrastructureError(f"cannot read the price table: {child.stderr.strip()[-300:]}")
    for query, found in zip(new, json.loads(child.stdout), strict=True):
        _known[query] = found and Price.model_validate(found)


def _query(rung: Rung, has_key: bool) -> _Query | None:
    """None for a model that runs on the volunteer's own hardware."""
    if rung.provider != "compatible" or not is_local(rung.url):
        return _Query(PROVIDERS[rung.provider].price_table, rung.url, rung.name)
    for table, pattern in _HOSTED_ONLY.items():
        if has_key and re.match(pattern, rung.name):
            return _Query(table, rung.url, rung.name)
    return None


def prices_of(rungs: Sequence[Rung], has_key: bool) -> list[Price | None]:
    """None where a model costs money, and only the volunteer can say how much."""
    queries = [_query(rung, has_key) if rung.price_input is None else None for rung in rungs]
    _look_up([query for query in queries if query])

    def price(rung: Rung, query: _Query | None) -> Price | None:
        if rung.price_input is not None and rung.price_output is not None:
            return Price.flat(rung.price_input, rung.price_output)
        return _known[query] if query else FREE

    return list(map(price, rungs, queries, strict=True))


def ask_for_a_price(rung: Rung) -> str:
    return (
        f"the price of {rung.name} is not known, so no cap could hold; set price_input and "
        "price_output (POTLUCK_PRICE_INPUT, POTLUCK_PRICE_OUTPUT) in dollars per million tokens"
    )

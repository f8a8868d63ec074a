"""Reads genai-prices. `prices` runs this as a child: queries in, prices out, both as JSON."""

import json
import re
import sys
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

from genai_prices import types
from genai_prices.data_snapshot import get_snapshot

_SNAPSHOT_SUFFIX = re.compile(r"-(\d{8}|\d{4}-\d\d-\d\d|latest)$")


def _names(match: object) -> Iterator[str]:
    """The whole names that a rule spells out."""
    if isinstance(match, types.ClauseEquals):
        yield match.equals
    elif isinstance(match, types.ClauseOr):
        for clause in match.or_:
            yield from _names(clause)


def is_exact(model: types.ModelInfo, name: str) -> bool:
    """The table also matches by prefix, which would price a `-pro` like its cheaper namesake."""
    spelt_out = {
        _SNAPSHOT_SUFFIX.sub("", each.lower()) for each in (model.id, *_names(model.match))
    }
    return _SNAPSHOT_SUFFIX.sub("", name.lower()) in spelt_out


def _rate(price: Decimal | types.TieredPrices | None, above_tokens: int) -> Decimal | None:
    if not isinstance(price, types.TieredPrices):
        return price
    return [price.base, *(tier.price for tier in price.tiers if tier.start <= above_tokens)][-1]


def _tariffs(prices: types.ModelPrice, constraint: object) -> Iterator[dict[str, Any]]:
    when: dict[str, Any] = {}
    if isinstance(constraint, types.StartDateConstraint):
        when["since"] = constraint.start_date
    elif isinstance(constraint, types.TimeOfDateConstraint):
        when["hours"] = constraint.start_time, constraint.end_time
    tiered = [each for each in vars(prices).values() if isinstance(each, types.TieredPrices)]
    for above in sorted({-1, *(tier.start for each in tiered for tier in each.tiers)}):
        rates = {name: _rate(price, above) or 0 for name, price in vars(prices).items()}
        fresh, output = rates.get("input_mtok"), rates.get("output_mtok")
        if not (fresh and output):
            raise LookupError("an entry with no token price is no evidence that it is free")
        yield {
            **when,
            "above_tokens": above,
            "input": fresh,
            "output": max(output, rates.get("output_reasoning_mtok", 0)),
            "cache_read": rates.get("cache_read_mtok") or fresh,
            "cache_write": rates.get("cache_write_mtok") or fresh,
            "request_micros": rates.get("requests_kcount", 0) * 1000,
        }


def look_up(table: str | None, url: str, model: str) -> dict[str, Any] | None:
    try:
        _, entry = get_snapshot().find_provider_model(model, None, table, None if table else url)
        if not is_exact(entry, model):
            return None
        periods = entry.prices
        if not isinstance(periods, list):
            periods = [types.ConditionalPrice(prices=periods)]
        tariffs = [each for it in periods for each in _tariffs(it.prices, it.constraint)]
    except LookupError:
        return None
    return {"tariffs": tariffs, "context_tokens": entry.context_window} if tariffs else None


if __name__ == "__main__":
    json.dump([look_up(**query) for query in json.load(sys.stdin)], sys.stdout, default=str)

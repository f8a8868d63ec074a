"""What the ledger says about costs, for `potluck spend`."""

from dataclasses import dataclass
from datetime import date

from potluck_client.ledger import Ledger
from potluck_client.money import MICROS

GROUPS = ("day", "model", "unit")


@dataclass(frozen=True)
class Line:
    name: str
    usd: float
    estimated_usd: float
    """The part of `usd` that is a worst case, as the call's usage has not arrived."""
    calls: int
    input_tokens: int
    cached_tokens: int
    output_tokens: int
    reasoning_tokens: int
    accepted: int
    """Results that a model worked on."""
    usd_per_accepted: float | None


def lines(ledger: Ledger, since: date, group: str | None = None) -> list[Line]:
    """A line for each day, model or unit; with no group, one for them all."""
    assert group in (None, *GROUPS)
    key, day = group or "'total'", since.isoformat()
    accepted = dict(
        ledger.rows(
            f"SELECT {key}, count(*) FROM accepted WHERE day >= ? AND model NOT NULL GROUP BY 1",
            day,
        )
    )
    rows = ledger.rows(
        f"SELECT {key}, sum(charged), sum(charged * estimated), count(*), sum(input), "
        "sum(cache_read), sum(output), sum(reasoning) FROM calls WHERE day >= ? GROUP BY 1",
        day,
    )
    sums = {name: [0] * 7 for name in accepted} | {name: rest for name, *rest in rows}
    found = []
    for name, (charged, estimated, calls, read, cached, written, reasoning) in sums.items():
        usd, results = charged / MICROS, accepted.get(name, 0)
        each = usd / results if results else None
        tokens = read, cached, written, reasoning
        found.append(Line(name, usd, estimated / MICROS, calls, *tokens, results, each))
    return sorted(found, key=lambda line: (0 if group == "day" else -line.usd, line.name))


def accepted_without_a_model(ledger: Ledger, since: date) -> int:
    query = "SELECT count(*) FROM accepted WHERE day >= ? AND model IS NULL"
    return int(ledger.rows(query, since.isoformat())[0][0])

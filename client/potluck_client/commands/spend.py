"""`potluck spend`."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from datetime import UTC, datetime, timedelta
from typing import Annotated

import typer

from potluck.cli import JsonOption, say
from potluck.text import shorten
from potluck_client import budget
from potluck_client.ledger import HISTORY, Ledger, ledger_file
from potluck_client.money import MICROS, show_dollars
from potluck_client.settings import load_settings
from potluck_client.spending import GROUPS, Line, accepted_without_a_model, lines

UNITS_SHOWN = 10


def _dollars(usd: float | None) -> str:
    return "-" if usd is None else show_dollars(round(usd * MICROS))


def _table(title: str, rows: Sequence[Line]) -> str:
    cells = [[title, "Cost", "Calls", "Tokens in", "Tokens out", "Accepted", "Each"]]
    for it in rows:
        counts = (f"{n:,}" for n in (it.calls, it.input_tokens, it.output_tokens, it.accepted))
        cells.append(
            [shorten(it.name, 40), _dollars(it.usd), *counts, _dollars(it.usd_per_accepted)]
        )
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join(
        "  ".join([name.ljust(widths[0]), *map(str.rjust, rest, widths[1:], strict=True)])
        for name, *rest in cells
    )


def spend(
    days: Annotated[
        int, typer.Option(min=1, max=HISTORY.days, help="How many days to cover, with today.")
    ] = 31,
    as_json: JsonOption = False,
) -> None:
    """Show what the model has cost: by day, model and unit, and for each accepted result."""
    caps, now = load_settings().caps, datetime.now(UTC)
    ledger, since = Ledger(ledger_file()), now.date() - timedelta(days=days - 1)
    spent, total = ledger.spent(now), next(iter(lines(ledger, since)), None)
    left, free_results = (
        budget.room(caps, spent, now.date()),
        accepted_without_a_model(ledger, since),
    )
    groups = {group: lines(ledger, since, group) for group in GROUPS}
    if as_json:
        report = {
            "today_usd": spent.today / MICROS,
            "daily_usd": caps.daily / MICROS,
            "month_usd": spent.month / MICROS,
            "monthly_usd": caps.monthly / MICROS,
            "available_usd": left / MICROS,
            "since": since.isoformat(),
            "usd": total.usd if total else 0,
            "estimated_usd": total.estimated_usd if total else 0,
            "accepted": total.accepted if total else 0,
            "accepted_without_a_model": free_results,
            "usd_per_accepted": total.usd_per_accepted if total else None,
            **{f"by_{group}": list(map(asdict, rows)) for group, rows in groups.items()},
        }
        print(json.dumps(report))
        return
    say(f"Today (UTC)    {show_dollars(spent.today)} of {show_dollars(caps.daily)}")
    say(f"This month     {show_dollars(spent.month)} of {show_dollars(caps.monthly)}")
    say(f"Available now  {show_dollars(left)}")
    if not total:
        say(f"\nNo model has been called since {since}.")
    else:
        say(f"\n{_table('Day', groups['day'])}\n\n{_table('Model', groups['model'])}\n")
        say(_table("Unit", groups["unit"][:UNITS_SHOWN]))
        if (more := len(groups["unit"]) - UNITS_SHOWN) > 0:
            say(f"and {more:,} more, which --json lists")
        each = f", at {_dollars(total.usd_per_accepted)} each" if total.accepted else ""
        say(f"\nSince {since}: {_dollars(total.usd)}. Accepted results: {total.accepted:,}{each}.")
        if total.estimated_usd:
            say(
                f"{_dollars(total.estimated_usd)} of that is the worst case of calls whose usage "
                "has not arrived; the provider may have billed less."
            )
    if free_results:
        say(f"Results accepted with no model call: {free_results:,}.")

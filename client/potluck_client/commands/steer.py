"""`potluck status`, `pause`, `resume` and `drain`. They start quickly, so they import little."""

import json
import sys
import time
from typing import Annotated

import typer

from potluck.cli import JsonOption, say
from potluck.errors import InfrastructureError
from potluck_client import control
from potluck_client.control import Mode, Report, Request

_CLEAR_SCREEN = "\x1b[H\x1b[J"


def _current_report() -> Report:
    home = control.steered_home()
    if report := control.ask(home, Request.STATUS):
        return report
    mode = control.read_mode(home)
    reason = f"no daemon runs in {home}; start one with `potluck run` or `potluck service install`"
    if mode is not Mode.WORK:
        reason += f". It will take no units until `potluck resume` ends the {mode}"
    return {
        "version": control.VERSION,
        "running": False,
        "mode": mode,
        "state": "stopped",
        "idle_reason": reason,
    }


def _slot(slot: Report) -> str:
    if slot["unit"] is None:
        return "idle"
    return f"{slot['unit']} ({slot['plugin']}): {slot['doing']}, {slot['seconds']:.0f} s"


def _spending(report: Report) -> str:
    spent = report["spending"]
    if not spent:
        return "unknown: the ledger cannot be read"
    return (
        f"${spent['today_usd']:.2f} of ${spent['daily_usd']:.2f} today, "
        f"${spent['month_usd']:.2f} of ${spent['monthly_usd']:.2f} this month"
    )


def describe(report: Report) -> str:
    rows = [("State", report["state"])]
    if report["idle_reason"]:
        rows.append(
            ("Free slots" if report["state"] == "working" else "Why", report["idle_reason"])
        )
    if report["running"]:
        results = [f"{count} {word}" for word, count in sorted(report["results"].items())]
        results += [f"{report['outbox']} in the outbox"] if report["outbox"] else []
        credit = report["credit"]
        rows += [
            ("Project", " at ".join(filter(None, [report["project"], report["server"]]))),
            ("Model", report["model"] or "none, so CPU only"),
            ("Spending", _spending(report)),
            ("Results", ", ".join(results) or "none yet"),
            ("Credit", "not known yet" if credit is None else f"{credit:,.10g}"),
            *((f"Slot {n}", _slot(slot)) for n, slot in enumerate(report["slots"], 1)),
        ]
    # Indented, so that a coordinator's text cannot pass for a row.
    return "\n".join(f"{name:11}{text}".replace("\n", "\n" + " " * 11) for name, text in rows)


def status(
    watch: Annotated[bool, typer.Option("--watch", help="Show it again every second.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Show what the daemon is doing, or why it is idle. Exits 3 if none is running."""
    while True:
        report = _current_report()
        if watch and not as_json:
            print(_CLEAR_SCREEN if sys.stdout.isatty() else "\n", end="")
        say(json.dumps(report) if as_json else describe(report))
        if not watch:
            raise typer.Exit(0 if report["running"] else InfrastructureError.exit_code)
        try:
            time.sleep(1)
        except KeyboardInterrupt:
            return


def _steer(mode: Mode, done: str) -> None:
    home = control.steered_home()
    control.ask(home, Request.STATUS)  # which refuses another user, before anything is written
    control.write_mode(home, mode)
    is_running = control.ask(home, Request.STEER)
    say(done if is_running else f"{done} No daemon is running; this holds for the next one.")


def pause() -> None:
    """Stop working now, until `resume`. Replies that were paid for are kept."""
    _steer(Mode.PAUSE, "Paused until `potluck resume`.")


def resume() -> None:
    """Work again after `pause`, `drain` or a fault, and read the settings and keys again."""
    _steer(Mode.WORK, "Resumed.")


def drain(
    wait: Annotated[bool, typer.Option("--wait", help="Return once nothing is in hand.")] = False,
) -> None:
    """Finish the units in hand, and take no more until `resume`."""
    _steer(Mode.DRAIN, "Taking no more units until `potluck resume`.")
    while wait and _current_report()["state"] == "working":
        time.sleep(0.5)

"""What the daemon says of itself to `potluck status` and to systemd."""

import os
from contextlib import suppress
from dataclasses import asdict

from potluck import __version__
from potluck.errors import InfrastructureError
from potluck.redaction import redact
from potluck_client.control import Mode, Report
from potluck_client.daemon import Daemon
from potluck_client.loop import now


def idle_reason(daemon: Daemon) -> str:
    """Why a free slot is not being filled. Never empty while no unit is in hand."""
    hold = daemon.owner_hold or daemon.hold
    reason = (
        (hold and hold.reason)
        or (daemon.finishing and "finishing the units in hand, and then stopping")
        or daemon.leasing.trouble
        or daemon.workshop.activity
        or daemon.leasing.idle_reason
        or (daemon.courier.error and str(daemon.courier.error))
        or ("" if daemon.jobs else "asking the coordinator for work")
    )
    return redact(reason)


def summary(daemon: Daemon) -> str:
    if daemon.jobs:
        return f"Working on {', '.join(job.lease.unit.id for job in daemon.jobs)}"
    return f"Idle: {idle_reason(daemon)}"


def report(daemon: Daemon, mode: Mode) -> Report:
    spending = None
    with suppress(InfrastructureError):
        spending = asdict(daemon.models.spending())
    slots: list[Report] = [
        {
            "unit": job.lease.unit.id,
            "plugin": job.lease.unit.plugin,
            "doing": "stopping" if job.interrupted else job.phase,
            "seconds": round(now() - job.started, 1),
            "candidates": job.candidates,
        }
        for job in daemon.jobs
    ]
    slots += [{"unit": None, "doing": "idle"}] * (daemon.settings.working_slots - len(slots))
    project, account = daemon.leasing.project, daemon.leasing.account
    return {
        "running": True,
        "pid": os.getpid(),
        "potluck": __version__,
        "mode": mode,
        "state": "working" if daemon.jobs else "idle",
        "idle_reason": idle_reason(daemon) or None,
        "server": daemon.coordinator.url,
        "project": project and project.name,
        "volunteer": account and account.name,
        "credit": account and account.credit,
        "model": daemon.models.label,
        "cores": daemon.settings.working_cores,
        "slots": slots,
        "spending": spending,
        "results": dict(daemon.courier.tally),
        "outbox": len(daemon.courier),
    }

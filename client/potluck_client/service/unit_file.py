"""The systemd unit, as text."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from potluck.errors import InputError

_SERVICE = """\
Type=notify
ExecReload=/bin/sh -c 'kill -HUP $MAINPID'
SyslogIdentifier=potluck
WatchdogSec=120
Restart=on-failure
RestartSec=30
# 2 means that a setting or the token is wrong, which starting again does not mend.
RestartPreventExitStatus=2
KillMode=mixed
TimeoutStopSec=10
OOMPolicy=continue
OOMScoreAdjust=500
# A core dump would hold the key.
LimitCORE=0

Nice=19
CPUSchedulingPolicy=batch
CPUWeight=10
IOSchedulingClass=best-effort
IOSchedulingPriority=7
IOWeight=10

UMask=0077
NoNewPrivileges=yes
LockPersonality=yes
RestrictRealtime=yes
RestrictSUIDSGID=yes
SystemCallArchitectures=native
SystemCallErrorNumber=EPERM
# bubblewrap needs namespaces, mounts, a host name, and netlink for its empty network.
RestrictAddressFamilies=AF_UNIX AF_INET AF_INET6 AF_NETLINK
SystemCallFilter=@system-service @mount seccomp sethostname mincore
"""

_SYSTEM_ONLY = """\
# Beside the users' slice, where its low weight counts against what they run.
Slice=-.slice
CapabilityBoundingSet=
ProtectSystem=strict
ProtectHome=tmpfs
PrivateTmp=yes
PrivateDevices=yes
PrivateIPC=yes
ProtectClock=yes
ProtectControlGroups=yes
ProtectKernelModules=yes
ProtectProc=invisible
# ProtectKernelTunables, ProtectKernelLogs and ProtectHostname cover parts of /proc, and the kernel
# then lets no sandbox mount its own.
"""


@dataclass(frozen=True)
class Account:
    """Who a system service runs as, and what it sees of the folders that are hidden from it."""

    user: str
    groups: tuple[int, ...]
    writable: tuple[Path, ...]
    readable: tuple[Path, ...]


@dataclass(frozen=True)
class Service:
    command: tuple[str, ...]
    environment: Mapping[str, str]
    secrets: Path
    """A folder with a file for each credential, and one named `environment`."""
    credentials: tuple[str, ...]
    account: Account | None
    """None for a user's own service."""


def _literal(text: object) -> str:
    if not str(text).isprintable():
        raise InputError(f"a unit cannot hold the control characters in {str(text)!r}")
    return str(text).replace("%", "%%")


def _quoted(text: object) -> str:
    return '"' + _literal(text).replace("\\", "\\\\").replace('"', '\\"') + '"'


def _account_lines(account: Account) -> Iterable[str]:
    yield f"User={_literal(account.user)}"
    yield from (f"SupplementaryGroups={group}" for group in account.groups)
    for setting, folders in (
        ("BindPaths", account.writable),
        ("BindReadOnlyPaths", account.readable),
    ):
        yield from (f"{setting}=-{_quoted(folder)}" for folder in folders)
    yield _SYSTEM_ONLY


def unit_text(service: Service) -> str:
    secrets = _literal(service.secrets)
    lines = [
        "# Written by `potluck service install`. Add your own lines with `systemctl edit potluck`.",
        "[Unit]",
        "Description=Potluck volunteer",
        *(
            ["Wants=network-online.target", "After=network-online.target docker.service"]
            if service.account
            else []
        ),
        "StartLimitIntervalSec=0",
        "",
        "[Service]",
        f"ExecStart={' '.join(map(_quoted, service.command))}",
        *(f"Environment={_quoted(f'{k}={v}')}" for k, v in sorted(service.environment.items())),
        f"EnvironmentFile=-{secrets}/environment",
        *(f"LoadCredential={name}:{secrets}/{name}" for name in service.credentials),
        _SERVICE,
        *(_account_lines(service.account) if service.account else ["Slice=background.slice\n"]),
        "[Install]",
        f"WantedBy={'multi-user' if service.account else 'default'}.target",
    ]
    return "\n".join(lines) + "\n"

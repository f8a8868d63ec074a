"""The checks of `potluck doctor`. Each tries the real thing, and each failure names its fix."""

import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from enum import StrEnum
from functools import partial
from pathlib import Path

from potluck import paths
from potluck.errors import InputError, LimitError, PotluckError, SandboxError
from potluck.images.build import ensure_image
from potluck.images.store import PREFIX
from potluck.plugins import Plugins
from potluck.sandbox import Limits, Sandboxes
from potluck.sandbox.choose import PROBE_SECONDS, SMALLEST_IMAGE, open_backend, probe
from potluck_client import approvals, control, keys, manners
from potluck_client.coordinator import CoordinatorClient
from potluck_client.providers.connection import Connection
from potluck_client.settings import Settings
from potluck_client.starting import load_models

KERNEL_SETTINGS = Path("/proc/sys")


class Level(StrEnum):
    OK = "ok"
    NOTE = "note"
    PROBLEM = "problem"


@dataclass(frozen=True)
class Finding:
    check: str
    level: Level
    text: str


class Note(PotluckError):
    """Worth knowing, and no obstacle."""


def examine(check: str, look: Callable[[], str]) -> Finding:
    try:
        return Finding(check, Level.OK, look())
    except (PotluckError, OSError) as error:
        return Finding(check, Level.NOTE if isinstance(error, Note) else Level.PROBLEM, str(error))


def namespace_advice(bwrap: Path, kernel: Path = KERNEL_SETTINGS) -> str:
    def setting(name: str) -> str:
        with suppress(OSError):
            return (kernel / name).read_text().strip()
        return ""

    if setting("kernel/apparmor_restrict_unprivileged_userns") == "1":
        pattern = "".join(f"\\{c}" if c in '\\"*?[]{}^' else c for c in str(bwrap))
        return (
            "AppArmor blocks user namespaces. To allow them for the program at this one path, save "
            "these lines as /etc/apparmor.d/potluck-bwrap and run "
            "`sudo apparmor_parser -r /etc/apparmor.d/potluck-bwrap`:\n"
            "abi <abi/4.0>,\n"
            "include <tunables/global>\n"
            f'profile potluck-bwrap "{pattern}" flags=(unconfined) {{\n  userns,\n}}'
        )
    for name, value in ("kernel/unprivileged_userns_clone", 1), ("user/max_user_namespaces", 15000):
        if setting(name) == "0":
            return f"User namespaces are off; run `sudo sysctl {name.replace('/', '.')}={value}`"
    return "It needs user namespaces, which containers seldom have; use Docker or Podman"


def sandbox(name: str) -> str:
    image = ensure_image(SMALLEST_IMAGE)
    backend = open_backend(name)
    try:
        probe(backend, image)
    except SandboxError as error:
        if name != "bubblewrap":
            raise
        bwrap = (image.rootfs / PREFIX.lstrip("/") / "bin/bwrap").resolve()
        raise SandboxError(f"denied: {error}\n{namespace_advice(bwrap)}") from error
    greedy = f"{PREFIX}/bin/bash", "-c", "printf -v text %200000000s && echo ${#text}"
    with (
        closing(backend.start(image, greedy, Limits(memory_mb=32))) as process,
        suppress(LimitError),
    ):
        if process.exchange(b"", PROBE_SECONDS, until=None) == b"200000000\n":
            raise SandboxError("a sandbox passed its memory limit; enable the memory cgroup")
    text = "ran a sandbox, and its memory limit held"
    if endpoint := getattr(backend, "endpoint", None):
        text += f", at {endpoint.host} ({endpoint.source})"
    if not getattr(backend, "limits_cpu", True):
        text += (
            ". It cannot lower a sandbox's priority; put `Delegate=cpu memory pids` under "
            "[Service] in /etc/systemd/system/user@.service.d/delegate.conf"
        )
    return text


def home() -> str:
    folder = paths.state_dir()
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise InputError(
            f"cannot write to {folder} ({error.strerror}); give it to user {os.geteuid()}, "
            "or set POTLUCK_HOME"
        ) from None
    if trouble := manners.disk_trouble(folder):
        raise InputError(f"{trouble}; make room")
    return f"{folder}, with {shutil.disk_usage(folder).free / 10**9:.1f} GB free"


def plugins(settings: Settings) -> str:
    found = Plugins(Sandboxes())
    return ", ".join(found.get(name).name for name in settings.plugins or sorted(found.installed))


def project(settings: Settings) -> str:
    if not settings.server:
        raise Note("none is joined; to volunteer, run `potluck setup`")
    coordinator = CoordinatorClient(settings.server, keys.require_token(settings))
    account = coordinator.account()
    if key := approvals.key_to_approve(
        settings.server, coordinator.token, settings.approved_images
    ):
        raise InputError(approvals.advice(key))
    return f"{coordinator.project().name} at {settings.server}, as {account.name}"


def model(settings: Settings) -> str:
    if not settings.rungs:
        raise Note("none, so this machine lends its CPU alone; `potluck setup` adds one")
    if reason := load_models(settings).blocked_reason():
        raise InputError(reason)
    described = []
    for rung in settings.rungs:
        key = keys.find_key(settings, rung)
        Connection(rung.provider, rung.url, key.value if key else None).offers()
        described.append(
            f"{rung.name} answers" + (f", with the key in {key.source}" if key else "")
        )
    return "; ".join(described)


def daemon() -> str:
    report = control.ask(control.steered_home(), control.Request.STATUS)
    if not report:
        raise Note("not running; start it with `potluck run` or `potluck service install`")
    return f"idle: {report['idle_reason']}" if report["state"] == "idle" else "working"


def with_settings(settings: Settings) -> Iterator[Finding]:
    for check in (plugins, project, model):
        yield examine(check.__name__, partial(check, settings))

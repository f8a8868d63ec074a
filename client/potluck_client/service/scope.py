"""Whose systemd runs the service, and how to act on it."""

import os
import shlex
import subprocess
from dataclasses import dataclass
from pathlib import Path

import platformdirs

from potluck.errors import InfrastructureError
from potluck.sandbox.choose import require_supported_platform

UNIT = "potluck.service"
SYSTEM_USER = "potluck"


@dataclass(frozen=True)
class Scope:
    is_user: bool

    @classmethod
    def chosen(cls, user: bool | None) -> Scope:
        require_supported_platform()
        return cls(os.geteuid() != 0 if user is None else user)

    @property
    def has_own_user(self) -> bool:
        """Anyone else's service runs as themselves, with their own ledger and settings."""
        return not self.is_user and os.geteuid() == 0

    @property
    def unit(self) -> Path:
        if self.is_user:
            return platformdirs.user_config_path("systemd") / "user" / UNIT
        return Path("/etc/systemd/system", UNIT)

    @property
    def secrets(self) -> Path:
        folder = platformdirs.user_config_path("potluck") if self.is_user else Path("/etc/potluck")
        return folder / "credentials"

    @property
    def flag(self) -> str:
        return "--user" if self.is_user else "--system"

    def command(self, *words: object) -> list[str]:
        return [*([] if self.is_user or os.geteuid() == 0 else ["sudo"]), *map(str, words)]

    def run(self, *words: object, text: str = "", hint: str = "") -> None:
        command = self.command(*words)
        try:
            done = subprocess.run(command, input=text, text=True, capture_output=True, check=False)
        except FileNotFoundError:
            raise InfrastructureError(f"{command[0]} is not installed") from None
        if done.returncode:
            raise InfrastructureError(
                f"`{shlex.join(command)}` failed: {done.stderr.strip()}\n{hint}".strip()
            )

    def write(self, path: Path, text: str, mode: str = "600", *more: str) -> None:
        self.run("install", "-D", "-m", mode, *more, "/dev/stdin", path, text=text)

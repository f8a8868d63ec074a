"""Tells systemd that the daemon is ready, is alive, and what it is doing."""

import os
import socket
from contextlib import suppress

from potluck.text import printable, shorten

WATCHDOG_PING_SECONDS = 10


class Notifier:
    def __init__(self) -> None:
        address = os.environ.get("NOTIFY_SOCKET", "")
        self._address = "\0" + address[1:] if address.startswith("@") else address
        self._status, self._sent = "", 0.0

    def __bool__(self) -> bool:
        return bool(self._address)

    def send(self, message: str) -> None:
        if self:
            with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
                channel.sendto(message.encode(), socket.MSG_DONTWAIT, self._address)

    def alive(self, status: str, now: float) -> None:
        # A line break in a coordinator's text would begin a message of its choosing.
        status = shorten(" ".join(printable(status).split()), 300)
        if now - self._sent >= (1 if status != self._status else WATCHDOG_PING_SECONDS):
            self._status, self._sent = status, now
            self.send(f"WATCHDOG=1\nSTATUS={status}")

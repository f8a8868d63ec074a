"""The system keyring, reached through a child process.

A keyring can wait for ever on an unlock prompt that nobody sees. A thread could not be stopped;
a child can. Secrets pass through its pipes, never its arguments.
"""

import json
import subprocess
import sys

lazy import keyring
lazy from keyring.errors import KeyringLocked, NoKeyringError

from potluck.errors import InfrastructureError

SERVICE = "potluck"
WAIT_SECONDS = 10


class KeyringError(InfrastructureError):
    """The keyring is absent, locked or hanging."""


def _call(*request: str) -> str:
    try:
        child = subprocess.run(
            [sys.executable, "-P", "-m", __name__],
            input=json.dumps(request),
            capture_output=True,
            text=True,
            timeout=WAIT_SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise KeyringError("the system keyring does not answer, and may be locked") from None
    if child.returncode:
        raise KeyringError(child.stdout.strip() or "the system keyring failed")
    return child.stdout


def read(account: str) -> str:
    return _call("read", account)


def write(account: str, secret: str) -> None:
    _call("write", account, secret)


def delete(account: str) -> None:
    _call("delete", account)


def check() -> None:
    """Raise unless a secret could be stored now."""
    write("check", "not a secret")
    delete("check")


def _serve(action: str, account: str, secret: str = "") -> tuple[int, str]:
    try:
        if action == "delete":
            keyring.delete_password(SERVICE, account)
            return 0, ""
        if action == "write":
            keyring.set_password(SERVICE, account, secret)
        # Read back after a write too: the null back end accepts everything and keeps nothing.
        stored = keyring.get_password(SERVICE, account)
    except NoKeyringError:
        return 1, "there is no system keyring here"
    except KeyringLocked:
        return 1, "the system keyring is locked"
    except Exception as error:  # back ends raise their own kinds, whose text we cannot vouch for
        return 1, f"the system keyring cannot be opened ({type(error).__name__})"
    return (0, stored) if stored else (1, "the system keyring does not hold it")


if __name__ == "__main__":
    status, answer = _serve(*json.load(sys.stdin))
    sys.stdout.write(answer)
    sys.exit(status)

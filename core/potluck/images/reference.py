"""An image's address in a registry."""

import re
from dataclasses import dataclass

from potluck.errors import InputError
from potluck.images.store import DIGEST_PATTERN

_NAME = r"[a-z0-9]+(?:(?:[._]|__|-+)[a-z0-9]+)*"
_HOST = r"[A-Za-z0-9.-]+(?::[0-9]{1,5})?|\[[0-9a-f:]+\](?::[0-9]{1,5})?"
REPOSITORY_PATTERN = rf"(?:(https?)://)?({_HOST})/({_NAME}(?:/{_NAME})*)"
_REFERENCE = rf"{REPOSITORY_PATTERN}(?::(\w[\w.-]{{0,127}}))?(?:@({DIGEST_PATTERN}))?"


def is_loopback(host: str) -> bool:
    return bool(re.fullmatch(r"(localhost|127(\.\d+){3}|\[::1\])(:\d+)?", host))


@dataclass(frozen=True)
class Reference:
    scheme: str
    host: str
    repository: str
    tag: str | None = None
    digest: str | None = None

    @classmethod
    def parse(cls, text: str) -> Reference:
        found = re.fullmatch(_REFERENCE, text.strip().removesuffix("/"), re.ASCII)
        if not found or not re.search(r"[.:]|^localhost$", found[2]):
            # The text is left out, as it might hold a password.
            raise InputError(
                "write a registry's address as HOST/REPOSITORY in lower case, such as "
                "registry.example.org/team/project, with :TAG or @sha256:... after it if need be"
            )
        scheme, host, *rest = found.groups()
        return cls(scheme or ("http" if is_loopback(host) else "https"), host, *rest)

    @property
    def place(self) -> str:
        """The repository, as `parse` reads it."""
        is_plain = self.scheme == "http" and not is_loopback(self.host)
        return f"{'http://' * is_plain}{self.host}/{self.repository}"

"""The volunteer's model, as the daemon sees it."""

from dataclasses import dataclass

from potluck.errors import InputError
from potluck.wire import Lease, Provenance
from potluck_client.providers.chat import complete
from potluck_client.settings import Settings


class Models:
    def __init__(self, settings: Settings) -> None:
        if settings.provider not in ("none", "compatible"):
            raise InputError(f"unknown provider {settings.provider!r}")
        if settings.provider != "none" and not (settings.model and settings.base_url):
            raise InputError("set POTLUCK_MODEL and POTLUCK_BASE_URL")
        self._settings = settings
        self.label = None if settings.provider == "none" else settings.model

    def for_lease(self, lease: Lease) -> "UnitModel":
        return UnitModel(self._settings, self.label)


@dataclass
class UnitModel:
    """The model calls made for one lease."""

    settings: Settings
    label: str | None
    calls: int = 0
    tokens: int = 0

    def can_ask(self) -> bool:
        return self.label is not None and self.calls < self.settings.attempts

    def __call__(self, system: str, prompt: str) -> str:
        assert self.settings.base_url and self.label
        key = self.settings.api_key.get_secret_value() if self.settings.api_key else None
        self.calls += 1
        text, tokens = complete(self.settings.base_url, key, self.label, system, prompt)
        self.tokens += tokens
        return text

    def provenance(self) -> Provenance:
        model = self.label if self.calls else None
        return Provenance(model=model, attempts=self.calls, tokens=self.tokens)

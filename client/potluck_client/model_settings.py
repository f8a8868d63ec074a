"""The settings that choose models, and cap what they may cost."""

from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, field_validator, model_validator

from potluck_client.budget import Caps
from potluck_client.endpoints import PROVIDERS, api_url, is_local
from potluck_client.money import parse_dollars, to_micros

DEFAULT_DAILY_USD = Decimal(2)
DEFAULT_MONTHLY_USD = Decimal(10)
DEFAULT_ATTEMPTS = 3
LONGEST_MONTH_DAYS = 31

Dollars = Annotated[Decimal, BeforeValidator(parse_dollars)]
Lowered = BeforeValidator(lambda text: text.strip().lower() if isinstance(text, str) else text)
Effort = Annotated[Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"], Lowered]


class Rung(BaseModel):
    """One model at one endpoint."""

    model_config = ConfigDict(extra="forbid", hide_input_in_errors=True, str_strip_whitespace=True)

    provider: Annotated[str, Lowered] = "none"
    model: str | None = Field(default=None, min_length=1, max_length=200)
    base_url: str | None = None
    api_key_file: Path | None = None
    effort: Effort | None = None
    max_output_tokens: int = Field(default=16_000, ge=16, le=10**6)
    context_tokens: int | None = Field(default=None, ge=512)
    price_input: Dollars | None = None
    price_output: Dollars | None = None

    @field_validator("provider")
    @classmethod
    def _is_known(cls, name: str) -> str:
        if name != "none" and name not in PROVIDERS:
            raise ValueError(
                f"use {', '.join(PROVIDERS)} or none; Ollama, vLLM and llama.cpp are `compatible`"
            )
        return name

    @field_validator("base_url")
    @classmethod
    def _is_an_address(cls, text: str | None, earlier: Any) -> str | None:
        return text and api_url(earlier.data.get("provider", ""), text)

    @property
    def url(self) -> str:
        url = self.base_url or PROVIDERS[self.provider].url
        assert url, "require_complete has passed"
        return url

    @property
    def name(self) -> str:
        return self.model or ""

    def require_complete(self) -> None:
        """Each message starts with the setting that it is about."""
        if self.provider == "none":
            if (self.model or self.base_url) and "provider" not in self.model_fields_set:
                raise ValueError(f"provider: a model needs one; use {', '.join(PROVIDERS)}")
            return
        if not self.model:
            raise ValueError("model: name one, or pick one with `potluck setup`")
        if not (self.base_url or PROVIDERS[self.provider].url):
            raise ValueError("base_url: give the server's, such as http://localhost:11434/v1")
        if (self.price_input is None) != (self.price_output is None):
            missing = "price_input" if self.price_input is None else "price_output"
            raise ValueError(f"{missing}: give both prices, in dollars per million tokens")


def _rung_from_text(text: str) -> dict[str, str]:
    provider, _, model = text.strip().partition(":")
    return {"provider": provider, "model": model} if provider in PROVIDERS else {"model": text}


class ModelSettings(Rung):
    """The first model's settings are at the top level; `ladder` holds those for later attempts."""

    ladder: tuple[Rung, ...] = ()
    attempts: int | None = Field(default=None, ge=1, le=1000)
    reply_seconds: float = Field(default=900, gt=0, le=86_400)

    daily_usd: Dollars | None = None
    monthly_usd: Dollars | None = None
    unit_usd: Dollars = Decimal(1)
    pace: bool = True

    @field_validator("ladder", mode="before")
    @classmethod
    def _inherit_the_endpoint(cls, rungs: Any, earlier: Any) -> Any:
        if isinstance(rungs, str):
            rungs = [name for name in rungs.split(",") if name.strip()]
        if not isinstance(rungs, list):
            raise ValueError("write each later model under a [[ladder]] line of its own")
        first, filled = earlier.data, []
        for rung in rungs:
            rung = _rung_from_text(rung) if isinstance(rung, str) else rung
            if isinstance(rung, dict):
                rung = {"provider": first.get("provider", "none"), **rung}
                if str(rung["provider"]).strip().lower() == first.get("provider"):
                    rung.setdefault("base_url", first.get("base_url"))
            filled.append(rung)
        return filled

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        self.require_complete()
        if self.ladder and "provider" not in self.model_fields_set:
            raise ValueError("provider: name the first model above the [[ladder]] lines")
        for number, rung in enumerate(self.rungs[1:], 1):
            try:
                if rung.provider == "none":
                    raise ValueError("provider: name one, or remove this entry")
                rung.require_complete()
                shares_a_paid_gateway = self.price_input and rung.url == self.url
                if shares_a_paid_gateway and rung.price_input is None and is_local(rung.url):
                    raise ValueError("price_input: this server charges, so price this model too")
            except ValueError as error:
                raise ValueError(f"ladder.{number}.{error}") from None
        return self

    @property
    def rungs(self) -> tuple[Rung, ...]:
        return () if self.provider == "none" else (self, *self.ladder)

    @property
    def attempts_per_lease(self) -> int:
        return self.attempts or max(DEFAULT_ATTEMPTS, len(self.rungs))

    @property
    def caps(self) -> Caps:
        """A cap that is given alone is the limit that was meant, so no default undercuts it."""
        daily, monthly = self.daily_usd, self.monthly_usd
        if monthly is None:
            monthly = DEFAULT_MONTHLY_USD if daily is None else daily * LONGEST_MONTH_DAYS
        if daily is None:
            daily = DEFAULT_DAILY_USD if self.monthly_usd is None else monthly
        return Caps(to_micros(daily), to_micros(monthly), to_micros(self.unit_usd), self.pace)

"""The volunteer's settings."""

from pydantic import Field, SecretStr, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from potluck.errors import InputError
from potluck_client.daemon_settings import DaemonSettings


class Settings(BaseSettings, DaemonSettings):
    model_config = SettingsConfigDict(env_prefix="POTLUCK_", env_ignore_empty=True)

    server: str | None = None
    token: SecretStr | None = None

    provider: str = "none"
    model: str | None = None
    base_url: str | None = None
    api_key: SecretStr | None = None
    attempts: int = Field(default=3, ge=1)


def load_settings(**given: object) -> Settings:
    try:
        return Settings(**{key: value for key, value in given.items() if value is not None})  # type: ignore[arg-type]
    except ValidationError as error:
        problem = error.errors(include_input=False)[0]
        raise InputError(f"the setting {problem['loc'][0]}: {problem['msg']}") from None

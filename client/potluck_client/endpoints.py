"""The providers that Potluck knows by name, and which addresses may be sent a secret."""

import ipaddress
import socket
from dataclasses import dataclass
from urllib.parse import urlsplit

LOCAL_SUFFIXES = (".localhost", ".local", ".internal", ".lan", ".home.arpa")


@dataclass(frozen=True)
class Provider:
    title: str
    url: str | None = None
    price_table: str | None = None
    """Its id in genai-prices."""
    key_variables: tuple[str, ...] = ()
    url_variable: str | None = None
    """Other tools send `key_variables` to this address when it is set, so the key belongs there."""
    key_page: str = ""
    subscription: str = ""
    """The chat plan that people mistake for a key."""


PROVIDERS = {
    "anthropic": Provider(
        "Anthropic",
        "https://api.anthropic.com/v1",
        "anthropic",
        ("ANTHROPIC_API_KEY",),
        "ANTHROPIC_BASE_URL",
        "https://platform.claude.com/settings/keys",
        "Claude Pro or Max",
    ),
    "openai": Provider(
        "OpenAI",
        "https://api.openai.com/v1",
        "openai",
        ("OPENAI_API_KEY",),
        "OPENAI_BASE_URL",
        "https://platform.openai.com/api-keys",
        "ChatGPT Plus or Pro",
    ),
    "gemini": Provider(
        "Google Gemini",
        "https://generativelanguage.googleapis.com/v1",
        "google",
        ("GEMINI_API_KEY", "GOOGLE_API_KEY"),
        "GOOGLE_GEMINI_BASE_URL",
        "https://aistudio.google.com/apikey",
        "Google AI Pro or Ultra",
    ),
    "openrouter": Provider(
        "OpenRouter",
        "https://openrouter.ai/api/v1",
        "openrouter",
        ("OPENROUTER_API_KEY",),
        key_page="https://openrouter.ai/settings/keys",
    ),
    "deepseek": Provider(
        "DeepSeek",
        "https://api.deepseek.com/v1",
        "deepseek",
        ("DEEPSEEK_API_KEY",),
        key_page="https://platform.deepseek.com/api_keys",
    ),
    "compatible": Provider("Another OpenAI-compatible server"),
}


def host_of(url: str) -> str:
    return urlsplit(url).hostname or ""


def is_local(url: str) -> bool:
    """Whether this names the machine itself or its private network. Nothing is looked up."""
    host = host_of(url)
    try:
        # inet_aton also reads forms such as 134744072, which would otherwise pass for a name.
        address = ipaddress.ip_address(host if ":" in host else socket.inet_aton(host))
    except OSError, ValueError:
        return (host.isascii() and "." not in host) or host.endswith(LOCAL_SUFFIXES)
    return not (getattr(address, "ipv4_mapped", None) or address).is_global


def is_safe_for_secrets(url: str) -> bool:
    return url.startswith("https://") or is_local(url)


def tidy_url(text: str) -> str:
    """One spelling for each address. Errors never quote it, as it might hold a password."""
    text = text.strip()
    if "://" not in text:
        text = ("http://" if is_local(f"//{text}") else "https://") + text
    parts = urlsplit(text)
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise ValueError("write an address such as https://example.org")
    if " " in text or not text.isprintable():
        raise ValueError("remove the spaces from the address")
    if "@" in parts.netloc or parts.query or parts.fragment:
        raise ValueError("leave passwords, keys and anything after ? or # out of the address")
    try:
        is_usual_port = parts.port == {"http": 80, "https": 443}[parts.scheme]
    except ValueError:
        raise ValueError("make the port a number up to 65535") from None
    place = parts.netloc.rpartition(":")[0] if is_usual_port else parts.netloc
    return f"{parts.scheme}://{place.lower()}{parts.path.rstrip('/')}"


def api_url(provider: str, text: str) -> str:
    """The folder that holds the API's paths, from any of the ways that people write it."""
    url = tidy_url(text)
    for ending in ("/chat/completions", "/responses", "/messages"):
        url = url.removesuffix(ending)
    path = urlsplit(url).path
    if not path or (provider == "anthropic" and not path.endswith("/v1")):
        return url + "/v1"
    return url

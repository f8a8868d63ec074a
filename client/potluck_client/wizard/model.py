"""Choosing a provider, a key, a model and the caps."""

import os
import re
from contextlib import suppress
from datetime import UTC, datetime
from decimal import Decimal
from urllib.parse import urlsplit

from potluck.errors import InputError
from potluck_client import budget
from potluck_client.endpoints import PROVIDERS, api_url, host_of, is_local
from potluck_client.fitting import Limits
from potluck_client.keys import Secret, find_key
from potluck_client.ladder import UNKNOWN_CONTEXT_TOKENS, usual_worst_case
from potluck_client.model_settings import Rung
from potluck_client.money import MICROS, parse_dollars, show_dollars
from potluck_client.prices import Price, ask_for_a_price, prices_of
from potluck_client.providers.base import Offer
from potluck_client.providers.connection import Connection
from potluck_client.providers.failures import Failure, Fault
from potluck_client.settings import Settings
from potluck_client.system_keyring import KeyringError
from potluck_client.wizard.asking import Asker
from potluck_client.wizard.draft import ABOUT_THE_MODEL, Draft

OLLAMA_PORT = 11434
OLLAMA_SECONDS = 1
ANOTHER = " another"
KEY_OPTIONS = "POTLUCK_API_KEY or --api-key-file"
_NOT_FOR_TEXT = re.compile(
    r"embed|whisper|tts|dall-e|image|audio|realtime|transcri|moderation|search|sora|-live|:batch"
)


def ollama_url(host: str) -> str:
    """From OLLAMA_HOST, read as Ollama reads it."""
    host = host.strip().replace("0.0.0.0", "127.0.0.1") or "127.0.0.1"
    if "://" not in host:
        host = f"http://127.0.0.1{host}" if host.startswith(":") else f"http://{host}"
        host += "" if urlsplit(host).port else f":{OLLAMA_PORT}"
    return api_url("compatible", host)


def _find_ollama() -> str | None:
    with suppress(Failure, ValueError):
        url = ollama_url(os.environ.get("OLLAMA_HOST", ""))
        if is_local(url) and Connection("compatible", url, None).offers(OLLAMA_SECONDS):
            return url
    return None


def _choose_provider(ask: Asker, draft: Draft) -> None:
    if "provider" in draft.given:
        return
    titles = {name: provider.title for name, provider in PROVIDERS.items()}
    if ollama := ask.interactive and _find_ollama():
        titles = {"ollama": f"Ollama, found at {ollama} (free)", **titles}
    titles["none"] = "No model: contribute CPU alone (free)"
    current = draft.values.get("provider")
    if ollama and draft.values.get("base_url") == ollama:
        current = "ollama"
    option = "--provider (`none` contributes CPU alone)"
    chosen = ask.choose("Whose model will you bring?", titles, current, option)
    if chosen == "ollama":
        draft.answer(provider="compatible", base_url=ollama)
    else:
        draft.answer(provider=chosen)
    if chosen == "compatible" and "base_url" not in draft.given:
        question = "The server's address, such as http://localhost:8000/v1"
        url = ask.text(
            question, draft.values.get("base_url"), "--base-url", lambda it: api_url(chosen, it)
        )
        draft.answer(base_url=url)


def _explain_keys(ask: Asker, rung: Rung) -> None:
    provider = PROVIDERS[rung.provider]
    plan = f" such as {provider.subscription}" if provider.subscription else ""
    where = f" Make one at {provider.key_page}" if provider.key_page else ""
    ask.tell(f"A chat subscription{plan} is not an API key: a key is billed apart, by use.{where}")


def _stored_key(ask: Asker, settings: Settings, rung: Rung) -> Secret | None:
    try:
        key = find_key(settings, rung)
    except KeyringError as error:
        ask.retry_or_raise(error)
        return None
    return (
        key if key and ask.confirm(f"Send {host_of(rung.url)} the key from {key.source}?") else None
    )


def _check_key(
    ask: Asker, draft: Draft, settings: Settings, rung: Rung
) -> tuple[list[Offer], bool]:
    """Ask until the provider takes a key. Returns its models, and whether a key is in use."""
    host, key = host_of(rung.url), _stored_key(ask, settings, rung)
    is_keyless = not key and rung.provider == "compatible" and is_local(rung.url)
    if not (key or is_keyless):
        _explain_keys(ask, rung)
    while True:
        if not (key or is_keyless):
            key = ask.secret(f"Paste the API key for {host} (it stays hidden)", KEY_OPTIONS)
            if not key and rung.provider != "compatible":
                continue
        try:
            offers = Connection(rung.provider, rung.url, key.value if key else None).offers()
        except Failure as failure:
            if failure.fault is Fault.BAD_KEY:
                what = "refuses this key" if key else "wants a key"
                ask.retry_or_raise(InputError(f"{host} {what} ({failure.detail})"))
                key, is_keyless = None, False
                continue
            if failure.fault is Fault.REJECTED and rung.provider == "compatible":
                ask.tell(f"{host} lists no models ({failure.detail}), so nothing was checked.")
                offers = []
            elif ask.interactive and ask.confirm(f"{host}: {failure}. Try again?"):
                continue
            else:
                raise
        else:
            ask.tell(f"{host} accepts the key." if key else f"{host} answers.")
        if key:
            draft.keep("api-key", rung.url, key)
        return offers, bool(key)


def _attempt_cost(rung: Rung, price: Price) -> int:
    window = rung.context_tokens or price.context_tokens or UNKNOWN_CONTEXT_TOKENS
    return usual_worst_case(price, Limits(window, rung.max_output_tokens), datetime.now(UTC))


def _describe(rung: Rung, price: Price | None) -> str:
    if price is None or price.is_free:
        return "price unknown" if price is None else "free"
    now = price.at(datetime.now(UTC))
    rates = (show_dollars(float(rate) * MICROS) for rate in (now.input, now.output))
    return "{} in, {} out per million tokens".format(*rates) + (
        f"; at most {show_dollars(_attempt_cost(rung, price))} an attempt"
    )


def _choose_model(
    ask: Asker, draft: Draft, endpoint: Rung, offers: list[Offer], has_key: bool
) -> None:
    names = [offer.name for offer in offers if not _NOT_FOR_TEXT.search(offer.name)]
    current = draft.values.get("model")
    if "model" in draft.given or (current and not ask.interactive):
        if offers and current not in [offer.name for offer in offers]:
            ask.tell(f"{host_of(endpoint.url)} does not list {current}; check the name.")
        return
    chosen = ANOTHER
    if names and ask.interactive:
        names = list(dict.fromkeys([*names, *([current] if current else [])]))
        rungs = [endpoint.model_copy(update={"model": name}) for name in names]
        priced = sorted(
            zip(rungs, prices_of(rungs, has_key), strict=True),
            key=lambda it: (it[1] is None, _attempt_cost(it[0], it[1]) if it[1] else 0),
        )
        width = min(40, max(map(len, names)))
        titles = {it.name: f"{it.name:{width}}  {_describe(it, price)}" for it, price in priced}
        titles[ANOTHER] = "Another (type its name)"
        chosen = ask.choose("Which model?", titles, current, "--model")
    if chosen == ANOTHER:
        chosen = ask.text("The model's name", current, "--model", str)
    draft.answer(model=chosen)


def _settle_price(ask: Asker, draft: Draft, has_key: bool) -> Price:
    rung = draft.partial(*ABOUT_THE_MODEL)
    if not (price := prices_of([rung], has_key)[0]):
        problem = InputError(ask_for_a_price(rung))
        ask.retry_or_raise(problem, f"The price of {rung.name} is not known. Look it up, please.")
        given = [
            ask.text(f"Dollars per million {side} tokens", None, f"--price-{side}", parse_dollars)
            for side in ("input", "output")
        ]
        draft.answer(price_input=given[0], price_output=given[1])
        price = Price.flat(*given)
    ask.tell(f"{rung.name}: {_describe(rung, price)}.")
    return price


def _set_caps(ask: Asker, draft: Draft, model: str, need: int) -> None:
    questions = {
        "monthly_usd": "The most to spend in a month, in dollars",
        "daily_usd": "The most to spend in a day",
        "unit_usd": "The most to spend on one problem",
    }
    caps = draft.partial(*ABOUT_THE_MODEL).caps
    wanted = [name for name in ("monthly_usd", "daily_usd") if name not in draft.given]
    while ask.interactive:
        for name in wanted:
            default = f"{(Decimal(caps.by_setting[name]) / MICROS).normalize():f}"
            draft.answer(**{name: ask.text(questions[name], default, name, parse_dollars)})
        caps = draft.partial(*ABOUT_THE_MODEL).caps
        if not (wanted := budget.too_small(caps, need)):
            break
        ask.tell(f"  One attempt with {model} can cost {show_dollars(need)}, which cannot fit.")
    if reason := budget.why_never(caps, need, model):
        raise InputError(reason)
    daily, monthly, unit = map(show_dollars, (caps.daily, caps.monthly, caps.unit))
    ask.tell(
        f"Caps: {monthly} a month, {daily} a day and {unit} a problem. "
        "Set a limit on the provider's site too, in case its prices change."
    )


def choose_a_model(ask: Asker, draft: Draft) -> None:
    _choose_provider(ask, draft)
    endpoint = draft.partial("provider", "base_url", "max_output_tokens", model="unchosen")
    if not endpoint.rungs:
        ask.tell("This machine will run only the searches that need no model, at no cost.")
        return
    offers, has_key = _check_key(ask, draft, endpoint, endpoint)
    _choose_model(ask, draft, endpoint, offers, has_key)
    prices = [_settle_price(ask, draft, has_key)]
    settings = draft.partial(*ABOUT_THE_MODEL)
    keyed = {settings.url: has_key}
    for rung in settings.ladder:
        if rung.url not in keyed:
            keyed[rung.url] = _check_key(ask, draft, settings, rung)[1]
        if not (price := prices_of([rung], keyed[rung.url])[0]):
            raise InputError(f"in the ladder, {ask_for_a_price(rung)}")
        prices.append(price)
    costs = zip(
        map(_attempt_cost, settings.rungs, prices, strict=True), settings.rungs, strict=True
    )
    need, dearest = max(costs, key=lambda it: it[0])
    if need:
        _set_caps(ask, draft, dearest.name, need)

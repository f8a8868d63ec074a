"""OpenAI-compatible Chat Completions."""

import httpx
import tenacity

from potluck.errors import ProviderError

MAX_OUTPUT_TOKENS = 8192


def _is_transient(error: BaseException) -> bool:
    if isinstance(error, httpx.HTTPStatusError):
        return error.response.status_code in (429, 502, 503)
    return isinstance(error, httpx.ConnectError)


@tenacity.retry(
    retry=tenacity.retry_if_exception(_is_transient),
    wait=tenacity.wait_random_exponential(max=30),
    stop=tenacity.stop_after_attempt(4),
    reraise=True,
)
def _post(url: str, key: str | None, body: dict[str, object]) -> httpx.Response:
    headers = {"Authorization": f"Bearer {key.strip()}"} if key else {}
    return httpx.post(url, json=body, headers=headers, timeout=600).raise_for_status()


def complete(
    base_url: str, key: str | None, model: str, system: str, prompt: str
) -> tuple[str, int]:
    """Return the reply, and the tokens that it took."""
    messages = [{"role": "system", "content": system}, {"role": "user", "content": prompt}]
    body = {"model": model, "messages": messages, "max_tokens": MAX_OUTPUT_TOKENS}
    try:
        reply = _post(f"{base_url.rstrip('/')}/chat/completions", key, body).json()
        return reply["choices"][0]["message"]["content"], reply["usage"]["total_tokens"]
    except (httpx.HTTPError, LookupError, ValueError) as error:
        raise ProviderError(f"the model gave no reply ({type(error).__name__})") from None

import json
from datetime import UTC, datetime

import pytest

from potluck.redaction import keep_secret
from potluck_client.providers.failures import Fault, classify

NOW = datetime(2027, 1, 4, 12, tzinfo=UTC)


def failure(status, headers=None, /, **error):
    return classify(status, headers or {}, json.dumps({"error": error}), NOW)


CASES = {
    Fault.BAD_KEY: [
        (401, {"type": "authentication_error"}),
        (400, {"message": "API key not valid", "details": [{"reason": "API_KEY_INVALID"}]}),
        (403, {"status": "PERMISSION_DENIED"}),
    ],
    Fault.NO_CREDIT: [
        (402, {}),
        (400, {"message": "Your credit balance is too low to access the API"}),
        (400, {"message": "You have reached your specified API usage limits."}),
        (
            429,
            {"type": "rate_limit_error", "details": {"error_code": "enforced_spend_limit_reached"}},
        ),
        (429, {"type": "insufficient_quota"}),
        (429, {"code": "credit_balance_exhausted"}),
        (429, {"code": "billing_not_active"}),
        (429, {"code": "project_spend_limit_exceeded"}),
        (429, {"code": "organization_usage_limit_exceeded"}),
        (429, {"status": "RESOURCE_EXHAUSTED", "message": "Your prepayment credits are depleted"}),
        (429, {"status": "RESOURCE_EXHAUSTED", "message": "Quota exceeded, limit: 0, model: m"}),
        (403, {"metadata": {"limit_source": "openrouter_key_limit"}}),
        (200, {"code": "insufficient_quota"}),
    ],
    Fault.RATE_LIMIT: [
        (429, {}),
        (429, {"status": "RESOURCE_EXHAUSTED", "message": "check your plan and billing details"}),
        (429, {"message": "max_tokens per minute: at most 8000"}),
        (429, {"metadata": {"limit_source": "upstream_provider_shared_pool"}}),
        (402, {"metadata": {"limit_source": "openrouter_in_flight_budget"}}),
        (200, {"code": "rate_limit_exceeded"}),
    ],
    Fault.OVERLOAD: [(529, {}), (503, {}), (502, {}), (200, {"type": "overloaded_error"})],
    Fault.PROMPT_TOO_LONG: [
        (400, {"message": "prompt is too long: 210000 tokens > 200000 maximum"}),
        (400, {"code": "context_length_exceeded"}),
        (400, {"message": "The input token count (9) exceeds the maximum number of tokens"}),
        (400, {"message": "This model's maximum context length is 8192 tokens"}),
        (413, {}),
    ],
    Fault.OUTPUT_TOO_LONG: [
        (400, {"message": "Invalid max_tokens value, the valid range of max_tokens is [1, 8192]"}),
        (400, {"message": "max_tokens: 16000 > 8192, which is the maximum allowed"}),
    ],
    Fault.REFUSED: [
        (400, {"code": "invalid_prompt"}),
        (403, {"message": "Your input was flagged"}),
    ],
    Fault.REJECTED: [(404, {"message": "no such model"}), (400, {"message": "unknown effort"})],
}


@pytest.mark.parametrize(
    ("fault", "status", "error"), [(fault, *case) for fault in CASES for case in CASES[fault]]
)
def test_each_providers_way_of_saying_it_means_the_same(fault, status, error):
    assert failure(status, **error).fault is fault


@pytest.mark.parametrize(
    ("headers", "details", "seconds"),
    [
        ({"retry-after-ms": "1500", "retry-after": "9"}, {}, 1.5),
        ({"retry-after": "9"}, {}, 9),
        ({"retry-after": "Mon, 04 Jan 2027 12:00:30 GMT"}, {}, 30),
        ({"retry-after": "soon"}, {}, None),
        ({"retry-after": "-5"}, {}, 0),
        ({"retry-after": "nan"}, {}, 0),
        ({"retry-after": "1e99"}, {}, 86_400),
        ({}, {"retryDelay": "45.8s"}, 45.8),
        ({}, {"retryDelay": "3s", "quotaId": "RequestsPerDayPerProject"}, 3600),
    ],
)
def test_the_providers_delay_is_read_in_every_form(headers, details, seconds):
    assert failure(429, headers, details=[details]).delay == seconds


def test_a_provider_may_forbid_a_retry():
    assert failure(503).is_transient
    assert not failure(503, {"x-should-retry": "false"}).is_transient


def test_only_errors_that_could_follow_work_may_have_been_billed():
    statuses = (200, 400, 401, 408, 429, 500, 502, 503, 504, 529)
    assert [it for it in statuses if failure(it).maybe_billed] == [200, 408, 500, 502, 504]


def test_a_key_where_the_message_is_shortened_leaves_no_part_behind():
    key = keep_secret("sk-" + "z" * 60)
    assert "zzz" not in str(failure(403, message="x" * 260 + key + "\x1b[2J"))
    assert "\x1b" not in str(failure(403, message="\x1b[2J"))

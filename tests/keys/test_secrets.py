import json
import subprocess
import sys

import pytest

from potluck.errors import InputError
from potluck_client import keys, system_keyring, vault
from potluck_client.settings import load_settings
from potluck_client.system_keyring import KeyringError
from support.hosted_model import KEY

ANTHROPIC = "https://api.anthropic.com/v1"


def key_for(provider="anthropic", rung=0, **more):
    """Finding a key contacts nobody."""
    settings = load_settings(provider=provider, model="m", **more)
    found = keys.find_key(settings, settings.rungs[rung])
    return found and found.value


def test_each_source_is_read_in_its_turn(home, tmp_path, monkeypatch):
    monkeypatch.setattr(keys, "DOCKER_SECRETS", tmp_path)
    monkeypatch.setenv("CREDENTIALS_DIRECTORY", str(tmp_path))
    assert key_for() is None
    monkeypatch.setenv("ANTHROPIC_API_KEY", "usual-variable")
    assert key_for() == "usual-variable"
    vault.store({("api-key", ANTHROPIC): "from-the-wizard"}, in_keyring=False)
    assert key_for() == "from-the-wizard"
    for name in ("potluck_api_key", "api-key", "my-own-file"):
        if name == "my-own-file":
            monkeypatch.setenv("POTLUCK_API_KEY_FILE", str(tmp_path / name))
        (tmp_path / name).write_text(f"in-{name}\n")
        assert key_for() == f"in-{name}"
    monkeypatch.setenv("POTLUCK_API_KEY", "own-variable")
    assert key_for() == "own-variable"


@pytest.mark.parametrize("text", ["{}\n", "\ufeff{}\r\n\r\n", "  {}\t", '"{}"\n', "{}\u200b\xa0"])
def test_what_pasting_adds_to_a_key_is_dropped(home, tmp_path, text):
    (tmp_path / "key").write_bytes(text.format(KEY).encode())
    assert key_for(api_key_file=tmp_path / "key") == KEY


@pytest.mark.parametrize("text", ["\n", f"{KEY}\n{KEY}", f"Bearer {KEY}", f"{KEY}…"])
def test_a_damaged_key_is_refused_without_being_shown(home, tmp_path, text):
    (tmp_path / "key").write_text(text)
    with pytest.raises(InputError, match=str(tmp_path / "key")) as caught:
        key_for(api_key_file=tmp_path / "key")
    assert KEY not in str(caught.value)


def test_a_key_given_in_place_of_its_file_is_not_repeated(home):
    with pytest.raises(InputError, match=r"POTLUCK_API_KEY_FILE\): No such file") as caught:
        key_for(api_key_file=KEY)
    assert KEY not in str(caught.value)


def test_a_key_goes_only_to_its_own_endpoint(home, monkeypatch):
    vault.store({("api-key", ANTHROPIC): KEY}, in_keyring=False)
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    assert key_for() == key_for("openai") == KEY
    assert key_for(base_url="https://elsewhere.example") is None
    assert key_for("openai", base_url="https://api.openai.com.elsewhere.example") is None
    monkeypatch.setenv("OPENAI_BASE_URL", "https://gateway.example/v1")
    assert key_for("openai") is None
    assert key_for("openai", base_url="https://gateway.example") == KEY
    monkeypatch.setenv("POTLUCK_API_KEY", "for-the-first-model")
    assert key_for(ladder="gemini:m", rung=1) is None


def test_a_services_credentials_do_not_follow_a_change_of_settings(home, tmp_path, monkeypatch):
    monkeypatch.setenv("CREDENTIALS_DIRECTORY", str(tmp_path))
    (tmp_path / "api-key").write_text(KEY)
    (tmp_path / "endpoints").write_text(json.dumps({"api-key": ANTHROPIC}))
    assert key_for() == KEY
    assert key_for("openai") is key_for("openai", api_key_file=tmp_path / "api-key") is None


def test_a_token_goes_only_to_its_own_coordinator(home):
    vault.store({("token", "https://one.example"): KEY}, in_keyring=False)
    assert keys.require_token(load_settings(server="One.example/")) == KEY
    with pytest.raises(InputError, match=r"no token for two\.example"):
        keys.require_token(load_settings(server="https://two.example"))


def test_no_secret_is_released_for_plain_http_to_a_public_host(home, monkeypatch):
    monkeypatch.setenv("POTLUCK_API_KEY", KEY)
    monkeypatch.setenv("POTLUCK_TOKEN", KEY)
    with pytest.raises(InputError, match="plain HTTP"):
        key_for("compatible", base_url="http://models.example")
    with pytest.raises(InputError, match="plain HTTP"):
        keys.require_token(load_settings(server="http://project.example"))
    assert key_for("compatible", base_url="http://192.168.1.4:8000") == KEY


def test_the_secrets_file_is_private_and_refused_when_it_is_not(home):
    vault.store({("api-key", ANTHROPIC): KEY}, in_keyring=False)
    assert vault.vault_file().stat().st_mode & 0o777 == 0o600
    vault.vault_file().chmod(0o644)
    with pytest.raises(InputError, match="chmod 600"):
        key_for()
    for text, message in [('{"version": 2}', "newer Potluck"), (KEY, "damaged"), ("[]", "damaged")]:
        vault.vault_file().write_text(text)
        with pytest.raises(InputError, match=message):
            key_for()


def test_a_keyring_that_hangs_times_out(home, tmp_path, monkeypatch):
    (tmp_path / "stuck.py").write_text(
        "import time, keyring.backends.null as null\n"
        "class Keyring(null.Keyring):\n"
        "    def set_password(self, *given): time.sleep(3600)\n"
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setenv("PYTHON_KEYRING_BACKEND", "stuck.Keyring")
    monkeypatch.setattr(system_keyring, "WAIT_SECONDS", 1)
    with pytest.raises(KeyringError, match="does not answer"):
        vault.store({("api-key", ANTHROPIC): KEY}, in_keyring=True)
    assert not vault.vault_file().exists()


def test_a_keyring_that_keeps_nothing_is_not_trusted(monkeypatch):
    monkeypatch.setenv("PYTHON_KEYRING_BACKEND", "keyring.backends.null.Keyring")
    with pytest.raises(KeyringError):
        system_keyring.check()


def test_a_key_that_appears_later_ends_the_pause(models, clock, tmp_path, monkeypatch):
    monkeypatch.delenv("POTLUCK_API_KEY")
    waiting = models(api_key_file=tmp_path / "late")
    assert "No such file" in waiting.blocked_reason() and waiting.is_paid()
    (tmp_path / "late").write_text(KEY)
    clock.advance(minutes=1)
    assert waiting.blocked_reason() is None


CRASH = """
import logging, os, sys, threading, structlog
from potluck.logs import configure_logs
from potluck_client.keys import tidy_secret
configure_logs(as_json=bool(sys.argv[1]))
key = tidy_secret(os.environ["CANARY"], "a test").value
def fail(): raise ValueError({"x-api-key": key})
try: fail()
except ValueError: structlog.get_logger().exception(key, headers={"a": [key.encode()]})
logging.getLogger("a.library").error("sent %s", key)
(thread := threading.Thread(target=fail)).start(); thread.join()
fail()
"""


@pytest.mark.parametrize("as_json", ["", "yes"])
def test_no_log_or_crash_shows_a_loaded_secret(as_json, monkeypatch):
    monkeypatch.setenv("CANARY", KEY + '/"\\')
    log = subprocess.run(
        [sys.executable, "-c", CRASH, as_json], capture_output=True, text=True
    ).stderr
    assert log.count("Traceback") == 3 and log.count("[redacted]") == 6 and KEY not in log

"""`potluck setup`, through a real pseudo-terminal and with none."""

import json
import os
import shutil
import subprocess
import sys
import tomllib
from contextlib import contextmanager

import pytest

from potluck_client import keys
from potluck_client.settings import load_settings
from support.environment import need
from support.hosted_model import KEY, hosted_model
from support.programs import Potluck, free_port, wait_for
from support.terminal import Terminal

UP, DOWN = "\x1b[A", "\x1b[B"
QUICK = "--no-sandbox-check", "--no-service"


@pytest.fixture(scope="module")
def operator(tmp_path_factory):
    potluck = Potluck(tmp_path_factory.mktemp("operator"))
    with potluck.serving() as url:
        yield potluck, url


@pytest.fixture
def invitation(operator, tmp_path):
    potluck, url = operator
    return url, potluck("server", "invite", f"guest-{free_port()}").stdout.strip()


@pytest.fixture(autouse=True)
def _no_ollama(monkeypatch):
    monkeypatch.setenv("OLLAMA_HOST", f"127.0.0.1:{free_port()}")


def wizard(*arguments):
    return Terminal(sys.executable, "-m", "potluck", "setup", *arguments)


@contextmanager
def secret_service(folder, monkeypatch):
    """GNOME Keyring, on a session bus of its own. Yields a function that locks it."""
    need(shutil.which("gnome-keyring-daemon") and shutil.which("dbus-daemon"), "GNOME Keyring")
    address = f"unix:path={folder}/bus"
    monkeypatch.setenv("DBUS_SESSION_BUS_ADDRESS", address)
    monkeypatch.delenv("PYTHON_KEYRING_BACKEND")
    private = {"PATH": os.environ["PATH"], "HOME": folder, "DBUS_SESSION_BUS_ADDRESS": address}

    def send(destination, path, *call):
        command = "dbus-send", "--print-reply", f"--dest={destination}", path, *call
        return subprocess.run(command, capture_output=True, text=True).stdout

    def lock():
        login = "array:objpath:/org/freedesktop/secrets/collection/login"
        call = "/org/freedesktop/secrets", "org.freedesktop.Secret.Service.Lock", login
        assert "login" in send("org.freedesktop.secrets", *call)

    started = [subprocess.Popen(["dbus-daemon", "--session", f"--address={address}"], env=private)]
    try:
        wait_for((folder / "bus").exists)
        command = "gnome-keyring-daemon --foreground --unlock --components=secrets"
        started.append(subprocess.Popen(command.split(), env=private, stdin=subprocess.PIPE))
        started[-1].stdin.write(b"a password")
        started[-1].stdin.close()
        names = "org.freedesktop.DBus", "/", "org.freedesktop.DBus.ListNames"
        wait_for(lambda: "org.freedesktop.secrets" in send(*names))
        yield lock
    finally:
        for process in started:
            process.kill()
            process.wait()


def files_with(text, home):
    return [path.name for path in home.rglob("*") if path.is_file() and text in path.read_text()]


def up_to_the_caps(terminal, url, token):
    terminal.answers("The project's address", url)
    terminal.sees("The licence for your results: ")
    terminal.answers("Join, and contribute under that licence?", "y")
    terminal.answers("Paste your token", token)
    terminal.sees("knows you as guest-")
    terminal.answers("contribute CPU alone")
    terminal.sees("Claude Pro or Max is not an API key")
    terminal.answers("Paste the API key", "sk-not-the-right-key")
    terminal.sees("refuses this key")
    terminal.answers("Paste the API key", f" {KEY} ")
    terminal.answers("$2.00 in, $10.00 out per million tokens")


def test_from_nothing_to_ready_with_a_real_secret_service(
    home, hosted, invitation, tmp_path, monkeypatch, potluck
):
    url, token = invitation
    with secret_service(tmp_path, monkeypatch) as lock:
        terminal = wizard("--base-url", hosted.url, "--no-service")
        up_to_the_caps(terminal, url, token)
        terminal.answers("in a month", "1,000")
        terminal.sees("can be read two ways")
        terminal.answers("in a month", "$5")
        terminal.answers("in a day", "0,05")
        terminal.sees("cannot fit")
        terminal.answers("in a day", "0,50")
        terminal.sees("Secrets are in the system keyring")
        terminal.sees("The sandbox works")
        assert token not in terminal.ends()

        settings = load_settings()
        assert (settings.model, settings.monthly_usd, settings.daily_usd) == (
            "claude-sonnet-5-6",
            5,
            0.5,
        )
        assert keys.credentials(settings) == {"api-key": KEY, "token": token}
        assert files_with(KEY, home) == files_with(token, home) == [] and not hosted.calls

        lock()
        assert "the system keyring is locked" in potluck("run", expect=3).stderr
        run = potluck("setup", *QUICK, env={"POTLUCK_API_KEY": KEY, "POTLUCK_TOKEN": token})
        assert "keyring is locked" in run.stderr and files_with(KEY, home) == ["secrets.json"]


def test_with_no_keyring_a_private_file_is_offered_and_a_second_run_keeps_everything(
    home, hosted, invitation, monkeypatch
):
    monkeypatch.delenv("PYTHON_KEYRING_BACKEND")
    monkeypatch.setenv("DBUS_SESSION_BUS_ADDRESS", f"unix:path={home}/no-bus")
    terminal = wizard("--base-url", hosted.url, *QUICK)
    up_to_the_caps(terminal, *invitation)
    terminal.answers("in a month")
    terminal.answers("in a day")
    terminal.answers("which only you can read?")
    assert "$10.00 a month, $2.00 a day" in terminal.ends()
    assert files_with(KEY, home) == ["secrets.json"]
    assert (home / "secrets.json").stat().st_mode & 0o777 == 0o600

    with (home / "settings.toml").open("a") as file:
        file.write("slots = 3  # the fans are loud\n")
    before = {path: path.read_text() for path in home.iterdir()}
    again = wizard(*QUICK)
    for question in (
        "address",
        "Join",
        "CPU alone",
        "the key from",
        "per million",
        "month",
        "a day",
    ):
        again.answers(question)
    again.ends()
    assert {path: path.read_text() for path in home.iterdir()} == before


def test_ctrl_c_at_the_last_question_leaves_nothing(home, hosted, invitation):
    terminal = wizard("--base-url", hosted.url, *QUICK)
    up_to_the_caps(terminal, *invitation)
    terminal.answers("in a month")
    terminal.answers("in a day")
    terminal.sees("which only you can read?")
    terminal.child.sendintr()
    assert "Nothing was changed" in terminal.ends(130) and not list(home.iterdir())


def test_a_local_ollama_is_found_and_then_cpu_alone_is_chosen(home, monkeypatch):
    with hosted_model(key=None, listed={"qwen3:8b\x1b[2J": (0, 0), "qwen3:8b": (0, 0)}) as ollama:
        monkeypatch.setenv("OLLAMA_HOST", ollama.url.removeprefix("http://").removesuffix("/v1"))
        terminal = wizard(*QUICK)
        terminal.answers("The project's address")
        terminal.answers("Ollama, found at")
        terminal.answers("Which model?", DOWN)
        assert "8b\x1b[2J" not in terminal.ends()
        assert (load_settings().url, load_settings().model) == (ollama.url, "qwen3:8b")

        terminal = wizard("--server", "none", *QUICK)
        terminal.answers("Ollama, found at", UP)
        terminal.ends()
    assert tomllib.loads((home / "settings.toml").read_text()) == {"version": 1, "provider": "none"}


def test_a_model_with_no_known_price_is_given_one(home, hosted, monkeypatch):
    monkeypatch.setenv("POTLUCK_API_KEY", KEY)
    given = (
        "--server",
        "none",
        "--provider",
        "openai",
        "--base-url",
        hosted.url,
        "--secrets",
        "file",
    )
    terminal = wizard(*given, "--monthly-usd", "9", "--daily-usd", "1", *QUICK)
    terminal.answers("the key from POTLUCK_API_KEY?")
    terminal.answers("price unknown", UP)
    terminal.answers("The model's name", "gpt-next")
    terminal.answers("per million input tokens", "$3")
    terminal.answers("per million output tokens", "12,5")
    terminal.ends()
    assert (load_settings().price_input, load_settings().price_output) == (3, 12.5)


def test_variables_and_options_do_the_same_with_no_terminal(home, hosted, invitation, potluck):
    url, token = invitation
    variables = {**hosted.variables(), "POTLUCK_SERVER": url, "POTLUCK_TOKEN": token}
    options = "--monthly-usd", "$7", "--ladder", "claude-opus-5-6", "--effort", "low", *QUICK
    run = potluck("setup", *options, env=variables, stdin=subprocess.DEVNULL)
    assert "The licence for your results" in run.stderr and "overrules" not in run.stderr
    settings = load_settings()
    assert [rung.model for rung in settings.rungs] == ["claude-sonnet-5-6", "claude-opus-5-6"]
    assert (settings.server, settings.monthly_usd, settings.effort) == (url, 7, "low")
    assert keys.credentials(settings) == {"api-key": KEY, "token": token}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"POTLUCK_API_KEY": "sk-not-the-right-key"}, "refuses this key"),
        ({"POTLUCK_API_KEY": ""}, "give POTLUCK_API_KEY or --api-key-file"),
        ({"POTLUCK_MODEL": ""}, "give --model"),
        ({"POTLUCK_MODEL": "claude-next"}, "POTLUCK_PRICE_INPUT"),
        ({"POTLUCK_DAILY_USD": "0.01"}, "cannot fit the cap daily_usd"),
    ],
)
def test_with_no_terminal_what_is_wrong_is_named_and_nothing_is_written(
    home, hosted, potluck, changes, message
):
    run = potluck("setup", env=hosted.variables() | changes, stdin=subprocess.DEVNULL, expect=2)
    assert message in run.stderr and not list(home.iterdir())


def test_open_sign_up_makes_an_account_and_keeps_its_token(home, tmp_path, potluck):
    operator = Potluck(tmp_path / "operator", {"POTLUCK_OPEN_SIGNUP": "true"})
    with operator.serving() as url:
        operator("server", "invite", "taken")
        terminal = wizard("--server", url, "--provider", "none", "--secrets", "file", *QUICK)
        terminal.answers("Join")
        terminal.answers("Do you have a token")
        terminal.answers("Your name", "taken")
        terminal.answers("Your name", "newcomer")
        assert "knows you as newcomer" in terminal.ends()
        assert "knows you as newcomer" in potluck("setup", "--yes", *QUICK).stderr
    assert list(json.loads((home / "secrets.json").read_text())["secrets"]) == [f"token {url}"]

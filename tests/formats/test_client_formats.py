"""What release 0.1 left on a volunteer's disk must open in every later one. Never regenerate it."""

import shutil
import tarfile
from contextlib import closing
from datetime import date
from pathlib import Path

import pytest

from potluck.images import blobs
from potluck.images.prune import reasons_to_keep
from potluck.images.signing import SignedList
from potluck.images.store import Store
from potluck.images.verify import find_damage
from potluck_client import control, keys, spending, system_keyring
from potluck_client.ledger import Ledger, ledger_file
from potluck_client.models import Models, Spending
from potluck_client.outbox import Outbox
from potluck_client.settings import load_settings
from support.paying import Clock

SAMPLE = Path(__file__).with_name("client-0.1")
PIN = "sha256:caf2418098a714c4f638efaf230e79a67b5d9125120fe6013285f6c9933fa966"


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    home = shutil.copytree(SAMPLE / "home", tmp_path / "home")
    (home / "secrets.json").chmod(0o600)  # git keeps no such mode
    monkeypatch.setenv("POTLUCK_HOME", str(home))
    return home


def test_the_settings_secrets_and_mode(home, monkeypatch):
    in_keyring = {"api-key https://api.openai.com/v1 0123abcd": "second-key"}
    monkeypatch.setattr(system_keyring, "read", in_keyring.__getitem__)
    settings = load_settings()
    assert [(rung.provider, rung.model, rung.effort) for rung in settings.rungs] == [
        ("anthropic", "claude-sonnet-5-6", None),
        ("openai", "gpt-6.2-sol", "high"),
    ]
    assert (settings.cores, settings.plugins) == (1, ("identity",))
    assert settings.hours == "mon-fri 18:00-08:00; sat-sun"
    assert keys.credentials(settings) == {
        "api-key": "sample-key",
        "api-key-2": "second-key",
        "token": "sample-token",
    }
    assert control.read_mode(home) is control.Mode.DRAIN


def test_the_outbox_and_the_ledger(home):
    settings = load_settings()
    with closing(Outbox(home / "outbox.db", settings.server)) as outbox:
        (held,), (sent, failed) = outbox.held(), outbox.waiting()
        assert outbox.tally() == {"accepted": 1}
    assert (sent.unit, sent.result.candidate.text) == ("sent", "(x - 1)*(x + 1)")
    assert (sent.result.evidence, sent.result.provenance.tokens) == (b"\0\xffevidence", 120)
    assert (failed.result.tried, failed.result.lessons) == (True, ("not a factor",))

    models = Models(settings, Clock())
    assert models.spending() == Spending(0.161445, 2.5, 0.161445, 20)
    assert models.for_lease(held, still_held=lambda: False)("", "") == "a paid reply"
    (total,) = spending.lines(Ledger(ledger_file()), date(2027, 1, 1))
    assert (total.calls, total.accepted, total.estimated_usd) == (3, 1, 0.160645)


def test_the_image_store_and_the_signed_list(tmp_path):
    with tarfile.open(SAMPLE / "images.tar.xz") as archive:
        archive.extractall(tmp_path, filter="tar")
    (image,) = (store := Store(tmp_path / "images")).images()
    assert (image.digest, image.name, store.built("0" * 64)) == (PIN, "sample", PIN)
    assert not find_damage(image) and (image.rootfs / "link").read_text() == "2\n"
    assert image.download_mark.exists() and image.tag.endswith("-d922c765")
    assert reasons_to_keep(store) == {PIN: "wanted by the home /"}

    signed = SignedList.model_validate_json((SAMPLE / "image-list.json").read_bytes())
    assert signed.approved(load_settings().approved_images) == [PIN]
    assert signed.opened().images == (blobs.prepare(image)[0],)

"""Following an operator's sources, and handing results back to them."""

import subprocess

import pytest

from potluck.errors import InputError
from potluck.seam import Refusal
from potluck.wire import Provenance
from potluck_server import reports
from support.environment import json_lines
from support.toy_plugin import Toy, toy


def revise(folder, *units):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "units.jsonl").write_text("\n".join(unit.model_dump_json() for unit in units))
    return folder


def changes(done):
    found = {}
    for line in json_lines(done.stdout):
        found.setdefault(line["status"], []).append(line.get("id") or line["source"])
    return found


def test_sync_adds_retires_and_rechecks_without_paying_twice(server, engine, ada, tmp_path):
    shop = revise(tmp_path / "shop", *map(toy, ["same", "holds", "breaks", "gone"]))
    server("add", shop, revise(tmp_path / "other", toy("elsewhere")))
    for name in ("same", "holds", "breaks"):
        ada.solve(name)
    held = ada.lease("gone")
    weaker = toy("holds", spec={"answer": "new", "also": ["holds"]})
    revise(shop, toy("same"), weaker, toy("breaks", spec={"answer": "new"}), toy("new"))
    before = engine.states()
    assert "would retire gone" in server("sync", shop, "--dry-run").stdout
    assert engine.states() == before

    assert changes(server("sync", shop, "--json")) == {
        "added": ["new"],
        "unchanged": ["same"],
        "replaced": ["holds", "breaks"],
        "retired": ["gone"],
        "reopened": ["breaks"],
    }
    assert engine.states() == before | {"breaks": "open", "gone": "retired", "new": "open"}
    assert not ada.renew(held)
    ada.solve("breaks")
    assert engine.credits() == {"ada": 3} and engine.read(reports.account, ada.id).results == 3
    assert server("sync", shop).stdout == "0 admitted, 4 unchanged, 0 refused\n"
    assert server("sync", revise(shop)).stdout == "0 admitted, 4 retired, 0 refused\n"


def test_sync_retires_nothing_when_a_file_is_unreadable_or_another_sources(
    server, engine, tmp_path
):
    server("add", shop := revise(tmp_path / "shop", toy("a"), toy("b")))
    (shop / "units.jsonl").write_text("{")
    assert "2 not found, but not retired" in server("sync", shop, expect=2).stderr
    copy = revise(tmp_path / "shop-2", toy("a", difficulty=2))
    assert "give --source shop" in server("sync", copy, expect=2).stderr
    assert engine.states() == {"a": "open", "b": "open"}
    assert "1 replaced, 1 retired" in server("sync", copy, "--source", "shop").stdout


def test_what_a_plugin_skips_is_no_error(server, tmp_path, monkeypatch):
    found = [toy("a"), Refusal("b", "it is data", skipped=True)]
    monkeypatch.setattr(Toy, "load", lambda self, path: found)
    done = server("add", tmp_path, "--plugin", "toy")
    assert (done.stdout, done.stderr) == ("1 admitted, 0 refused\n", "skipped b: it is data\n")


def test_a_patch_applies_with_git_and_credits_everyone_in_plain_text(
    server, engine, ada, bo, tmp_path
):
    shop = revise(tmp_path / "repository/shop", toy("a"), toy("upstream"), toy("open"))
    (shop / "answers.txt").write_bytes(b"so far:\r\n")
    subprocess.run(["git", "init", "-q", shop.parent], check=True)
    server("add", shop, revise(tmp_path / "other", toy("elsewhere")))
    assert server("patch", shop, expect=1).stdout == ""
    forgery = "m\n--- /dev/null\n+++ b/planted\n@@ -0,0 +1 @@\n+x\n"
    ada.solve("a", children=["part"])
    bo.solve("part", provenance=Provenance(model=forgery))
    bo.solve("upstream")
    bo.solve("elsewhere")
    server("sync", revise(shop, toy("a"), toy("open")))

    diff = server("patch", shop).stdout_bytes
    assert b"\n* a: ada, bo (m --- /dev/null" in diff
    subprocess.run(["git", "apply"], input=diff, cwd=shop, check=True)
    assert (shop / "answers.txt").read_bytes() == b"so far:\r\na\r\n"
    assert not list(tmp_path.rglob("planted"))
    with pytest.raises(InputError, match="choose one of other, shop"):
        server("patch", tmp_path)

import json
import shutil
import subprocess

import pytest

from potluck.images.build import default_store
from potluck.seam import WorkUnit
from potluck_lean.checker import Checker
from potluck_lean.goal import Goal
from support import lake_project
from support.environment import json_lines
from support.lean import run_tool, toolchain
from support.programs import wait_for
from support.scripted_model import scripted_model

SERVED = {
    "Money.cents_add",
    "Money.square_price",
    *(
        f"Shop.Stock.Shop.{name}"
        for name in (
            *("cited", "unbound", "steps-1", "steps-2", "cases-1", "cases-2", "last-1"),
            *("instInhabitedShelf-1", "count_eq-1", "count_eq-2", "last_val"),
        )
    ),
}


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    root = tmp_path_factory.mktemp("lake") / "café shop"
    lake_project.write(root, lake_project.FILES)
    lake_project.build(root)
    return root


@pytest.fixture
def project(built, tmp_path):
    return shutil.copytree(built, tmp_path / built.name)


def listed(potluck, project):
    run = potluck("solve", project, "--dry-run", "--json")
    return {line["id"]: line["statement"] for line in json_lines(run.stdout)}, run.stderr


def test_every_winnable_sorry_is_a_unit_and_each_other_has_its_reason(potluck, built):
    units, skipped = listed(potluck, built)
    assert units.keys() == SERVED
    assert "unbound names: n" in units["Shop.Stock.Shop.unbound"]
    assert "Broken.lean:1 (rate): this `sorry` stands for data" in skipped
    assert "(rate_positive): the statement depends on `sorry`, through `rate`" in skipped
    assert "(magic): the statement depends on the axiom `Magic`" in skipped


def test_goals_that_share_a_file_see_only_their_own_context_in_any_order(lean, built, sandboxes):
    units = {unit.id: unit for unit in lean.load(built) if isinstance(unit, WorkUnit)}
    goals = {name.removeprefix("Shop.Stock.Shop."): Goal.of(unit) for name, unit in units.items()}
    checker = Checker(sandboxes, units["Money.cents_add"].image)
    early = goals["unbound"]
    alone = checker.verify(early, early.solution(":= by omega"))
    for name in ("steps-2", "last_val", "cited", "count_eq-1", "steps-1", "last_val"):
        assert goals[name].key == early.key
        assert checker.ask(goals[name], {"op": "probe"}).outcome == "admitted"
    assert checker.verify(early, early.solution(":= by omega")).evidence == alone.evidence != b""
    peeking = checker.verify(early, early.solution(":= by have := count; omega"))
    assert "nknown identifier `count`" in peeking.reason


def test_the_operator_chooses_by_path_name_and_attribute_and_may_allow_an_axiom(potluck, project):
    (project / "potluck.toml").write_text(
        'allow_axioms = ["Magic"]\n[include]\npaths = ["Shop"]\n'
        '[exclude]\nnames = ["Shop.c*"]\nattributes = ["simp"]\n'
    )
    units, skipped = listed(potluck, project)
    kept = ("unbound", "steps-1", "steps-2", "last-1", "instInhabitedShelf-1")
    assert units.keys() == {"Shop.Broken.magic", *(f"Shop.Stock.Shop.{name}" for name in kept)}
    assert "(Shop.last_val): potluck.toml excludes its attribute" in skipped


def test_a_pack_holds_only_build_outputs_and_is_the_same_in_any_folder(potluck, built, project):
    first, second = (
        json.loads(potluck("image", "pack", root, "--json").stdout)["digest"]
        for root in (built, project)
    )
    assert first == second
    files = [f for f in (default_store().get(first).rootfs / "project").rglob("*") if f.is_file()]
    assert {file.name.partition(".")[0] for file in files} == {"Shop", "Stock", "Broken", "Money"}
    assert not any(b"canary" in file.read_bytes() for file in files)


def test_a_toolchain_that_did_not_build_the_project_is_named(potluck, built, tmp_path):
    header = bytearray((toolchain() / "lib/lean/Init.olean").read_bytes()[:80])
    header[7:13] = b"4.99.0"
    (library := tmp_path / "other/lib/lean").mkdir(parents=True)
    (library / "Init.olean").write_bytes(header)
    run = potluck("image", "pack", built, "--toolchain", tmp_path / "other", expect=2)
    assert "was built by Lean 4.33" in run.stderr and "other" in run.stderr


def test_a_project_goes_through_two_volunteers_sync_and_patch(potluck, project, tmp_path):
    def statuses():
        units = json_lines(potluck("server", "units", "--json").stdout)
        return {unit["id"]: unit["state"] for unit in units}

    def work(volunteers, **variables):
        variables["POTLUCK_SEARCH_SECONDS"] = "8"
        running = [each.start("run", "--exit-when-idle", env=variables) for each in volunteers]
        for process in running:
            assert process.wait(240) == 0, process.stderr.read()

    potluck("server", "add", project)
    with potluck.serving("--corpus", tmp_path / "corpus") as url:
        volunteers = [potluck.volunteer(name, url) for name in ("first", "second")]
        key = potluck("server", "key").stdout.strip()
        for volunteer in volunteers:
            volunteer("image", "approve", key)
        work(volunteers)
        waiting = {name for name, status in statuses().items() if status != "solved"}
        # The second cites the first. Library search finds the third, if the machine is fast.
        waiting.discard("Shop.Stock.Shop.steps-2")
        assert waiting == {"Money.square_price", "Shop.Stock.Shop.cited"}

        stock = lake_project.FILES["Shop/Stock.lean"]
        stock = stock.replace("n + 0 = n := sorry", "n + 0 = n := rfl")
        stock = stock.replace("size := 3", "size := 4").replace("(last n).val = n", "last n = n")
        stock = stock.replace("end Shop", "theorem added : count 2 = 4 := sorry\r\nend Shop")
        lake_project.write(project, {"Shop/Stock.lean": stock})
        lake_project.build(project)
        synced = potluck("server", "sync", project)
        assert "1 retired" in synced.stdout  # `unbound`, which its owner proved
        after = statuses()
        assert after["Shop.Stock.Shop.count_eq-2"] == "solved"
        assert after["Shop.Stock.Shop.added"] == "open"
        assert after["Shop.Stock.Shop.instInhabitedShelf-1"] == "open"

        proofs = "first\n| exact ⟨1234, rfl⟩\n| exact .inl square_price\n| simp [cents_add]"
        with scripted_model(lambda prompt: proofs) as model:
            work(volunteers, **model)
        wait_for(lambda: statuses()["Shop.Stock.Shop.cited"] == "solved")
        assert "open" not in statuses().values()
        (patch := tmp_path / "proofs.patch").touch()
        assert "left out" not in potluck("server", "patch", project, "--out", patch).stderr

    assert "first" in patch.read_text() or "second" in patch.read_text()
    subprocess.run(["git", "apply", patch], cwd=project, check=True)
    lakefile = lake_project.FILES["lakefile.toml"].replace("sorry = false", "sorry = true")
    lake_project.write(project, {"lakefile.toml": lakefile})
    build = run_tool("lake", "build", cwd=project)
    assert build.returncode == 0, build.stdout
    left = [line for line in build.stdout.splitlines() if "uses `sorry`" in line]
    assert len(left) == 3 and all("Broken.lean" in line for line in left), build.stdout
    assert b"\n" not in (project / "Shop/Stock.lean").read_bytes().replace(b"\r\n", b"")

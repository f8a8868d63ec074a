"""A build gives one digest, wherever and however it is run, and damage is found and mended."""

import json
import os
import pickle
import shutil
import subprocess
import sys
from dataclasses import replace

import pytest

from potluck.errors import ImageError
from potluck.images.build import build, ensure_image
from potluck.images.recipe import Recipe, package_folder
from potluck.images.store import Store
from potluck.images.verify import find_damage
from support.environment import json_lines
from support.images import SHARED_STORE, bundled, pack
from support.users import as_user

RECIPE = Recipe.named("bubblewrap")
BUILD = "image", "build", "bubblewrap", "--json"


@pytest.fixture(scope="module")
def pin():
    return build(RECIPE, SHARED_STORE).digest


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    """The image of a recipe with two small packages, which builds in a moment."""
    folder = tmp_path_factory.mktemp("small")
    locked = [each for each in RECIPE.locked() if each["name"] in ("bubblewrap", "libcap")]
    (folder / "recipe").mkdir()
    (folder / "recipe/lock.json").write_text(json.dumps(locked))
    recipe = replace(RECIPE, folder=folder / "recipe")
    return recipe, build(recipe, Store(folder / "store"))


@pytest.fixture
def cached(store, small):
    """The small recipe and its pin, with its packages in the store's cache."""
    recipe, image = small
    shutil.copytree(image.store.root / "packages", store.root / "packages", symlinks=True)
    return recipe, image.digest


def digest(done):
    return json.loads(done.stdout)["digest"]


def test_another_user_folder_umask_and_locale_give_the_same_digest(tmp_path):
    name = "python"  # it has packages to relocate and programs to compile
    command = as_user(23457, tmp_path)
    os.chown(tmp_path, 23457, 23457)
    variables = {"HOME": str(tmp_path), "POTLUCK_IMAGE_DIR": f"{tmp_path}/ünï code/store"}
    done = subprocess.run(
        [*command, sys.executable, "-B", "-m", "potluck", "image", "build", name, "--json"],
        env={**os.environ, **variables, "POTLUCK_HOME": "", "TZ": "Asia/Tokyo", "LC_ALL": "C"},
        cwd=tmp_path,
        umask=0o077,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert (tmp_path / "ünï code/store/lock").stat().st_uid == 23457
    assert digest(done) == ensure_image(name).digest


def test_builds_at_once_agree_and_only_one_does_the_work(potluck, store, pin):
    builds = [potluck.start(*BUILD) for _ in range(3)]
    outputs = [each.communicate() for each in builds]
    assert {json.loads(stdout)["digest"] for stdout, _ in outputs} == {pin}
    assert sum("Fetching" in stderr for _, stderr in outputs) == 1
    assert not find_damage(store.get(pin))


DIES = """
import os, pickle, sys
from potluck.images.build import build, default_store
event, left = sys.argv[1], int(sys.argv[2])
def die(name, arguments):
    global left
    if name == event and not (left := left - 1):
        os.kill(os.getpid(), 9)
sys.addaudithook(die)
build(pickle.load(sys.stdin.buffer), default_store())
"""


@pytest.mark.parametrize(
    ("event", "count"),
    [("os.link", 3), ("os.rename", 2), ("os.symlink", 3), ("os.rename", 3), ("os.rename", 4)],
)
def test_a_killed_build_leaves_nothing_corrupt(event, count, store, cached):
    recipe, pin = cached
    command = sys.executable, "-B", "-c", DIES, event, str(count)
    assert subprocess.run(command, input=pickle.dumps(recipe)).returncode == -9
    assert not any(map(find_damage, store.images()))
    image = build(recipe, store)
    assert image.digest == pin and not find_damage(image)


def test_nothing_is_said_to_be_fetched_when_all_is_cached(store, cached, capsys):
    recipe, pin = cached
    assert build(recipe, store).digest == pin
    assert "Fetching" not in capsys.readouterr().err


def flip_a_byte(file):
    data = bytearray(file.read_bytes())
    data[len(data) // 2] ^= 1
    file.write_bytes(data)


@pytest.mark.parametrize(
    "damage",
    [
        lambda folder: flip_a_byte(folder / "bin/bwrap"),
        lambda folder: (folder / "bin/bwrap").unlink(),
        lambda folder: (folder / "info/paths.json").write_text(""),
        lambda folder: folder.with_name(f"{folder.name}.lock").write_bytes(b"\1\2\3"),
    ],
    ids=["changed file", "lost file", "empty list", "cut lock"],
)
def test_a_damaged_package_cache_heals(damage, store, cached, capsys):
    recipe, pin = cached
    (package,) = (each for each in RECIPE.locked() if each["name"] == "bubblewrap")
    damage(store.root / "packages" / package_folder(package))
    assert build(recipe, store).digest == pin
    assert "packages (1 MB" in capsys.readouterr().err


def test_verify_builds_again_and_finds_a_recipe_that_gives_another_digest(potluck, store, pin):
    bundled(store)
    assert json.loads(potluck("image", "verify", "bubblewrap", "--json").stdout)["verified"]
    store.remember(RECIPE.key(), pack(store, {"extra": b""}, name="bubblewrap").digest)
    assert f"a fresh build gives {pin}" in potluck("image", "verify", "bubblewrap", expect=1).stdout


@pytest.mark.parametrize(
    "damage",
    [
        lambda root: flip_a_byte(root / "opt/potluck/bin/bwrap"),
        lambda root: (root / "opt/potluck/bin/bwrap").unlink(),
        lambda root: (root / "extra").touch(),
    ],
    ids=["changed", "removed", "added"],
)
def test_verify_finds_damage_and_repairs_it(damage, potluck, store, pin):
    damage(bundled(store).rootfs)
    verify = "image", "verify", "bubblewrap", "--no-rebuild"
    assert "--repair" in potluck(*verify, expect=1).stderr
    assert "repaired" in potluck(*verify, "--repair").stdout
    assert not find_damage(store.get(pin))


def test_verify_removes_a_damaged_project_image_but_not_its_sound_layers(potluck, store):
    image = pack(store, {"project/Main.olean": b"sound"})
    flip_a_byte(image.rootfs / "project/Main.olean")
    assert "is removed" in potluck("image", "verify", "project", "--repair", expect=1).stderr
    assert [*map(store.has_layer, image.layers)] == [True, False]
    listed = json_lines(potluck("image", "list", "--json").stdout)
    assert [each["name"] for each in listed] == ["bubblewrap"]


def test_the_store_refuses_an_image_with_another_digest(store):
    image, other = pack(store, {"a": b"1"}), pack(store, {"a": b"2"})
    (image.folder / "config.json").write_bytes(other.config_bytes)
    with pytest.raises(ImageError, match="is not the image"):
        ensure_image(image.digest)
    with pytest.raises(ImageError, match="not an image digest"):
        ensure_image("sha256:../../etc")


def test_a_newer_store_is_refused(tmp_path):
    (tmp_path / "version").symlink_to("2")
    with pytest.raises(ImageError, match="newer Potluck"):
        Store(tmp_path)

"""Pruning removes what nobody needs, and nothing else."""

import json
import shutil
import time

import pytest

from potluck.images import blobs, claims
from potluck.images.prune import UNATTENDED, WEEK_SECONDS, Ages, prune
from potluck.images.pull import pull
from potluck.images.verify import find_damage
from potluck.sandbox import Program, Sandboxes
from support.images import bundled, pack


@pytest.fixture
def prune_command(potluck, tmp_path):
    def run(*arguments):
        env = {"DOCKER_HOST": f"unix://{tmp_path}/no-engine.sock"}
        return json.loads(potluck("image", "prune", "--json", *arguments, env=env).stdout)

    return run


def removed(store, ages=Ages(), later=0):  # noqa: B008
    return prune(store, ages, time.time() + later).images


def test_an_older_image_goes_with_the_layers_that_only_it_had(store, prune_command):
    old = pack(store, {"library": b"shared"}, {"project": b"1"})
    new = pack(store, {"library": b"shared"}, {"project": b"2"})
    blobs.prepare(old)
    assert prune_command("--dry-run")["removed"] == [old.digest]
    assert not find_damage(store.get(old.digest))
    assert prune_command()["removed"] == [old.digest]
    assert set(store.images()) == {new, bundled(store)}
    assert [*map(store.has_layer, old.layers)] == [True, True, False]
    assert [store.blob_folder(layer).exists() for layer in old.layers] == [True, True, False]
    assert not find_damage(new)
    assert prune_command("project")["removed"] == [new.digest]


def test_another_homes_image_stays_as_long_as_that_home(
    store, prune_command, monkeypatch, tmp_path
):
    with monkeypatch.context() as other:
        other.setenv("POTLUCK_HOME", str(tmp_path / "other"))
        image = pack(store, {"project": b"1"})
    assert str(tmp_path / "other") in prune_command(image.digest)["kept"][image.digest]
    shutil.rmtree(tmp_path / "other")
    assert prune_command()["removed"] == [image.digest]
    assert not [*store.root.glob("claims/*")]


def test_an_image_stays_while_a_process_uses_it(store, prune_command):
    image = pack(store, {"project": b"1"})
    claims.give_up(store.root, [image.digest])
    echo = r"printf '\0\0\0\0'; read -N 1; printf '\0\0\0\0'; read -t 600 -u 3 3< <(read)"
    with Sandboxes("bubblewrap") as sandboxes:
        sandboxes.call(Program(image.digest, ("bash", "-c", echo)), [b"x"], seconds=60)
        sandboxes.release_idle(600)
        assert prune_command()["kept"][image.digest] == "in use"
        sandboxes.release_idle()
        assert prune_command()["removed"] == [image.digest]


def test_unattended_pruning_keeps_what_may_be_wanted_again(store, operator, server):
    packed = pack(store, {"project": b"the only copy"})
    earlier_version = pack(store, {"checker": b"old"}, name="lean")
    downloaded = pull(store, server.source, server.add(pack(operator, {"project": b"2"})))
    claims.give_up(store.root, [packed.digest, earlier_version.digest])
    (partial := store.root / "downloads" / ("0" * 64)).write_bytes(b"half")
    (package := store.root / "packages/lean4-1.0-0").mkdir(parents=True)
    assert removed(store, UNATTENDED) == [downloaded]
    assert partial.exists() and package.exists()
    assert removed(store, UNATTENDED, WEEK_SECONDS + 60) == [earlier_version]
    assert not partial.exists() and not package.exists()
    assert store.get(packed.digest)


def test_nothing_is_pruned_under_a_download(store, operator, server):
    refusals = []

    def try_to_prune(activity):
        with pytest.raises(BlockingIOError) as refusal:
            prune(store, Ages(), time.time(), wait=False)
        refusals.append(refusal)

    image = pull(store, server.source, server.add(pack(operator, {"a": b""})), try_to_prune)
    assert refusals and not find_damage(image)

"""A volunteer runs a project's own images only once they are approved, and follows updates."""

import json

import httpx
import pytest

from potluck.images.signing import ImageList, SignedList, create_key, read_key, sign
from potluck.images.verify import find_damage
from support.images import bundled, noise, pack
from support.programs import Potluck
from support.registry import registry_at
from support.toy_plugin import install
from support.volunteering import go_between, hurried, running, write_units

LIBRARY = {"library": noise(10**5)}


class Project:
    def __init__(self, folder, store):
        self.folder, self.store = folder, store
        self.plugin = install(folder, "SmallToy")
        variables = {**self.plugin, "POTLUCK_IMAGE_DIR": str(store.root)}
        self.potluck = Potluck(folder / "operator", variables)

    def release(self, name):
        """Pack a new image, and add a unit that needs it."""
        image = pack(self.store, LIBRARY, {"version": name.encode()})
        unit = {"plugin": "toy", "id": name, "image": image.digest, "spec": {"answer": name}}
        self.potluck("server", "add", write_units(self.folder / "units.json", unit))
        return image

    def volunteer(self, url):
        volunteer = self.potluck.volunteer("volunteer", url)
        volunteer.variables |= {**self.plugin, "POTLUCK_PRUNE_IMAGES": "true"}
        return volunteer

    @property
    def key(self):
        return self.potluck("server", "key").stdout.strip()


@pytest.fixture
def project(tmp_path, store, operator):
    bundled(store)
    return Project(tmp_path, operator)


def accepted(daemon, count):
    daemon.until(lambda now: now["results"].get("accepted") == count)


def test_one_approval_follows_updates_a_layer_at_a_time_until_it_is_revoked(project, store):
    first, key = project.release("first"), project.key
    # A daemon hears of a new image when its long poll ends.
    short_polls = hurried("leasing", "LONG_POLL_SECONDS", 1)
    with (
        project.potluck.serving() as url,
        running(
            volunteer := project.volunteer(url), env=project.plugin, prelude=short_polls
        ) as daemon,
    ):
        daemon.idle_because(f"potluck image approve {key}")
        assert key in volunteer("doctor", expect=1).stdout
        assert store.get(first.digest) is None
        volunteer("image", "approve", key)
        accepted(daemon, 1)
        assert daemon.log().count("Downloading") == 2

        second = project.release("second")
        accepted(daemon, 2)
        assert daemon.log().count("Downloading") == 3
        assert not find_damage(store.get(second.digest))

        volunteer("image", "revoke", key)
        third = project.release("third")
        daemon.idle_because("have not approved")
        assert store.get(third.digest) is None


def test_the_wizard_approves_a_digest_and_an_old_image_is_pruned(project, store):
    first = project.release("first")
    with project.potluck.serving() as url:
        volunteer = project.volunteer(url)
        setup = "setup", "--provider", "none", "--no-sandbox-check"
        assert (
            "potluck image approve" in volunteer(*setup, "--approve", f"sha256:{'0' * 64}").stderr
        )
        assert "have not approved" in volunteer("run", "--exit-when-idle").stderr
        volunteer(*setup, "--approve", first.digest)
        assert "accepted" in volunteer("run", "--exit-when-idle").stderr
        second = project.release("second")
        volunteer("image", "approve", second.digest)
        assert "accepted" in volunteer("run", "--exit-when-idle").stderr
    assert [*map(store.has_layer, first.layers)] == [True, True, False]


def test_layers_come_from_the_projects_registry(project, store, tmp_path):
    image = project.release("first")
    with registry_at(tmp_path) as host:
        project.potluck("image", "push", image.digest, f"{host}/project")
        project.potluck.variables["POTLUCK_IMAGE_REGISTRY"] = f"{host}/project"
        with project.potluck.serving() as url:
            approved = {"POTLUCK_APPROVED_IMAGES": project.key}
            run = project.volunteer(url)("run", "--exit-when-idle", env=approved)
    assert "accepted" in run.stderr and "instead" not in run.stderr
    assert (tmp_path / "registry.log").read_text().count('"GET /v2/project/blobs/') == 3


@pytest.mark.parametrize("forgery", ["another list", "another key"])
def test_a_list_that_the_approved_key_did_not_sign_brings_nothing(forgery, project, store):
    image, key = project.release("first"), project.key
    create_key(other := project.folder / "other.pem")

    def meddle(path, body, forward):
        response = forward()
        if path != "images":
            return response
        signed = SignedList.model_validate_json(response.content)
        listed = ImageList(images=signed.opened().images, registry="")
        forged = sign(listed, read_key(other)).model_dump()
        forged["key"] = key if forgery == "another list" else forged["key"]
        return httpx.Response(200, text=json.dumps(forged))

    with project.potluck.serving() as url, go_between(url, meddle) as front:
        approved = {"POTLUCK_APPROVED_IMAGES": key}
        run = project.volunteer(front)("run", "--exit-when-idle", env=approved)
    assert ("was not signed" if forgery == "another list" else "have not approved") in run.stderr
    assert store.get(image.digest) is None


def test_solve_uses_an_image_that_was_packed_here_and_needs_no_approval(store, potluck, tmp_path):
    image = pack(store, {"version": b"mine"})
    unit = {"plugin": "toy", "id": "mine", "image": image.digest, "spec": {"answer": "mine"}}
    units = write_units(tmp_path / "units.json", unit)
    assert "1 of 1 solved" in potluck("solve", units, env=install(tmp_path, "SmallToy")).stdout
    assert not (potluck.home / "signing-key.pem").exists()

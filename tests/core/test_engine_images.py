"""The store's images inside Docker and Podman."""

import secrets
import shutil

import docker
import pytest

from potluck.errors import ImageError
from potluck.images import engine as engines
from potluck.images.archive import stream_archive
from potluck.images.engine import ensure_loaded, prune_engine
from potluck.sandbox import Program, Sandboxes
from support.images import noise, pack


def tags(host):
    return {tag for image in docker.DockerClient(host).images.list() for tag in image.tags}


def test_an_engine_is_sent_only_the_layers_that_it_lacks(engine, store, monkeypatch):
    sent = []

    def counted(*arguments):
        for chunk in stream_archive(*arguments):
            sent.append(len(chunk))
            yield chunk

    library = {"library": noise(10**6), "version": b"0\n"}
    ensure_loaded(engine, pack(store, library, {"version": b"1\n"}))
    monkeypatch.setattr(engines, "stream_archive", counted)
    image = pack(store, library, {"version": b"2\n"})
    script = "read version </version; test -s /library && echo $version"
    with Sandboxes() as sandboxes:
        done = sandboxes.run(Program(image.digest, ("bash", "-c", script)), seconds=60)
    assert done.stdout == b"2\n"
    assert 0 < sum(sent) < 10**4


@pytest.mark.parametrize("difference", ["layers", "variables"])
def test_an_image_that_borrows_the_tag_is_refused(difference, engine, store):
    image, other = pack(store, {"a": b"1"}), pack(store, {"a": b"2"})
    if difference == "variables":
        with store.workspace() as workspace:
            other = store.add_image(workspace, "project", image.layers, {"LEAN_PATH": "/tmp"})
    docker.DockerClient(engine).api.tag(ensure_loaded(engine, other), *image.tag.split(":"))
    with Sandboxes() as sandboxes, pytest.raises(ImageError, match="is not the pinned image"):
        sandboxes.run(Program(image.digest, ("bash", "-c", ":")), seconds=60)


def test_pruning_leaves_an_engine_what_another_store_has_loaded(engine, store, operator, potluck):
    files = {"a": secrets.token_bytes()}  # so that no earlier run has left it in the engine
    old, theirs = (pack(each, files) for each in (store, operator))
    new = pack(store, {"a": b"new"})
    old_id = ensure_loaded(engine, old)
    for image in (theirs, new):
        ensure_loaded(engine, image)
    assert old.tag in potluck("image", "prune").stdout
    assert tags(engine) & {old.tag, theirs.tag, new.tag} == {theirs.tag, new.tag}
    shutil.rmtree(theirs.folder)
    assert prune_engine(engine, operator) == [theirs.tag]
    with pytest.raises(docker.errors.ImageNotFound):
        docker.DockerClient(engine).images.get(old_id)

"""Whatever a server sends, the store gets the pinned image or nothing."""

import gzip
import json
import tarfile
from compression import zstd

import pytest
import tenacity

from potluck.errors import ImageError
from potluck.images import pull as pulling
from potluck.images import unpack
from potluck.images.manifest import CONFIG_TYPE, LAYER_TYPE, Blob, Manifest
from potluck.images.pull import pull
from potluck.images.source import Interrupted
from potluck.images.store import digest_of
from potluck.images.verify import find_damage
from support.images import bundled, noise, pack


@pytest.fixture(autouse=True)
def _no_waiting(monkeypatch):
    monkeypatch.setattr(pulling._download.retry, "wait", tenacity.wait_none())


def test_only_missing_layers_are_downloaded(store, operator, server):
    awkward = {f"{'long/' * 40}Ünï code.lean": b"x", "empty": b""}
    first = pack(operator, {"library": noise(10**5), **awkward}, {"project": b"1"})
    second = pack(operator, {"library": noise(10**5), **awkward}, {"project": b"2"})
    assert not find_damage(pull(store, server.source, server.add(first)))
    server.requests.clear()
    image = pull(store, server.source, manifest := server.add(second))
    assert server.requests == [(second.digest, 0), (manifest.layers[-1].digest, 0)]
    assert (image.rootfs / "project").read_bytes() == b"2" and not find_damage(image)
    assert not [*store.root.glob("downloads/*")]


def test_a_download_goes_on_from_where_it_was_cut_even_in_a_later_run(store, operator, server):
    bundled(store)
    manifest = server.add(pack(operator, {"library": noise(750_000)}))
    server.cut_after = 100_000
    with pytest.raises(Interrupted):
        pull(store, server.source, manifest)
    assert store.get(manifest.pin) is None
    assert not find_damage(pull(store, server.source, manifest))
    offsets = [start for digest, start in server.requests if digest != manifest.pin]
    assert offsets == list(range(0, 800_000, 100_000))


@pytest.mark.parametrize("knows_ranges", [True, False])
def test_a_spoilt_partial_download_is_started_again(knows_ranges, store, operator, server):
    bundled(store)
    manifest = server.add(pack(operator, {"library": noise(10**5)}))
    (store.root / "downloads").mkdir()
    (store.root / "downloads" / manifest.layers[-1].digest[7:]).write_bytes(b"spoilt")
    server.knows_ranges = knows_ranges
    assert not find_damage(pull(store, server.source, manifest))


def blob(server, data, media_type=LAYER_TYPE):
    server.blobs[digest_of(data)] = data
    return Blob(media_type=media_type, digest=digest_of(data), size=len(data))


def swap_config(server, manifest, other):
    server.blobs[manifest.pin] = server.blobs[other.pin]


def swap_blob(server, manifest, other):
    server.blobs[manifest.layers[-1].digest] = bytes(manifest.layers[-1].size)


def send_too_much(server, manifest, other):
    server.blobs[manifest.layers[-1].digest] += bytes(10**6)


def list_other_layers(server, manifest, other):
    return Manifest(config=manifest.config, layers=other.layers)


def send_a_bomb(server, manifest, other):
    bomb = blob(server, zstd.compress(bytes(2**24)) * 10**3)
    return Manifest(config=manifest.config, layers=(manifest.layers[0], bomb))


def send_rubbish(server, manifest, other):
    return Manifest(config=manifest.config, layers=(manifest.layers[0], blob(server, b"rubbish")))


@pytest.mark.parametrize(
    ("cheat", "reason"),
    [
        (swap_config, "as the image .* has another digest"),
        (swap_blob, "has another digest"),
        (send_too_much, "more than the size"),
        (list_other_layers, "as the layer .* has another digest"),
        (send_a_bomb, "expands past the limit of 268,435,456 bytes"),
        (send_rubbish, "does not decompress"),
    ],
)
def test_anything_but_the_pinned_image_is_refused(cheat, reason, store, operator, server):
    base = bundled(store)
    manifest, other = (server.add(pack(operator, {"project": text})) for text in (b"1", b"2"))
    with pytest.raises(ImageError, match=reason):
        pull(store, server.source, cheat(server, manifest, other) or manifest)
    assert store.images() == [base]
    assert len([*store.root.glob("layers/*"), *store.root.glob("downloads/*")]) == 1


def member(name, kind=tarfile.REGTYPE, link="", mode=None):
    info = tarfile.TarInfo(name)
    info.type, info.linkname = kind, str(link)
    info.mode = mode or (0o644 if kind == tarfile.REGTYPE else 0o755)
    return info.tobuf(tarfile.GNU_FORMAT)


def folder(name):
    return member(name, tarfile.DIRTYPE)


def link(name, target):
    return member(name, tarfile.SYMTYPE, target)


def hand_made(server, base, *layers, **settings):
    """An image whose digests are all true, as a project with a stolen key could publish."""
    tars = [b"".join(members) + bytes(1024) for members in layers]
    config = json.loads(base.config_bytes)
    config["rootfs"]["diff_ids"] += map(digest_of, tars)
    config["config"] |= settings
    gzipped = [blob(server, gzip.compress(tar), "application/tar+gzip") for tar in tars]
    described = blob(server, json.dumps(config).encode(), CONFIG_TYPE)
    return Manifest(config=described, layers=(*server.add(base).layers, *gzipped))


@pytest.fixture
def outside(tmp_path):
    (path := tmp_path / "outside").mkdir()
    (path / "kept").write_text("as it was")
    (path / "kept").chmod(0o600)
    yield path
    assert [(file.name, file.read_text()) for file in path.iterdir()] == [("kept", "as it was")]
    assert ((path / "kept").stat().st_mode & 0o777, (path / "kept").stat().st_nlink) == (0o600, 1)


HOSTILE = {
    "absolute": (lambda out: [member(f"{out}/new")], "not inside"),
    "parent": (lambda out: [member("../../../../outside/new")], "not inside"),
    "parent later": (lambda out: [folder("a"), folder("a/.."), member("a/../b")], "not inside"),
    "through a link": (lambda out: [link("a", out), member("a/new")], "not inside"),
    "over a link": (lambda out: [link("a", out / "kept"), member("a")], "repeats a name"),
    "link made a folder": (lambda out: [link("a", out), folder("a"), member("a/new")], "repeats"),
    "hard link": (lambda out: [member("a", tarfile.LNKTYPE, out / "kept")], "not a file"),
    "device": (lambda out: [member("a", tarfile.CHRTYPE)], "not a file"),
    "set-uid": (lambda out: [member("a", mode=0o4755)], "not made by Potluck"),
    "whiteout": (lambda out: [member(".wh.bin")], "deletion"),
    "endless name": (lambda out: [member("a" * 10**5)], "is refused"),
    "too deep": (lambda out: [folder("a/" * depth) for depth in range(1, 110)], "folders deep"),
    "too many": (lambda out: [member(f"{n:03}") for n in range(300)], "more than 200 entries"),
    "not a tar": (lambda out: [noise(512)], "is refused"),
    "linked mount point": (lambda out: [link("tmp", out)], "no folder /tmp"),
}


@pytest.mark.parametrize("case", HOSTILE)
def test_a_hostile_layer_is_refused_and_touches_nothing(case, store, server, outside, monkeypatch):
    monkeypatch.setattr(unpack, "MAX_ENTRIES", 200)
    members, reason = HOSTILE[case]
    manifest = hand_made(server, bundled(store), members(outside))
    with pytest.raises(ImageError, match=reason):
        pull(store, server.source, manifest)
    assert store.get(manifest.pin) is None


def test_a_layer_cannot_write_through_a_link_in_the_layer_under_it(store, server, outside):
    lower = [link("a", outside), link("b", outside / "kept"), folder("c"), member("c/kept")]
    upper = [folder("a"), member("a/new"), member("b"), link("c", outside)]
    image = pull(store, server.source, hand_made(server, bundled(store), lower, upper))
    assert (image.rootfs / "a/new").is_file() and (image.rootfs / "c").is_symlink()
    assert not find_damage(image)


@pytest.mark.parametrize(
    "settings",
    [
        {"Volumes": {"/data": {}}},
        {"Healthcheck": {"Test": ["CMD", "x"]}},
        {"Env": ["--bind"]},
        {"Labels": {}},
    ],
    ids=lambda settings: next(iter(settings)),
)
def test_a_config_that_asks_more_of_an_engine_is_refused(settings, store, server):
    with pytest.raises(ImageError, match="Potluck"):
        pull(store, server.source, hand_made(server, bundled(store), **settings))


def test_a_full_disk_is_named_before_the_download(store, operator, server, monkeypatch):
    manifest = server.add(pack(operator, {"project": b"1"}))
    monkeypatch.setattr(unpack, "SPARE_BYTES", 2**60)
    with pytest.raises(ImageError, match="MB free; run `potluck image prune`"):
        pull(store, server.source, manifest)
    assert server.requests == [(manifest.pin, 0)]

"""`image push` and `image pull` against Distribution, the reference registry, on loopback."""

import base64
import json
import shutil
import time
from contextlib import closing, contextmanager
from datetime import UTC, datetime, timedelta
from urllib.parse import parse_qs, urlsplit

import httpx
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import padding, rsa

from potluck.errors import ImageError, InputError
from potluck.images.pull import pull
from potluck.images.reference import Reference
from potluck.images.registry import Login, Registry
from potluck.images.verify import find_damage
from support.images import Quiet, bundled, noise, pack, serving
from support.registry import registry_at

LOGIN = {"POTLUCK_REGISTRY_USER": "operator", "POTLUCK_REGISTRY_PASSWORD": "open sesame"}


def push(potluck, operator, image, address, expect=0, **variables):
    env = {"POTLUCK_IMAGE_DIR": str(operator.root), **variables}
    return potluck("image", "push", image, address, "--json", env=env, expect=expect)


def test_an_image_is_pushed_and_pulled_by_digest_a_layer_at_a_time(
    potluck, store, operator, tmp_path
):
    first = pack(operator, {"library": noise(10**5)}, {"project": b"1"})
    with registry_at(tmp_path) as host:
        pushed = json.loads(push(potluck, operator, "project", f"{host}/team/project").stdout)
        pulled = potluck("image", "pull", pushed["reference"], "--json")
        assert json.loads(pulled.stdout)["digest"] == first.digest
        assert pulled.stderr.count("Downloading") == 3

        second = pack(operator, {"library": noise(10**5)}, {"project": b"2"})
        again = push(potluck, operator, "project", f"{host}/team/project")
        assert again.stderr.count("Uploading") == 2  # its config and its last layer
        pulled = potluck("image", "pull", f"{host}/team/project@{second.digest}")
        assert pulled.stderr.count("Downloading") == 1
        assert not find_damage(store.get(second.digest))

        assert second.digest in potluck("image", "pull", f"{host}/team/project").stdout
        unknown = potluck("image", "pull", f"{host}/team/project@sha256:{'0' * 64}", expect=3)
        assert "404: manifest unknown" in unknown.stderr


def test_a_registry_resumes_a_download_and_cannot_swap_an_image(store, operator, tmp_path):
    bundled(store)
    image, other = pack(operator, {"library": noise(3 * 10**6)}), pack(operator, {"a": b""})
    with registry_at(tmp_path) as host, closing(Registry(Reference.parse(f"{host}/p"))) as source:
        source.push(image)
        manifest = source.find(image.digest)

        def stop(activity):
            raise KeyboardInterrupt

        with pytest.raises(KeyboardInterrupt):
            pull(store, source, manifest, stop)
        assert not find_damage(pull(store, source, manifest))
        source.push(other, tag=f"pin-{image.digest[7:]}")
        with pytest.raises(ImageError, match="has another digest"):
            source.find(image.digest)
    assert f'{manifest.layers[-1].digest} HTTP/1.1" 206' in (tmp_path / "registry.log").read_text()


def encode(data):
    return base64.urlsafe_b64encode(data).rstrip(b"=")


@contextmanager
def token_service(certificate_file):
    """Lets anybody pull from `open`, and the operator do anything."""
    key, now = rsa.generate_private_key(65537, 2048), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string("CN=tokens")
    certificate = x509.CertificateBuilder(
        name, name, key.public_key(), 1, now - timedelta(1), now + timedelta(1)
    ).sign(key, hashes.SHA256())
    certificate_file.write_bytes(certificate.public_bytes(serialization.Encoding.PEM))
    chain = [base64.b64encode(certificate.public_bytes(serialization.Encoding.DER)).decode()]
    right = "Basic " + base64.b64encode(":".join(LOGIN.values()).encode()).decode()

    class Handler(Quiet):
        def do_GET(self):
            if (login := self.headers.get("Authorization")) not in (None, right):
                return self.answer(401)
            query = parse_qs(urlsplit(self.path).query)
            kind, repository, actions = query["scope"][0].split(":")
            granted = actions.split(",") if login else ["pull"] * (repository == "open")
            claims = {
                "iss": "tokens",
                "aud": query["service"][0],
                "exp": int(time.time()) + 600,
                "access": [{"type": kind, "name": repository, "actions": granted}],
            }
            parts = {"typ": "JWT", "alg": "RS256", "x5c": chain}, claims
            signed = b".".join(encode(json.dumps(part).encode()) for part in parts)
            token = signed + b"." + encode(key.sign(signed, padding.PKCS1v15(), hashes.SHA256()))
            return self.answer(200, json.dumps({"token": token.decode()}).encode())

    with serving(Handler) as url:
        yield {
            "realm": url,
            "service": "test",
            "issuer": "tokens",
            "rootcertbundle": str(certificate_file),
        }


def test_a_registry_that_wants_bearer_tokens(potluck, store, operator, tmp_path):
    image = pack(operator, {"project": b"1"})
    with (
        token_service(tmp_path / "tokens.pem") as tokens,
        registry_at(tmp_path, auth={"token": tokens}) as host,
    ):
        refused = push(potluck, operator, "project", f"{host}/open", expect=3)
        assert "set POTLUCK_REGISTRY_USER" in refused.stderr
        wrong = LOGIN | {"POTLUCK_REGISTRY_PASSWORD": "hunter2"}
        refused = push(potluck, operator, "project", f"{host}/open", expect=3, **wrong)
        assert "check POTLUCK_REGISTRY_USER" in refused.stderr and "hunter2" not in refused.stderr
        for repository in ("open", "closed"):
            push(potluck, operator, "project", f"{host}/{repository}", **LOGIN)
        potluck("image", "pull", f"{host}/closed@{image.digest}", expect=3)
        potluck("image", "pull", f"{host}/open@{image.digest}")
        assert not find_damage(store.get(image.digest))
        shutil.rmtree(store.root)
        potluck("image", "pull", f"{host}/closed@{image.digest}", env=LOGIN)
        assert not find_damage(store.get(image.digest))


def test_a_password_does_not_follow_a_redirect_or_cross_plain_http():
    logins = []

    class Storage(Quiet):
        def do_GET(self):
            logins.append(self.headers.get("Authorization"))
            self.answer(200, b"blob")

    class Front(Quiet):
        def do_GET(self):
            if self.headers.get("Authorization"):
                return self.answer(307, Location=storage)
            return self.answer(401, **{"WWW-Authenticate": 'Basic realm="test"'})

    with (
        serving(Storage) as storage,
        serving(Front) as front,
        closing(Registry(Reference.parse(f"{front}/p"), Login("a", "b"))) as source,
    ):
        assert source.document("/blobs/any") == b"blob"
    assert logins == [None]
    with pytest.raises(ImageError, match="plain HTTP"):
        Login("a", "b").header_for(httpx.URL("http://registry.example.org/token"))


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        ("example.org/a/b", ("https", "example.org", "a/b")),
        (" localhost:5000/a:v1 ", ("http", "localhost:5000", "a", "v1")),
        ("127.0.0.1.example.org/a", ("https", "127.0.0.1.example.org", "a")),
        ("http://box.lan/a/", ("http", "box.lan", "a")),
    ],
)
def test_addresses_are_read_as_people_write_them(text, parts):
    assert Reference.parse(text) == Reference(*parts)


@pytest.mark.parametrize("text", ["project", "team/project", "a.org/../b", "me:secret@a.org/b"])
def test_a_bad_address_is_explained_and_not_repeated(text):
    with pytest.raises(InputError, match="HOST/REPOSITORY") as refusal:
        Reference.parse(text)
    assert "secret" not in str(refusal.value)

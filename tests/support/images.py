"""Small project images in stores of a test's own, and a server that can send them badly."""

import random
import shutil
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx

from potluck import paths
from potluck.images import blobs
from potluck.images.build import build
from potluck.images.recipe import Recipe
from potluck.images.source import Source
from potluck.images.store import Store

SHARED_STORE = Store(paths.image_dir())


def noise(size, seed=0):
    return random.Random(seed).randbytes(size)


def bundled(store, name="bubblewrap"):
    """Put a bundled image into this store, without building it again."""
    recipe = Recipe.named(name)
    image = build(recipe, SHARED_STORE)
    with store.workspace() as workspace:
        for layer in image.layers:
            if not store.has_layer(layer):
                source = SHARED_STORE.layer_tree(layer).parent
                shutil.copytree(source, store.layer_tree(layer).parent, symlinks=True)
        store.remember(recipe.key(), image.digest)
        return store.add_config(workspace, image.config_bytes)


def pack(store, *layers, name="project", base="bubblewrap"):
    """An image of a bundled one's layers, and then one for each dictionary of files."""
    under = bundled(store, base)
    with store.workspace() as workspace:
        digests = list(under.layers)
        for number, files in enumerate(layers):
            for path, data in files.items():
                (file := workspace / str(number) / path).parent.mkdir(parents=True, exist_ok=True)
                file.write_bytes(data)
            digests.append(store.add_layer(workspace / str(number), "Hashing"))
        return store.add_image(workspace, name, digests, under.environment)


class Quiet(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def answer(self, status, body=b"", length=None, **headers):
        self.send_response(status)
        for name, value in {"Content-Length": length or len(body), **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)


@contextmanager
def serving(handler):
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


class BlobServer:
    def __init__(self):
        self.blobs = {}
        self.requests = []
        """Each digest that was asked for, with the offset."""
        self.cut_after = None
        self.knows_ranges = True

    def add(self, image):
        manifest, files = blobs.prepare(image)
        self.blobs |= {digest: file.read_bytes() for digest, file in files.items()}
        return manifest

    @contextmanager
    def running(self):
        outer = self

        class Handler(Quiet):
            def do_GET(self):
                digest = self.path.rpartition("/")[2]
                start = int(self.headers.get("Range", "bytes=0-")[6:-1]) * outer.knows_ranges
                outer.requests.append((digest, start))
                body = outer.blobs[digest][start:]
                self.answer(206 if start else 200, body[: outer.cut_after], len(body))

        with serving(Handler) as url, httpx.Client(trust_env=False) as http:
            self.source = Source(http, url, "the test's server")
            yield self

"""A private CA and an HTTPS proxy, both on loopback."""

import select
import socket
import socketserver
import subprocess
import threading
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit


def certificate_for(host, folder):
    """One file with a self-signed certificate and its key."""
    path = folder / "certificate.pem"
    command = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 -keyout - "
        f"-subj /CN={host} -addext subjectAltName=DNS:{host}"
    )
    path.write_bytes(subprocess.run(command.split(), capture_output=True, check=True).stdout)
    return path


@contextmanager
def tunnel_to(url):
    """A proxy that leads to this server, whatever is asked. Yields its address, and what it saw."""
    seen = []

    class Tunnel(socketserver.BaseRequestHandler):
        def handle(self):
            seen.append(self.request.recv(65536))
            self.request.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            with (
                socket.create_connection(("127.0.0.1", urlsplit(url).port)) as far,
                suppress(OSError),
            ):
                other = {far: self.request, self.request: far}
                while data := (ready := select.select(other, [], [])[0][0]).recv(65536):
                    other[ready].sendall(data)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Tunnel) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_address[1]}", seen
        finally:
            server.shutdown()

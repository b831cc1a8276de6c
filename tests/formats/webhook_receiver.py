"""A webhook endpoint on loopback. A delivery cursor is keyed by the URL, so the port is fixed."""

import base64
import contextlib
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

from support.server import Server


@contextlib.contextmanager
def serve_with_webhook(location, port, *arguments):
    """Yields a `chap serve` process and the list of the bodies that it has delivered to `port`."""
    bodies = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            bodies.append(self.rfile.read(int(self.headers["Content-Length"])).decode())
            self.send_response(204)
            self.end_headers()

        def log_message(self, *arguments):
            pass

    env = {"CHAP_WEBHOOK_SECRET": "whsec_" + base64.b64encode(bytes(32)).decode()}
    arguments = ["--webhook", f"http://127.0.0.1:{port}/", *arguments]
    with HTTPServer(("127.0.0.1", port), Handler) as receiver:
        threading.Thread(target=receiver.serve_forever, args=(0.01,), daemon=True).start()
        try:
            with Server(location, *arguments, env=env) as server:
                yield server, bodies
        finally:
            receiver.shutdown()

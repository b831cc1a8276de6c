"""A proxy that truncates responses after the server has handled the request."""

import contextlib
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@contextlib.contextmanager
def start_lossy_proxy(server):
    """Yields (url, request bodies). The first response to each distinct body is truncated."""
    request_bodies = []

    class ProxyHandler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            response = server.request("POST", self.path, body, dict(self.headers.items()))
            is_repeat = body in request_bodies
            request_bodies.append(body)
            self.send_response(response.status)
            self.send_header("Content-Length", len(response.body))
            self.end_headers()
            self.wfile.write(response.body if is_repeat else response.body[:10])

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), ProxyHandler) as proxy:
        threading.Thread(target=proxy.serve_forever, args=[0.01]).start()
        try:
            yield f"http://127.0.0.1:{proxy.server_port}", request_bodies
        finally:
            proxy.shutdown()

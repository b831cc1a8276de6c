"""Proxies between clients, nodes and the database, which drop a response on demand."""

import contextlib
import http.client
import random
import socket
import socketserver
import threading
from http.server import BaseHTTPRequestHandler


class FaultProxy(socketserver.ThreadingTCPServer):
    daemon_threads, request_queue_size = True, 128

    def __init__(self, handler):
        super().__init__(("127.0.0.1", 0), handler)
        self.port = self.server_address[1]
        self._drop_requests, self._drops = threading.Semaphore(0), threading.Semaphore(0)
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()

    def drop_next_commit_response(self):
        """Blocks until the response to a committed write has been dropped."""
        self._drop_requests.release()
        assert self._drops.acquire(timeout=60), "nothing was committed"

    def should_drop(self):
        if is_requested := self._drop_requests.acquire(blocking=False):
            self._drops.release()
        return is_requested


class LoadBalancer(FaultProxy):
    """Sends each request to a random node, so that a retry may reach a different one."""

    def __init__(self, nodes, seed):
        self.nodes, self.rng, self.store_failed = nodes, random.Random(seed), threading.Event()
        super().__init__(_HttpHandler)
        self.url = f"http://127.0.0.1:{self.port}"


class _HttpHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        node = self.server.rng.choice(self.server.nodes)
        with contextlib.suppress(OSError, http.client.HTTPException):
            response = node.request("POST", self.path, body, dict(self.headers.items()))
            if b'"reason":"store"' in response.body:
                self.server.store_failed.set()
            was_committed = b'"idempotency_key"' in body and b'"result":' in response.body
            if not (was_committed and self.server.should_drop()):
                self.send_response(response.status)
                self.send_header("Content-Length", len(response.body))
                self.end_headers()
                self.wfile.write(response.body)

    def log_message(self, *arguments):
        pass


class DatabaseProxy(FaultProxy):
    """After a dropped response, a node cannot tell whether its transaction committed."""

    def __init__(self, postgres):
        self.postgres = postgres
        super().__init__(_PostgresHandler)

    def rewrite_url(self, direct_url):
        return direct_url.replace(f":{self.postgres.port}/", f":{self.port}/")


class _PostgresHandler(socketserver.BaseRequestHandler):
    def handle(self):
        address, self.has_written = ("127.0.0.1", self.server.postgres.port), False
        with contextlib.suppress(OSError), socket.create_connection(address) as database:
            forward_args = [self.request, database, lambda _: False]
            threading.Thread(target=_forward, args=forward_args, daemon=True).start()
            _forward(database, self.request, self.should_drop_response)

    def should_drop_response(self, response):
        """PostgreSQL sends a command tag as each command completes."""
        self.has_written |= b"INSERT 0 " in response
        if b"COMMIT\0" not in response:
            return False
        has_written, self.has_written = self.has_written, False
        return has_written and self.server.should_drop()


def _forward(source, sink, should_drop):
    with contextlib.suppress(OSError):
        sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while (data := source.recv(1 << 16)) and not should_drop(data):
            sink.sendall(data)
    with contextlib.suppress(OSError):
        sink.shutdown(socket.SHUT_RDWR)

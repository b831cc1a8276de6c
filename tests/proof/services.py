"""External services on loopback: `chap witness`, and a base class for mock HTTP services."""

import signal
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from support import CHAP
from support.server import Endpoint


class Witness(Endpoint):
    """`address` is the value for `chap serve --witness`, and `key` for `chap verify --witness`."""

    def __init__(self, directory, *log_keys, name="auditor.example.org"):
        super().__init__(0)
        self.directory, self.log_keys, self.name = directory, log_keys, name
        self.start()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.stop()

    def start(self):
        command = [CHAP, "witness", "--name", self.name, "--dir", self.directory]
        command += ["--listen", f"127.0.0.1:{self.port}", *(f"--log={k}" for k in self.log_keys)]
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
        assert "Witnessing" in self.process.stdout.readline()
        self.address = self.process.stdout.readline().split()[-1]
        self.key, _, url = self.address.rpartition("@")
        self.port = int(url.rpartition(":")[2])

    def stop(self, stop_signal=signal.SIGKILL):
        self.process.send_signal(stop_signal)
        self.process.stdout.close()
        return self.process.wait(timeout=30)

    def add_checkpoint(self, old_size, checkpoint, proof=()):
        request = "".join(f"{line}\n" for line in [f"old {old_size}", *proof, ""]) + checkpoint
        return self.request("POST", "/add-checkpoint", request.encode())

    def read_evidence(self, violation):
        return [path.read_text() for path in self.directory.glob(f"*/{violation}-*.txt")]


class MockService:
    """Subclasses define `handle_request(request, body)`, returning (status, headers, body).

    It returns `None` if it has written the response itself.
    """

    def __enter__(self):
        service = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                request_body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                if not (response := service.handle_request(self, request_body)):
                    return
                status, headers, body = response
                self.send_response(status)
                for name, value in (headers | {"Content-Length": len(body)}).items():
                    self.send_header(name, str(value))
                self.end_headers()
                self.wfile.write(body)

            do_GET = do_POST

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self._server.shutdown()
        self._server.server_close()

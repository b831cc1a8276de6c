"""`chap serve` as a real process on a free loopback port. It needs only the standard library."""

import http.client
import json
import os
import signal
import ssl
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

CHAP = str(Path(sys.executable).with_name("chap"))
WORKSPACE = "wsp_main"


def wait_until(condition, timeout=30):
    """Polls `condition` for up to `timeout` seconds and returns its first truthy value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"condition still false after timeout={timeout} s"
        time.sleep(0.01)
    return value


def build_envelope(method, **params):
    return {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}


@dataclass
class Response:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


class RpcError(Exception):
    def __init__(self, status, error):
        super().__init__(f"{status} {error['code']}: {error['message']}")
        self.status, self.code, self.message = status, error["code"], error["message"]


@dataclass
class Member:
    """A client that authenticates as the member `uri` with `token`."""

    server: "Server"
    uri: str
    token: str
    workspace: str

    def send(self, method, /, **params):
        """Sends a call and returns the HTTP response. `from_` overrides the sender."""
        params = {"workspace": self.workspace, "from": params.pop("from_", self.uri), **params}
        return self.request("POST", "/chap", build_envelope(method, **params))

    def call(self, method, /, **params):
        """Returns the call's result, or raises `RpcError`."""
        response = self.send(method, **params)
        if "error" in response.json:
            raise RpcError(response.status, response.json["error"])
        return response.json["result"]

    def request(self, http_method, path, body=None, headers=None):
        return self.server.request(http_method, path, body, headers, token=self.token)


@dataclass(eq=False)
class Endpoint:
    """An HTTP endpoint on loopback. It uses HTTPS if `certificate` is set."""

    port: int
    certificate: Path | None = None

    def open_connection(self):
        if self.certificate is None:
            return http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)
        context = ssl.create_default_context(cafile=self.certificate)
        return http.client.HTTPSConnection("127.0.0.1", self.port, timeout=60, context=context)

    def request(self, http_method, path, body=None, headers=None, token=None):
        """Sends one request on a new connection. A `body` that is not bytes is sent as JSON."""
        auth_header = {"Authorization": f"Bearer {token}"} if token else {}
        headers = {"Content-Type": "application/json", **auth_header, **(headers or {})}
        if not isinstance(body, bytes | None):
            body = json.dumps(body).encode()
        connection = self.open_connection()
        try:
            connection.request(http_method, path, body, headers)
            response = connection.getresponse()
            return Response(response.status, response.headers, response.read())
        finally:
            connection.close()


class Server(Endpoint):
    """A context manager that starts the server on construction.

    `db` is a path or a URL. `certificate` is the CA file to trust when `arguments` enable TLS.
    The attribute `url` has no trailing slash.
    """

    def __init__(self, db, *arguments, env=None, certificate=None):
        self.db, self.arguments = str(db), [str(argument) for argument in arguments]
        inherited_env = {name: value for name, value in os.environ.items() if name[:5] != "CHAP_"}
        self.env = {**inherited_env, **(env or {})}
        super().__init__(0, certificate)
        self._temp_directory = tempfile.TemporaryDirectory(prefix="chap-server-")
        self._stdout_path, self._stderr_path = (
            Path(self._temp_directory.name, name) for name in ("out", "err")
        )
        self.start()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.kill()
        self._temp_directory.cleanup()

    def start(self):
        """Starts the process, reusing the port of the previous run."""
        command = [CHAP, "serve", "--db", self.db, "--listen", f"127.0.0.1:{self.port}"]
        with self._stdout_path.open("w") as stdout_file, self._stderr_path.open("a") as stderr_file:
            self.process = subprocess.Popen(
                [*command, *self.arguments], stdout=stdout_file, stderr=stderr_file, env=self.env
            )
        try:
            wait_until(lambda: self.stdout.count("\n") >= 2 or self.process.poll() is not None)
            assert self.process.poll() is None, self.stderr
            if not self.port:
                self.url = self.stdout.splitlines()[0].split()[-1].rstrip("/")
                assert "--public-url" not in self.arguments, (
                    "--public-url hides the port; add it on restart"
                )
                self.port = urlsplit(self.url).port
            self.request("GET", "/health")
        except BaseException:
            self.kill()
            raise

    def stop(self, signal_number=signal.SIGTERM):
        """Sends `signal_number` and returns the exit status."""
        self.process.send_signal(signal_number)
        return self.process.wait(timeout=30)

    def kill(self):
        self.stop(signal.SIGKILL)

    def restart(self):
        self.stop()
        self.start()

    @property
    def stdout(self):
        """The standard output of the latest run."""
        return self._stdout_path.read_text()

    @property
    def stderr(self):
        """The standard error of all runs."""
        return self._stderr_path.read_text()

    def create_token(self, uri, *arguments, workspace=WORKSPACE):
        """Returns the output of `chap token create`: a token, or with `--link` a sign-in URL."""
        command = [CHAP, "token", "create", uri, "--db", self.db, "--workspace", workspace]
        process = subprocess.run(
            [*command, "--public-url", self.url, *arguments],
            capture_output=True,
            text=True,
            env=self.env,
        )
        assert process.returncode == 0, process.stderr
        return process.stdout.strip()

    def add_member(self, uri, *arguments, workspace=WORKSPACE):
        """Adds `uri` with a new token, as in `add_member("human:ana", "--role", "admin")`."""
        return Member(self, uri, self.create_token(uri, *arguments, workspace=workspace), workspace)

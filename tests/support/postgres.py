"""A temporary PostgreSQL cluster on a free loopback port. It needs only the standard library.

`python tests/support/postgres.py -- COMMAND...` runs a command with CHAP_TEST_POSTGRES set to the
URL of an empty database in such a cluster.
"""

import contextlib
import itertools
import os
import pwd
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

POSTGRES_DEPENDENCY = "PostgreSQL (apt install postgresql)"


def find_bin_directory():
    """Returns the directory that contains initdb, or None. On Debian it is not on PATH."""
    if initdb_path := shutil.which("initdb"):
        return Path(initdb_path).resolve().parent
    candidates = Path("/usr/lib/postgresql").glob("*/bin/initdb")
    newest = max(candidates, key=lambda path: float(path.parts[-3]), default=None)
    return newest and newest.parent


def require_postgres():
    from support import require_dependency  # Imported late: `main` must run without pytest.

    require_dependency(find_bin_directory(), POSTGRES_DEPENDENCY)


def find_free_port():
    """Returns a port below the ephemeral range, so that no client binds it during a restart."""
    while True:
        with socket.socket() as probe, contextlib.suppress(OSError):
            probe.bind(("127.0.0.1", 20_000 + secrets.randbelow(12_000)))
            return probe.getsockname()[1]


class Postgres:
    """A context manager that starts the cluster on construction.

    `parent_directory` contains its files. `tls` is `(certificate_path, key_path)`.
    """

    def __init__(self, *, parent_directory=None, tls=None, **settings):
        self._bin_directory, self._database_numbers = find_bin_directory(), itertools.count()
        self._temp_directory = tempfile.TemporaryDirectory(
            prefix="chap-postgres-", dir=parent_directory
        )
        self._cluster_directory, self._process = Path(self._temp_directory.name), None
        # The log is outside the cluster's file system, which a test may fill.
        self._log = tempfile.NamedTemporaryFile("a", prefix="chap-postgres-")  # noqa: SIM115
        self._process_options = {"cwd": self._cluster_directory}
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root.
            owner = pwd.getpwnam("postgres")
            self._process_options |= {
                "user": owner.pw_uid,
                "group": owner.pw_gid,
                "extra_groups": [],
            }
            os.chown(self._cluster_directory, owner.pw_uid, owner.pw_gid)
        self.port, self.password = find_free_port(), secrets.token_hex(12)
        self._settings = {
            "listen_addresses": "127.0.0.1",
            "port": self.port,
            "unix_socket_directories": "",
            **settings,
        }
        if tls:
            certificate, key = (
                self._write_private_file(path.name, path.read_text()) for path in tls
            )
            self._settings |= {"ssl": "on", "ssl_cert_file": certificate, "ssl_key_file": key}
        try:
            self._run_initdb()
            self.start()
        except BaseException:
            self.__exit__()
            raise

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.stop(crash=True)
        self._temp_directory.cleanup()
        self._log.close()

    def _write_private_file(self, name, text):
        path = self._cluster_directory / name
        path.touch(0o600)
        path.write_text(text)
        os.chown(path, self._cluster_directory.stat().st_uid, -1)
        return path

    def _run_initdb(self):
        options = ["--username=chap", "--auth=scram-sha-256", "--encoding=UTF8", "--no-locale"]
        password = f"--pwfile={self._write_private_file('password', self.password)}"
        command = [self.get_program_path("initdb"), "data", *options, password, "--no-sync"]
        process = subprocess.run(command, capture_output=True, text=True, **self._process_options)
        assert process.returncode == 0, process.stderr

    def get_program_path(self, name):
        return str(self._bin_directory / name)

    @property
    def log(self):
        return Path(self._log.name).read_text()

    def start(self):
        """Blocks until the server accepts connections. It may already be running or recovering."""
        settings = [f"--{name}={value}" for name, value in self._settings.items()]
        command = [self.get_program_path("postgres"), "-D", "data", *settings]
        readiness_command = [self.get_program_path("pg_isready"), "-qd", self.get_url()]
        deadline, was_launched = time.monotonic() + 120, False
        while True:
            if self._process is None or self._process.poll() is not None:
                assert not was_launched, self.log[-2000:]
                output = {"stdout": self._log, "stderr": self._log}
                self._process = subprocess.Popen(command, **output, **self._process_options)
                was_launched = True
            if subprocess.run(readiness_command).returncode == 0:
                return
            assert time.monotonic() < deadline, self.log[-2000:]
            time.sleep(0.02)

    def stop(self, *, crash=False):
        """After a `crash`, the next start recovers from the write-ahead log."""
        if self._process:
            self._process.send_signal(signal.SIGQUIT if crash else signal.SIGINT)
            self._process.wait(timeout=120)

    def restart(self, *, crash=False):
        self.stop(crash=crash)
        self.start()

    def get_url(self, database="postgres"):
        return f"postgres://chap:{self.password}@127.0.0.1:{self.port}/{database}"

    def run_sql(self, statement, url=None):
        """Returns psql's output for `statement`, without column headers."""
        command = [self.get_program_path("psql"), "-XqAt", "-c", statement, url or self.get_url()]
        process = subprocess.run(command, capture_output=True, text=True, timeout=120)
        assert process.returncode == 0, process.stderr
        return process.stdout.strip()

    def create_database(self):
        """Creates an empty database and returns its URL."""
        name = f"chap_{next(self._database_numbers)}"
        self.run_sql(f"CREATE DATABASE {name}")
        return self.get_url(name)


def main(command):
    if not command:
        sys.exit(__doc__)
    env = {name: value for name, value in os.environ.items() if name != "CHAP_TEST_POSTGRES"}
    if not find_bin_directory():
        if os.environ.get("CI"):
            sys.exit(f"{POSTGRES_DEPENDENCY} is missing, and CI must run every test")
        print(
            f"SKIPPED: the tests on PostgreSQL, because {POSTGRES_DEPENDENCY} is missing",
            file=sys.stderr,
        )
        return subprocess.run(command, env=env).returncode
    # SIGTERM raises SystemExit, so that `__exit__` stops and removes the cluster.
    signal.signal(signal.SIGTERM, lambda signal_number, _: sys.exit(128 + signal_number))
    with Postgres() as postgres:
        env["CHAP_TEST_POSTGRES"] = postgres.create_database()
        return subprocess.run(command, env=env).returncode


if __name__ == "__main__":
    sys.exit(main(sys.argv[2:] if sys.argv[1:2] == ["--"] else sys.argv[1:]))

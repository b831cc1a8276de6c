"""Nodes that share one store, and the faults to inject into them."""

import contextlib
import os
import shutil
import sqlite3
import time

from faults.load import ANA, BEN, PAYER, LoadGenerator
from faults.proxies import DatabaseProxy, LoadBalancer
from support.postgres import Postgres
from support.server import Server

WORKSPACES = ["wsp_east", "wsp_west"]
FREED_BYTES = 96 << 20


class FaultCluster(contextlib.ExitStack):
    """`disk` is a small file system that holds the store and can be filled, or None."""

    def start_nodes(self, store, temp_directory, disk, seed):
        self.disk, self.db = disk, str((disk or temp_directory) / "chap.db")
        self.faults = [self.kill_one_node, self.kill_every_node, self.drop_http_response]
        self.faults += [self.fill_disk] if disk else []
        self.postgres, node_db = None, self.db
        if store == "postgres":
            self.postgres = self.enter_context(
                Postgres(parent_directory=disk, min_wal_size="32MB", max_wal_size="32MB")
            )
            self.database_proxy = self.enter_context(DatabaseProxy(self.postgres))
            self.db = self.postgres.create_database()
            node_db = self.database_proxy.rewrite_url(self.db)
            self.faults += [self.restart_postgres, self.crash_postgres, self.drop_commit_response]
        self.nodes = [self.enter_context(Server(node_db)) for _ in range(2)]
        self.balancer = self.enter_context(LoadBalancer(self.nodes, seed))
        worker_configs = [
            (
                name,
                {uri: self.nodes[0].create_token(uri, workspace=name) for uri in (PAYER, ANA, BEN)},
            )
            for name in WORKSPACES
        ]
        # Two workers share the first workspace, so that its writers contend.
        self.load = LoadGenerator(self.balancer.url, [worker_configs[0], *worker_configs], seed)

    def describe(self):
        """Returns diagnostics for a run that could not finish."""
        files = [path for path in self.disk.iterdir() if path.is_file()] if self.disk else []
        sizes = {path.name: path.stat().st_size for path in files}
        disk = self.disk and shutil.disk_usage(self.disk)
        return "\n".join([f"{disk} {sizes}", *(node.stderr[-1500:] for node in self.nodes)])

    @contextlib.contextmanager
    def _kill_and_restart(self, nodes):
        for node in nodes:
            node.kill()
            node.port = 0  # Another process may bind the old port.
        yield
        for node in nodes:
            node.start()

    def kill_one_node(self, rng):
        with self._kill_and_restart([rng.choice(self.nodes)]):
            time.sleep(rng.uniform(0, 0.05))

    def kill_every_node(self, rng):
        with self._kill_and_restart(self.nodes):
            time.sleep(rng.uniform(0, 0.05))

    def drop_http_response(self, rng):
        self.balancer.drop_next_commit_response()

    def drop_commit_response(self, rng):
        self.database_proxy.drop_next_commit_response()

    def restart_postgres(self, rng):
        self.postgres.restart()

    def crash_postgres(self, rng):
        self.postgres.restart(crash=True)

    def fill_disk(self, rng):
        """Keeps the disk full until a call fails. Half the time, also kills a node."""
        if not self.postgres and rng.random() < 0.8:
            # Otherwise it takes megabytes of payments to exhaust the allocated WAL.
            with contextlib.closing(sqlite3.connect(self.db)) as store:
                store.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        self.balancer.store_failed.clear()
        deadline = time.monotonic() + 60
        with open(self.disk / "filler", "ab") as filler_file:
            # The store may free some space, so the filler file keeps growing.
            while not self.balancer.store_failed.wait(0.02):
                assert time.monotonic() < deadline, "no call failed on a full disk"
                # In steps: one large allocation is rolled back if the store writes meanwhile.
                with contextlib.suppress(OSError):
                    while step := min(shutil.disk_usage(self.disk).free, 1 << 20):
                        end = os.fstat(filler_file.fileno()).st_size
                        os.posix_fallocate(filler_file.fileno(), end, step)
                self.load.uses_large_payloads = True
            self.load.uses_large_payloads = False
            with self._kill_and_restart(rng.sample(self.nodes, rng.randrange(2))):
                filler_file.truncate(max(0, os.fstat(filler_file.fileno()).st_size - FREED_BYTES))
                if self.postgres:
                    self.postgres.start()  # It shuts down if its WAL cannot be written.

"""Processes with limits on memory and CPU time."""

import resource

from chap_coordinator import Coordinator, SqliteStore
from conformance.wire import call_expecting_result
from server.helpers import build_task_params
from support import run_chap
from support.server import WORKSPACE, build_envelope

MIB = 1 << 20
MAX_CALL_BYTES, MAX_BODY_BYTES = 17 * MIB, 52 * MIB
MEMORY_LIMIT, CPU_LIMIT_SECONDS = 512 * MIB, 60
"""The CPU limit only stops runaway work; it is not a performance target."""


def set_resource_limits(pid=0, memory=MEMORY_LIMIT):
    limits = {resource.RLIMIT_DATA: memory, resource.RLIMIT_CPU: CPU_LIMIT_SECONDS}
    for resource_id, limit in limits.items():
        resource.prlimit(pid, resource_id, (limit, limit))


class LimitedServer:
    """A server under resource limits. `embedded` sets up state without counting against them."""

    def __init__(self, server):
        self.server, self.embedded = server, Coordinator(store=SqliteStore(server.db))
        self.admin = server.add_member("human:root", "--role", "admin")
        self.payer = server.add_member("agent:payer")

    def call_embedded(self, sender, method, /, **params):
        return call_expecting_result(self.embedded, sender, method, workspace=WORKSPACE, **params)

    def build_create_request(self, **params):
        sender = {"workspace": WORKSPACE, "from": self.payer.uri}
        return build_envelope("task.create", **sender, **build_task_params(self.payer, **params))

    def post(self, body, path="/chap"):
        return self.payer.request("POST", path, body)

    def restart(self, *options, memory=MEMORY_LIMIT):
        self.server.arguments += options
        self.server.restart()
        set_resource_limits(self.server.process.pid, memory)

    def create_tasks(self, count):
        """Creates `count` tasks, with one log entry each."""
        for start in range(0, count, 1000):
            self.embedded.dispatch_batch([self.build_create_request()] * min(1000, count - start))

    def get_log_key(self):
        return run_chap("key", "show", "--db", self.server.db).stdout.strip()

    def create_task(self):
        params = build_task_params(self.payer)
        return self.call_embedded(self.payer.uri, "task.create", **params)["task_id"]

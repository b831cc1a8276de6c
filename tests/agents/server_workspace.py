"""A workspace on a running server, its members, and MCP clients for each transport."""

import json
import subprocess
from pathlib import Path

import anyio
from mcp import Client, StdioServerParameters
from mcp.client.oauth import BearerAuth
from support import CHAP, find_program, require_dependency
from support.server import wait_until

JS_DIRECTORY = Path(__file__).with_name("js")
PAYMENT = {"amount": 500, "to": "acct-9"}
LATEST_MCP_VERSION = "2026-07-28"


def build_node_command(script):
    """Returns the command that runs `script`, a path under js/."""
    require_dependency(
        (JS_DIRECTORY / "node_modules").exists(), "tests/agents/js/node_modules (npm ci)"
    )
    return [find_program("node"), str(JS_DIRECTORY / script)]


def build_filesystem_server_command(directory):
    return [
        *build_node_command("node_modules/@modelcontextprotocol/server-filesystem/dist/index.js"),
        directory,
    ]


def get_text(result):
    return "\n".join(block.text for block in result.content)


async def gather(*awaitables):
    """Awaits `awaitables` concurrently, and returns their results in order."""
    results = [None] * len(awaitables)

    async def store_result(index, awaitable):
        results[index] = await awaitable

    async with anyio.create_task_group() as group:
        for index, awaitable in enumerate(awaitables):
            group.start_soon(store_result, index, awaitable)
    return results


async def wait_until_async(condition):
    return await anyio.to_thread.run_sync(wait_until, condition)


class ServerWorkspace:
    """Ana is the admin and a reviewer, and the payer is the agent."""

    def __init__(self, server, workspace):
        self.server, self.workspace = server, workspace
        self.ana = self.add_member("human:ana", "--role", "admin")
        self.payer = self.add_member("agent:payer")
        self.store_args = ["--db", server.db, "--workspace", workspace]

    def add_member(self, uri, *arguments):
        return self.server.add_member(uri, *arguments, workspace=self.workspace)

    def build_launch_options(self, transport, *arguments, env=None):
        """Returns the options that start `chap mcp` as the payer. `transport` is "db" or "url"."""
        target_args = (
            [*self.store_args, "--as", self.payer.uri]
            if transport == "db"
            else ["--url", self.server.url]
        )
        return {
            "command": CHAP,
            "args": ["mcp", *target_args, *map(str, arguments)],
            "env": {"CHAP_TOKEN": self.payer.token, **(env or {})},
        }

    def create_mcp_client(self, transport, *arguments, env=None, **options):
        """Returns the official client, over stdio ("db", "url") or at /mcp ("http")."""
        if transport == "http":
            return Client(f"{self.server.url}/mcp", auth=BearerAuth(self.payer.token), **options)
        return Client(
            StdioServerParameters(**self.build_launch_options(transport, *arguments, env=env)),
            **options,
        )

    def run_script(self, name, **settings):
        """Runs a script under js/ with both members' tokens, and returns its parsed output."""
        common = {"url": self.server.url, "workspace": self.workspace}
        tokens = {"payer": self.payer.token, "ana": self.ana.token}
        process_result = subprocess.run(
            build_node_command(name),
            input=json.dumps({**common, **tokens, **settings}),
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert process_result.returncode == 0, process_result.stderr
        return json.loads(process_result.stdout)

    def list_task_ids(self, **filters):
        return [task["id"] for task in self.ana.call("task.list", **filters)["tasks"]]

    def list_pending_reviews(self):
        return self.list_task_ids(state="review_requested")

    async def wait_and_decide(self, decide, *arguments):
        """Waits for the single pending review, and calls `decide` with its task id."""
        (task_id,) = await wait_until_async(self.list_pending_reviews)
        decide(task_id, *arguments)
        return task_id

    def approve(self, task_id):
        self.ana.call("decide.approve", task_id=task_id)

    def reject(self, task_id, reason):
        self.ana.call("decide.reject", task_id=task_id, comment=reason)

    def request_revision(self, task_id, reason):
        self.ana.call("decide.reject", task_id=task_id, comment=reason, request_revision=True)

    def edit(self, task_id, path, value):
        diff = [{"op": "add", "path": path, "value": value}]
        self.ana.call("decide.override", task_id=task_id, diff=diff, rationale="capped")

    def get_review_status(self, task_id):
        return self.ana.call("task.wait", task_id=task_id, timeout=0)

    def list_envelopes(self, method=None, **filters):
        """Returns the logged envelopes that match `method` and `filters`."""
        entries = self.ana.call("audit.read", filter=filters)["entries"]
        envelopes = [entry["envelope"] for entry in entries]
        return [call for call in envelopes if method in (None, call["method"])]

    def list_task_calls(self, task_id):
        return [
            (call["method"], call["params"]["from"])
            for call in self.list_envelopes(task_id=task_id)
        ]

"""An upstream MCP server for the proxy's tests: `mock_mcp_server.py JOURNAL [--http]`.

Its tools append to the journal file, so that tests can count the runs.
"""

import os
import signal
import socket
import sys
from pathlib import Path

import anyio
import uvicorn
from mcp.server.lowlevel import NotificationOptions
from mcp.server.mcpserver import Context, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.server.stdio import stdio_server
from mcp.types import Completion, EmptyResult, SubscribeRequestParams

mock_server = MCPServer("mock", instructions="Mock server instructions.", log_level="ERROR")
subscribed_uris = set()


def append_to_journal(line):
    with open(sys.argv[1], "a") as journal:
        print(line, file=journal)


@mock_server.tool()
def pay(amount: int) -> int:
    append_to_journal(f"pay {amount}")
    if amount < 0:
        raise ToolError("the bank refuses")
    return amount


@mock_server.tool()
async def slow(until: str) -> str:
    """Runs until the file at path `until` exists."""
    append_to_journal("started")
    try:
        while not Path(until).exists():
            await anyio.sleep(0.02)
    except anyio.get_cancelled_exc_class():
        append_to_journal("cancelled")
        raise
    append_to_journal("finished")
    return "done"


@mock_server.tool()
async def count(to: int, context: Context) -> int:
    for step in range(1, to + 1):
        await context.report_progress(step, to)
    return to


@mock_server.tool()
async def announce(context: Context) -> str:
    await context.session.send_tool_list_changed()
    await context.session.send_resource_list_changed()
    await context.session.send_prompt_list_changed()
    for uri in subscribed_uris:
        await context.session.send_resource_updated(uri)
    return "announced"


@mock_server.tool()
def crash() -> str:
    append_to_journal("crash")
    os._exit(3)


@mock_server.tool()
def kill_proxy() -> str:
    assert "--http" not in sys.argv, "only on stdio is the parent a proxy"
    append_to_journal("kill_proxy")
    os.kill(os.getppid(), signal.SIGKILL)
    os._exit(0)


@mock_server.tool()
def get_environment(context: Context) -> dict[str, str]:
    variables = {name: value for name, value in os.environ.items() if name.startswith("CHAP_")}
    return {**variables, **(context.headers or {})}


@mock_server.resource("notes://rules")
def read_rules() -> str:
    return "Measure twice."


@mock_server.resource("notes://people/{name}")
def read_person(name: str) -> str:
    return f"{name} works here."


@mock_server.prompt()
def greet(name: str) -> str:
    return f"Greet {name}."


@mock_server.completion()
async def complete(reference, argument, context):
    return Completion(values=[f"{argument.value}na"])


async def subscribe(context, params):
    subscribed_uris.add(str(params.uri))
    return EmptyResult()


async def serve_stdio():
    """Only the low-level server can declare its notifications in a handshake."""
    server = mock_server._lowlevel_server
    server.add_request_handler("resources/subscribe", SubscribeRequestParams, subscribe)
    options = server.create_initialization_options(NotificationOptions(True, True, True))
    async with stdio_server() as streams:
        await server.run(*streams, options)


if __name__ == "__main__" and "--http" in sys.argv:
    listener = socket.create_server(("127.0.0.1", 0))
    print(f"http://127.0.0.1:{listener.getsockname()[1]}/mcp", flush=True)
    config = uvicorn.Config(mock_server.streamable_http_app(), log_level="error")
    uvicorn.Server(config).run([listener])
elif __name__ == "__main__":
    anyio.run(serve_stdio)

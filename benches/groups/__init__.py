"""To add a group, write a function that yields rows, and list it here."""

from collections.abc import Callable, Iterator

from ..config import RunConfig
from ..table import Row
from . import (
    agents,
    cluster,
    commands,
    embedded,
    hooks,
    host,
    http_server,
    node,
    proofs,
    rust,
    scale,
    shapes,
    uniffi,
    wait_latency,
)

GROUPS: dict[str, Callable[[RunConfig], Iterator[Row]]] = {
    "memory": embedded.benchmark_memory,
    "durable": embedded.benchmark_durable,
    "bridge": embedded.benchmark_bridge,
    "profiles": embedded.benchmark_profiles,
    "verify": scale.benchmark_verify,
    "export": proofs.benchmark_export,
    "proofs": proofs.benchmark_proofs,
    "history": scale.benchmark_history,
    "open": scale.benchmark_open,
    "inbox": scale.benchmark_inbox,
    "wake": wait_latency.benchmark_wake,
    "http": http_server.benchmark_http,
    "cluster": cluster.benchmark_cluster,
    "waiters": wait_latency.benchmark_waiters,
    "console": http_server.benchmark_console,
    "agents": agents.benchmark_agents,
    "hooks": hooks.benchmark_hooks,
    "host": host.benchmark_host,
    "cli": commands.benchmark_cli,
    "rust": rust.benchmark_rust,
    "node": node.benchmark_node,
    "uniffi": uniffi.benchmark_uniffi,
    "gates": shapes.benchmark_gates,
    "protocols": shapes.benchmark_protocols,
    "terminal": shapes.benchmark_terminal,
    "browser": shapes.benchmark_browser,
}

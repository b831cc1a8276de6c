"""A single Node caller, compared with the Python reference. The timed loop is in node.mjs."""

import json
from collections.abc import Callable, Iterator
from pathlib import Path

from ..config import Metrics, RunConfig
from ..implementations import REFERENCE, run_command
from ..probes import writes
from ..table import Row
from ..workloads import (
    ADMIN,
    AGENT,
    OVERRIDE_PATCH,
    REVIEWER,
    SHAPES,
    WORKSPACE,
    build_artefacts,
    get_round_size,
)

CALL_STYLES = {"dispatch": 20, "api": None, "dispatchAsync": None, "asyncApi": None}
"""The target ratio of each call style."""


def _bind_node_probe(call_style: str, shape: str, seconds: float) -> Callable[[], Metrics]:
    identifiers = {"workspace": WORKSPACE, "admin": ADMIN, "agent": AGENT, "reviewer": REVIEWER}
    workload = {
        "callStyle": call_style,
        "seconds": seconds,
        "artefacts": build_artefacts(shape),
        "diff": OVERRIDE_PATCH,
    }
    script = Path(__file__).with_suffix(".mjs")
    request = json.dumps(identifiers | workload | {"roundSize": get_round_size(shape)})
    # Otherwise a forced GC discards the hidden classes that V8's optimised code depends on.
    command = ["node", "--expose-gc", "--retain-maps-for-n-gc=100000", script]
    return lambda: {"rate": float(run_command(*command, stdin=request))}


def benchmark_node(config: RunConfig) -> Iterator[Row]:
    """Sign-offs in memory from Node, for each call style"""
    for shape in SHAPES:
        call_styles = CALL_STYLES if shape in ("small", "large") else {"dispatch": None}
        reference, *ours = config.measure_medians(
            REFERENCE.bind_probe(writes.measure_sign_off_rounds, shape, config.seconds),
            *(_bind_node_probe(call_style, shape, config.seconds) for call_style in call_styles),
        )
        for (call_style, target), metrics in zip(call_styles.items(), ours, strict=True):
            yield Row(
                f"{call_style}, {shape}", "sign-offs/s", metrics["rate"], reference["rate"], target
            )

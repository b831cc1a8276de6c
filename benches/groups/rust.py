"""A single Rust caller, compared with a lower bound. See runtime/examples/sign_off_rate.rs."""

import json
from collections.abc import Iterator
from functools import partial

from ..config import Metrics, RunConfig
from ..implementations import run_command
from ..languages import RUST_EXAMPLES_DIR, build_sign_off_script
from ..table import Row
from ..workloads import SHAPES, get_round_size


def _measure_sign_offs(shape: str, sort_keys: bool, seconds: float) -> Metrics:
    calls = build_sign_off_script(shape, sort_keys)
    output = run_command(
        RUST_EXAMPLES_DIR / "sign_off_rate", seconds, get_round_size(shape), stdin=calls
    )
    return dict(json.loads(output))


def benchmark_rust(config: RunConfig) -> Iterator[Row]:
    """Sign-offs as bytes in and out, against checking and hashing the JSON once"""
    # serde_json writes sorted keys, so the coordinator can skip sorting them.
    for key_order, sort_keys in (("keys in order", True), ("keys as they come", False)):
        for shape in SHAPES:
            (metrics,) = config.measure_medians(
                partial(_measure_sign_offs, shape, sort_keys, config.seconds)
            )
            target = 0.25 if sort_keys and shape == "small" else None
            yield Row(
                f"{key_order}, {shape}", "sign-offs/s", metrics["rate"], metrics["floor"], target
            )

"""Every interface, on each shape of artefact."""

import statistics
import time
from collections.abc import Iterator
from functools import partial

from ..config import RunConfig
from ..jobs import Job, browser, gates, protocols, terminal
from ..languages import UNIFFI_LANGUAGES
from ..table import Row
from ..workloads import SHAPES


def _run_jobs(config: RunConfig, *jobs: Job) -> Iterator[Row]:
    for job in jobs:
        for shape, build_artefact in SHAPES.items():
            with job() as measure:
                measure(build_artefact(0))
                samples, deadline = [measure(build_artefact(1))], time.monotonic() + config.seconds
                while len(samples) < config.repeat_count or time.monotonic() < deadline:
                    samples.append(measure(build_artefact(len(samples) + 1)))
            for step in samples[0]:
                yield Row(
                    f"{step}, {shape}", "ms", statistics.median(sample[step] for sample in samples)
                )


def benchmark_gates(config: RunConfig) -> Iterator[Row]:
    """The gate and a task's history in each language, by shape"""
    return _run_jobs(
        config,
        gates.start_rust_job,
        gates.start_python_job,
        partial(gates.start_python_job, signed=True),
        gates.start_postgres_job,
        gates.start_remote_python_job,
        gates.start_guarded_function_job,
        gates.start_node_job,
        gates.start_node_host_job,
        *(partial(gates.start_uniffi_job, language) for language in UNIFFI_LANGUAGES),
    )


def benchmark_protocols(config: RunConfig) -> Iterator[Row]:
    """The gate and a task's history over JSON-RPC, MCP and A2A, and the MCP proxy"""
    mcp_jobs = [protocols.start_mcp_stdio_job, protocols.start_mcp_http_job]
    return _run_jobs(
        config,
        protocols.start_json_rpc_job,
        *mcp_jobs,
        protocols.start_a2a_job,
        protocols.start_proxy_job,
    )


def benchmark_terminal(config: RunConfig) -> Iterator[Row]:
    """Reviewing and auditing in a terminal, by shape"""
    return _run_jobs(config, terminal.start_review_job, terminal.start_audit_job)


def benchmark_browser(config: RunConfig) -> Iterator[Row]:
    """The console's pages, by shape; requires Chromium"""
    return _run_jobs(config, browser.start_console_job)

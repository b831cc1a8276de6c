"""Several nodes on one PostgreSQL database, compared with that database's raw commit rate."""

import contextlib
import json
import math
import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

from ..config import Metrics, RunConfig
from ..implementations import run_command
from ..measurement import create_temporary_db
from ..postgres import start_postgres
from ..server_process import RunningServer, create_tokens, start_node
from ..table import Row
from ..workloads import build_sign_off_calls, build_small_artefact

CLIENT_COUNT = 48
"""The total across all nodes, divisible by each of `NODE_COUNTS`."""
NODE_COUNTS = (1, 2, 3)


def _measure_pgbench(postgres: Any, directory: Path, seconds: int) -> Metrics:
    url, script = postgres.create_database(), directory / "commit.sql"
    postgres.run_sql("CREATE TABLE bare (id bigserial PRIMARY KEY, body text)", url)
    script.write_text("INSERT INTO bare (body) VALUES ('one row');\n")
    options = ["-n", "-Mprepared", f"-c{CLIENT_COUNT}", f"-T{seconds}", "-f", script]
    output = run_command(postgres.get_program_path("pgbench"), *options, url)
    return {"rate": float(re.findall(r"tps = ([\d.]+)", output)[0])}


def _write_steps(url: str, workspace_count: int, path: Path) -> dict[str, str]:
    """Creates the workspaces and writes their sign-off steps to `path` for `cluster.lua`.

    Returns the tokens of the last workspace.
    """
    workspaces = [f"wsp_{index}" for index in range(workspace_count)]
    with ThreadPoolExecutor(4) as pool, path.open("w") as file:
        for workspace, tokens in zip(
            workspaces, pool.map(partial(create_tokens, url), workspaces), strict=True
        ):
            for step, call in enumerate(
                build_sign_off_calls(build_small_artefact(0), "@task"), start=1
            ):
                params = {**call["params"], "workspace": workspace}
                body = {**call, "id": f"{workspace}:{step}:@task", "params": params}
                print(workspace, tokens[params["from"]], json.dumps(body), file=file)
    return tokens


def _measure_load(
    postgres: Any, url: str, steps_path: Path, nodes: list[RunningServer], seconds: int
) -> Metrics:
    def count_entries() -> int:
        return int(postgres.run_sql("SELECT sum(length) FROM chap_workspaces", url))

    def run_wrk(server: RunningServer) -> Any:
        options = ["-t1", f"-c{CLIENT_COUNT // len(nodes)}", f"-d{seconds}s", "--timeout", "30s"]
        script = ["-s", Path(__file__).with_name("cluster.lua"), server.url + "chap"]
        output = run_command("wrk", *options, *script, "--", steps_path, server.pid)
        return json.loads(output.splitlines()[-1])

    initial_entry_count = count_entries()
    with ThreadPoolExecutor(len(nodes)) as pool:
        reports = list(pool.map(run_wrk, nodes))
    assert not any(report["failures"] for report in reports), reports
    assert (
        count_entries() - initial_entry_count >= sum(report["calls"] for report in reports) > 0
    ), reports
    return {"rate": sum(report["calls"] / report["seconds"] for report in reports)}


def benchmark_cluster(config: RunConfig) -> Iterator[Row]:
    """Nodes on PostgreSQL, against a single-row commit; requires wrk and PostgreSQL"""
    seconds = math.ceil(2 * config.seconds)
    with create_temporary_db() as path, start_postgres() as postgres:
        directory = Path(path).parent

        def measure_cluster(url: str, tokens: dict[str, str], node_count: int) -> Metrics:
            with contextlib.ExitStack() as stack:
                nodes = [
                    stack.enter_context(start_node(url, "wsp_0", tokens)) for _ in range(node_count)
                ]
                _measure_load(postgres, url, directory / "steps", nodes, 1)
                return _measure_load(postgres, url, directory / "steps", nodes, seconds)

        for workspace_count in (1, config.scale_size(1000)):
            url = postgres.create_database()
            tokens = _write_steps(url, workspace_count, directory / "steps")
            baseline, *results = config.measure_medians(
                partial(_measure_pgbench, postgres, directory, seconds),
                *(partial(measure_cluster, url, tokens, node_count) for node_count in NODE_COUNTS),
            )
            for node_count, metrics in zip(NODE_COUNTS, results, strict=True):
                label = f"{node_count} node(s), {workspace_count:,} workspace(s), against pgbench"
                yield Row(label, "calls/s", metrics["rate"], baseline["rate"], 0.5)

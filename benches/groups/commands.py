"""`chap` on long logs."""

import subprocess
from collections.abc import Iterator
from functools import partial

from ..config import Metrics, RunConfig
from ..implementations import OURS, REFERENCE
from ..jobs.terminal import measure_chap, measure_log_commands
from ..measurement import measure_ms
from ..stores import get_sign_off_store
from ..table import Row


def _measure_commands(db_path: str, task_id: str) -> Metrics:
    return {
        "chap inbox": measure_chap("inbox", "--db", db_path),
        "chap show": measure_chap("show", task_id, "--db", db_path),
        **measure_log_commands(db_path, task_id),
    }


def benchmark_cli(config: RunConfig) -> Iterator[Row]:
    """Commands on long logs, from start to exit"""
    import_command = [REFERENCE.python, "-c", "import chap_coordinator"]
    ours, reference = config.measure_medians(
        lambda: {"ms": measure_chap("--version")},
        lambda: {"ms": measure_ms(partial(subprocess.run, import_command, check=True))},
    )
    yield Row("chap --version, against their import", "ms", ours["ms"], reference["ms"])
    base_count = config.scale_size(100_000)
    # At ten times the size, one run takes minutes.
    for entry_count, run_config in (
        (base_count, config),
        (10 * base_count, config.with_single_repeat()),
    ):
        store = get_sign_off_store(OURS, entry_count)
        with store.copy() as db_path:
            (times,) = run_config.measure_medians(
                partial(_measure_commands, db_path, store.task_ids[0])
            )
        for command, elapsed_ms in times.items():
            yield Row(f"{command}, {entry_count:,} entries", "ms", elapsed_ms)

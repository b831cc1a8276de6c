"""`chap` commands, each from start to exit."""

import contextlib
import json
import subprocess
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from ..config import Metrics
from ..implementations import CHAP
from ..measurement import create_temporary_db, measure_ms
from ..workloads import REVIEWER, JsonObject, create_workspace, run_sign_off
from . import Measure, open_sqlite_gate

SIGN_OFF_COUNT = 100


def measure_chap(*arguments: object, output_path: Path | None = None) -> float:
    with open(output_path or "/dev/null", "wb") as stdout:
        command = [CHAP, *map(str, arguments)]
        return measure_ms(partial(subprocess.run, command, check=True, stdout=stdout))


def measure_log_commands(db_path: str, task_id: str) -> Metrics:
    """Times the commands that read a whole log or prove a part of it."""
    with TemporaryDirectory(dir=Path(db_path).parent) as directory:
        export_path, backup_path = Path(directory, "log.jsonl"), Path(directory, "backup")
        return {
            "chap log": measure_chap("log", "--db", db_path),
            "chap export": measure_chap("export", "--db", db_path, output_path=export_path),
            "chap verify, the export": measure_chap("verify", export_path),
            "chap verify --db": measure_chap("verify", "--db", db_path),
            "chap prove": measure_chap("prove", task_id, "--db", db_path),
            "chap import, the export": measure_chap(
                "import", export_path, "--db", Path(directory, "imported.db")
            ),
            "chap backup": measure_chap("backup", backup_path, "--db", db_path),
            "chap restore": measure_chap(
                "restore", backup_path, "--db", Path(directory, "restored.db")
            ),
        }


@contextlib.contextmanager
def start_review_job() -> Iterator[Measure]:
    with open_sqlite_gate() as (db_path, _, gate):
        decision_arguments, edit_path = (
            ["--db", db_path, "--as", REVIEWER, "--yes"],
            Path(db_path).with_name("edit.json"),
        )

        def measure(artefact: JsonObject) -> Metrics:
            first_task_id, second_task_id = (
                gate.request(artefact, kind="payment").task_id for _ in range(2)
            )
            edit_path.write_text(json.dumps({**artefact, "amount": -1}))
            return {
                "chap show": measure_chap("show", first_task_id, "--db", db_path),
                "chap approve": measure_chap("approve", first_task_id, *decision_arguments),
                "chap edit": measure_chap(
                    "edit", second_task_id, "--file", edit_path, *decision_arguments
                ),
            }

        yield measure


def _measure_audit(artefact: JsonObject) -> Metrics:
    with create_temporary_db() as db_path:
        with create_workspace(db_path) as coordinator:
            task_ids = [run_sign_off(coordinator.dispatch, artefact) for _ in range(SIGN_OFF_COUNT)]
        times = measure_log_commands(db_path, task_ids[0])
    return {
        f"{command}, {SIGN_OFF_COUNT} sign-offs": elapsed_ms
        for command, elapsed_ms in times.items()
    }


def start_audit_job() -> contextlib.AbstractContextManager[Measure]:
    return contextlib.nullcontext(_measure_audit)

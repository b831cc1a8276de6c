"""A format 1 store becomes format 2 in the transaction of its first log entry."""

import random
import sqlite3
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from formats.corpus import (
    ANA,
    FORMAT_DIRECTORIES,
    build_request,
    call_method,
    dispatch_request,
    is_postgres_url,
    open_coordinator,
)
from formats.integration_calls import GATE_WORKSPACE
from support import find_program, run_chap

pytestmark = pytest.mark.parametrize("corpus", FORMAT_DIRECTORIES[:1], ids=["1"], indirect=True)

UPGRADE_METHOD = "workspace.upgrade_rules"
# Every commit of 0.4.0 runs one of these statements.
FORMAT_1_SQLITE_WRITES = [
    "UPDATE journal SET generation = generation WHERE slot = 0",
    "INSERT INTO journal VALUES (256, 0, zeroblob(4000)) ON CONFLICT DO NOTHING",
]
FORMAT_1_POSTGRES_WRITES = [
    """INSERT INTO chap_workspaces OVERRIDING SYSTEM VALUE SELECT * FROM chap_workspaces
    ON CONFLICT (name) DO UPDATE SET revision = excluded.revision"""
]
WRITER_SCRIPT = """
import sys
from chap_coordinator import Coordinator, SqliteStore
from chap_coordinator.storage.postgres import PostgresStore

location, workspace, uri = sys.argv[1:]
store = PostgresStore if location.startswith("postgres:") else SqliteStore
api = Coordinator(store=store(location)).api
print("ready", flush=True)
while True:
    task = api.task.create(workspace=workspace, from_=uri, assignee=uri, kind="k", input={})
    print(task["task_id"], flush=True)
"""


def run_sql(location, statement):
    """Returns the first value of the result, or the error message, as text."""
    if is_postgres_url(location):
        command = [find_program("psql"), "-XAtqc", statement, location]
        process = subprocess.run(command, capture_output=True, text=True)
        return (process.stdout + process.stderr).strip()
    with closing(sqlite3.connect(location, isolation_level=None)) as connection:
        try:
            return "".join(str(row[0]) for row in connection.execute(statement))
        except sqlite3.Error as error:
            return str(error)


def read_format_version(location):
    is_postgres = is_postgres_url(location)
    return int(run_sql(location, "TABLE chap_format" if is_postgres else "PRAGMA user_version"))


def build_create_request(workspace=GATE_WORKSPACE, **params):
    params = {"kind": "note", "assignee": ANA, "input": {}, **params}
    return build_request(workspace, ANA, "task.create", **params)


def create_task(location, workspace=GATE_WORKSPACE, **params):
    with open_coordinator(location) as coordinator:
        return dispatch_request(coordinator, build_create_request(workspace, **params))


def count_upgrades(location, workspace=GATE_WORKSPACE):
    page = call_method(location, workspace, ANA, "audit.read", filter={"method": UPGRADE_METHOD})
    return len(page["entries"])


def verify_checkpoints(corpus, location, workspaces):
    for workspace in workspaces:
        checkpoint = ("--checkpoint", corpus.get_checkpoint_path(workspace))
        run_chap("verify", "--db", location, "--workspace", workspace, *checkpoint)


def test_store_upgrades_on_first_entry_and_not_before(corpus, location, tmp_path):
    target, workspaces = (
        ("--db", location, "--workspace", GATE_WORKSPACE),
        corpus.manifest["workspaces"],
    )
    verify_checkpoints(corpus, location, workspaces)
    for command in ("export", "checkpoint", "log", "token list"):
        run_chap(*command.split(), *target)
    if not is_postgres_url(location):
        run_chap("backup", tmp_path / "backup", "--db", location)
        assert read_format_version(str(tmp_path / "backup")) == 1
    with open_coordinator(location) as coordinator:
        assert "error" in coordinator.dispatch(build_create_request(assignee="agent:nobody"))
    assert (read_format_version(location), count_upgrades(location)) == (1, 0)

    create_task(location, input="x" * (2 << 20))
    create_task(location)
    assert (read_format_version(location), count_upgrades(location)) == (2, 1)
    assert count_upgrades(location, "wsp_methods") == 0
    verify_checkpoints(corpus, location, workspaces)
    export = run_chap("export", *target).stdout.encode()
    _, frozen_entries = corpus.get_export_path(GATE_WORKSPACE).read_bytes().split(b"\n", 1)
    assert export.split(b"\n", 1)[1].startswith(frozen_entries)


def test_format_1_writes_fail_only_after_upgrade(corpus, location):
    statements = FORMAT_1_POSTGRES_WRITES if is_postgres_url(location) else FORMAT_1_SQLITE_WRITES
    for statement in statements:
        assert run_sql(location, statement) == ""
    create_task(location)
    for statement in statements:
        assert "newer format version 2; upgrade chap" in run_sql(location, statement)


def test_concurrent_first_writes_upgrade_each_workspace_once(corpus, location):
    workspaces = [GATE_WORKSPACE, "wsp_methods"]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda workspace: create_task(location, workspace), workspaces * 4))
    assert [count_upgrades(location, workspace) for workspace in workspaces] == [1, 1]
    verify_checkpoints(corpus, location, workspaces)


def test_import_upgrades_target_store(corpus, location):
    run_chap("import", corpus.directory.parent / "wsp_scenario.jsonl", "--db", location)
    assert read_format_version(location) == 2


@pytest.mark.parametrize("seed", range(6))
def test_kill_during_upgrade_loses_nothing(corpus, location, seed):
    command = [sys.executable, "-c", WRITER_SCRIPT, location, GATE_WORKSPACE, ANA]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as writer:
        assert writer.stdout.readline() == "ready\n"
        # From 0.25 ms to 128 ms, since the upgrade's duration depends on the store and the load.
        time.sleep(0.00025 * 2 ** (1.5 * (seed + random.Random(seed).random())))
        writer.kill()
        acknowledged_ids = writer.stdout.read().split()
    if is_postgres_url(location):
        # Waits for a commit that the killed process had already sent.
        run_sql(location, "BEGIN; LOCK TABLE chap_workspaces; COMMIT")
    assert read_format_version(location) == 1 + count_upgrades(location)
    export = run_chap("export", "--db", location, "--workspace", GATE_WORKSPACE).stdout
    assert all(task_id in export for task_id in acknowledged_ids)
    create_task(location)
    assert (read_format_version(location), count_upgrades(location)) == (2, 1)
    verify_checkpoints(corpus, location, [GATE_WORKSPACE])

"""The store file: its permissions, the files that are rejected, and the persisted options."""

import json
import os
import sqlite3
import stat
import subprocess
import sys
from contextlib import closing

import pytest
from chap_coordinator.storage.sqlite import SqliteStore
from conformance.wire import derive_jwk
from store.writers import (
    WORKSPACE,
    build_request,
    call_expecting_result,
    collect_acknowledged_ids,
    open_coordinator,
    start_writers,
)
from support import ROOT, find_reference_python, run_chap

AGENT, PAGE_SIZE = "agent:payer", 4096


def run_sql(db, script):
    with closing(sqlite3.connect(db)) as connection:
        connection.executescript(script)


def test_store_files_are_private_regardless_of_umask(db):
    umask = os.umask(0)
    try:
        coordinator = open_coordinator(db, AGENT)
    finally:
        os.umask(umask)
    modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in db.parent.iterdir()}
    assert modes == dict.fromkeys(["chap.db", "chap.db-wal", "chap.db-shm"], 0o600)
    assert call_expecting_result(coordinator, AGENT, "audit.verify_chain")["ok"]


def create_store(db):
    collect_acknowledged_ids(start_writers(db, 20))
    assert os.listdir(db.parent) == [db.name], "a process that exits leaves one file"
    return db.read_bytes()


def create_newer_format_store(db):
    create_store(db)
    run_sql(db, "PRAGMA user_version = 9999")


def create_corrupt_store(db):
    content = create_store(db)
    db.write_bytes(content[:PAGE_SIZE] + b"\xa5" * (3 * PAGE_SIZE) + content[4 * PAGE_SIZE :])


def create_reference_store(db):
    code = (
        "from chap_coordinator import Coordinator\n"
        "from chap_coordinator.storage.sqlite import SqliteStore\n"
        f"Coordinator(store=SqliteStore({str(db)!r}))"
        f".dispatch({build_request(AGENT, 'workspace.create')})"
    )
    subprocess.run([find_reference_python(), "-I", "-c", code], check=True)


UNUSABLE_FILES = {
    "text": (lambda db: db.write_text("plain text\n" * 50), "not a CHAP store"),
    "one byte": (lambda db: db.write_bytes(b"S"), "not a CHAP store"),
    "another database": (lambda db: run_sql(db, "CREATE TABLE notes (text)"), "not a store"),
    "reference format": (create_reference_store, "chap import"),
    "newer": (create_newer_format_store, "newer format version 9999"),
    "header zeroed": (lambda db: db.write_bytes(bytes(100) + create_store(db)[100:]), "corrupt"),
    "truncated": (lambda db: db.write_bytes(create_store(db)[: 5 * PAGE_SIZE + 7]), "corrupt"),
    "pages overwritten": (create_corrupt_store, "corrupt"),
}


@pytest.mark.parametrize(
    ("create_file", "expected_message"), UNUSABLE_FILES.values(), ids=UNUSABLE_FILES
)
def test_unusable_file_is_rejected_by_name_and_left_unchanged(db, create_file, expected_message):
    def read_files():
        return {path.name: path.read_bytes() for path in db.parent.iterdir()}

    create_file(db)
    before = read_files()
    with pytest.raises(Exception, match=expected_message) as raised:
        SqliteStore(db)
    assert db.name in str(raised.value)
    assert (
        expected_message in run_chap("log", "--db", db, "--workspace", WORKSPACE, status=1).stderr
    )
    assert read_files() == before


@pytest.mark.parametrize("name", [".", "absent/chap.db"])
def test_invalid_path_is_reported(tmp_path, name):
    with pytest.raises(Exception, match=tmp_path.name):
        SqliteStore(tmp_path / name)


def build_create_request(payload):
    return build_request(AGENT, "task.create", kind="pay", assignee=AGENT, input=payload)


PERSISTED_OPTIONS = {
    "integers_only": (True, build_create_request(0.5), -32602),
    "max_envelope_bytes": (2000, build_create_request("x" * 2000), -32600),
    "require_signatures": (True, build_create_request(1), -32070),
    "require_read_membership": (True, build_request("human:stranger", "audit.read"), -32011),
    "enable_chain": (False, build_request(AGENT, "audit.verify_chain"), -32602),
}


def create_in_subprocess(db, **options):
    """Creates the workspace in another process, and returns the options in its first entry."""
    code = (
        "from store.writers import *\n"
        f"coordinator = open_coordinator({str(db)!r}, **{options}); "
        "call_expecting_result(coordinator, None, 'workspace.create')"
    )
    subprocess.run([sys.executable, "-c", code], cwd=ROOT / "tests", check=True)
    first_line = run_chap("export", "--db", db, "--workspace", WORKSPACE).stdout.splitlines()[1]
    return json.loads(first_line)["assigned"]["log"]["options"]


@pytest.mark.parametrize("option", PERSISTED_OPTIONS)
def test_option_in_first_entry_applies_to_later_process(db, option):
    value, request, code = PERSISTED_OPTIONS[option]
    assert create_in_subprocess(db, **{option: value})[option] == value
    coordinator = open_coordinator(db)
    call_expecting_result(
        coordinator, AGENT, "participant.join", type="agent", jwks={"keys": [derive_jwk("k")]}
    )
    assert coordinator.dispatch(request)["error"]["code"] == code
    assert "result" in open_coordinator(db.with_name("default.db"), AGENT).dispatch(request)


@pytest.mark.parametrize("record_refusals", [True, False])
def test_first_entry_determines_whether_refusals_are_logged(db, record_refusals):
    create_in_subprocess(db, record_refusals=record_refusals)
    coordinator = open_coordinator(db, AGENT, record_refusals=not record_refusals)
    assert "error" in coordinator.dispatch(
        build_request(AGENT, "workspace.set_profiles", profiles=[])
    )
    refused_entries = call_expecting_result(
        coordinator, AGENT, "audit.read", filter={"outcome": "refused"}
    )["entries"]
    assert len(refused_entries) == record_refusals

"""Each numbered directory holds what a release wrote in that format. Its files never change.

These tests read its top-level files; `test_corpus.py` reads its `corpus/` directory.
`store.sqlite` was copied while in use, so part of it is still in its journal table.
"""

import json
import shutil
import subprocess
from pathlib import Path

import pytest
from chap_coordinator import Gate, connect
from formats.corpus import FORMAT_DIRECTORIES
from support import find_program, run_chap
from support.postgres import Postgres, require_postgres
from support.server import Server


@pytest.fixture(params=FORMAT_DIRECTORIES, ids=lambda directory: directory.name)
def format_directory(request, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    return Path(shutil.copytree(request.param, tmp_path / "format"))


@pytest.fixture(params=["sqlite", "postgres"])
def store_location(request, format_directory):
    if request.param == "sqlite":
        yield format_directory / "store.sqlite"
        return
    require_postgres()
    with Postgres(fsync="off") as cluster:
        url, dump_path = cluster.create_database(), format_directory / "postgres.sql"
        command = [find_program("psql"), "-qv", "ON_ERROR_STOP=1", "-f", dump_path, url]
        subprocess.run(command, check=True, capture_output=True)
        yield url


def parse_entries(export):
    return [json.loads(line) for line in export.split("\n")[1:-1]]


def assert_store_matches_exports(store_location, format_directory, extra_methods=()):
    export_paths = list(format_directory.glob("*.jsonl"))
    assert len(export_paths) == 3
    for export_path in export_paths:
        target = ("--db", store_location, "--workspace", export_path.stem)
        expected = parse_entries(export_path.read_text())
        actual = parse_entries(run_chap("export", *target).stdout)
        assert actual[: len(expected)] == expected
        added_methods = [entry["envelope"]["method"] for entry in actual[len(expected) :]]
        assert added_methods == list(extra_methods)
        run_chap("verify", *target)


def test_store_matches_exports_and_reviews_resume(store_location, format_directory):
    assert_store_matches_exports(store_location, format_directory)
    with Server(store_location) as server:
        client = connect(server.url, token=(format_directory / "token.txt").read_text())
        gate = Gate(client, workspace="wsp_payments", agent="agent:payer")
        paid, approved, pending = (
            gate.request({"amount": 500, "to": key}, kind="transfer", key=key)
            for key in ("paid", "approved", "open")
        )
        assert paid.run(pytest.fail) == "paid 49.5"
        assert approved.run(lambda payment: payment["to"]) == "approved"
        assert pending.wait(timeout=0).outcome == "pending"


def test_export_verifies_and_imports(format_directory):
    store_path = format_directory / "new.db"
    for export_path in format_directory.glob("*.jsonl"):
        run_chap("verify", export_path)
        run_chap("import", export_path, "--db", store_path)
    assert_store_matches_exports(store_path, format_directory)


def test_checkpoint_covers_export_and_proof_bundle(format_directory):
    checkpoint_path = format_directory / "wsp_payments.checkpoint"
    for name in ("wsp_payments.jsonl", "paid.proof.json"):
        process = run_chap("verify", format_directory / name, "--checkpoint", checkpoint_path)
        assert "The checkpoint that you kept covers" in process.stdout


def test_restored_backup_matches_exports(format_directory, request):
    store_path = format_directory / "restored.db"
    run_chap("restore", format_directory / "backup.sqlite", "--db", store_path)
    is_first_format = request.node.callspec.params["format_directory"].name == "1"
    methods = ["workspace.upgrade_rules"] * is_first_format + ["workspace.mark_restored"]
    assert_store_matches_exports(store_path, format_directory, methods)

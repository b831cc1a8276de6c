"""The installed build reads and continues each format's corpus, whose files never change.

The corpus holds the same logs in three stores: `killed.sqlite`, left by SIGKILL with unflushed
journal slots; `closed.sqlite`, closed cleanly; and a PostgreSQL dump.
"""

import json
import sqlite3
from contextlib import closing

import pytest
from chap_coordinator import E
from formats.corpus import (
    ANA,
    OVERDUE_WORKSPACE,
    call_method,
    dispatch_reads,
    list_task_ids,
    open_coordinator,
)
from formats.integration_calls import (
    EVIDENCE_WORKSPACE,
    GATE_WORKSPACE,
    INTEGRATIONS,
    call_integration,
    record_llama_index_decision,
)
from formats.webhook_receiver import serve_with_webhook
from support import run_chap
from support.server import Server, wait_until

# `killed` and `closed` hold the same rows, so tests above the storage layer need only one.
for_each_backend = pytest.mark.parametrize("location", ["killed", "postgres"], indirect=True)


def drop_added_fields(actual, expected):
    """Returns `actual` without the object fields that `expected` lacks, at any depth."""
    if isinstance(actual, dict) and isinstance(expected, dict):
        return {
            key: drop_added_fields(actual[key], expected[key]) for key in expected if key in actual
        }
    if isinstance(actual, list) and isinstance(expected, list) and len(actual) == len(expected):
        return list(map(drop_added_fields, actual, expected))
    return actual


def get_review_status(location, workspace, task_id):
    return call_method(location, workspace, ANA, "task.wait", task_id=task_id, timeout=0)


def test_corpus_covers_every_method_of_its_release(corpus):
    entries = [
        json.loads(line)
        for workspace in corpus.manifest["workspaces"]
        for line in corpus.get_export_path(workspace).read_bytes().splitlines()[1:]
    ]
    logged_methods = {entry["envelope"]["method"] for entry in entries if "envelope" in entry}
    assert logged_methods == {*corpus.manifest["write_methods"], "notify.message"}
    assert any("outcome" in entry for entry in entries)
    assert any("sig" in entry.get("envelope", {}) for entry in entries)
    requests = json.loads(corpus.read_compressed("reads.json"))["requests"]
    assert {request["method"] for request in requests} == set(corpus.manifest["read_methods"])


@pytest.mark.parametrize(("name", "has_unflushed_slots"), [("killed", True), ("closed", False)])
def test_only_killed_store_has_unflushed_journal_slots(corpus, tmp_path, name, has_unflushed_slots):
    query = """SELECT count(*) FROM journal
        WHERE slot > 0 AND generation = (SELECT generation FROM journal WHERE slot = 0)"""
    with closing(sqlite3.connect(corpus.extract_sqlite(name, tmp_path))) as connection:
        (slot_count,) = connection.execute(query).fetchone()
    assert (slot_count > 0) == has_unflushed_slots


def test_store_replays_and_exports_identical_bytes(corpus, location):
    for workspace in corpus.manifest["workspaces"]:
        target = ("--db", location, "--workspace", workspace)
        run_chap("verify", *target, "--checkpoint", corpus.get_checkpoint_path(workspace))
        expected = corpus.get_export_path(workspace).read_bytes()
        assert run_chap("export", *target).stdout.encode() == expected, workspace


def test_export_verifies_and_imports(corpus, tmp_path):
    for workspace in corpus.manifest["workspaces"]:
        export_path = corpus.get_export_path(workspace)
        checkpoint = ("--checkpoint", corpus.get_checkpoint_path(workspace))
        run_chap("verify", export_path, *checkpoint)
        run_chap("import", export_path, "--db", tmp_path / "new.db")
        run_chap("verify", "--db", tmp_path / "new.db", "--workspace", workspace, *checkpoint)
    witness = ("--witness", corpus.manifest["witness_key"])
    run_chap("verify", corpus.get_export_path(GATE_WORKSPACE), *witness)


def test_read_methods_return_frozen_results(corpus, location):
    reads = json.loads(corpus.read_compressed("reads.json"))
    results = dispatch_reads(location, reads["requests"])
    for request, actual, expected in zip(reads["requests"], results, reads["results"], strict=True):
        assert drop_added_fields(actual, expected) == expected, request


def test_stored_deadline_lapses_on_first_read(corpus, location):
    status = get_review_status(location, OVERDUE_WORKSPACE, corpus.manifest["overdue_task_id"])
    assert status["outcome"] == "expired"
    entries = call_method(location, OVERDUE_WORKSPACE, ANA, "audit.read")["entries"]
    methods = [entry["envelope"]["method"] for entry in entries]
    assert methods[-1] == "notify.message"
    assert (methods[-2] == "workspace.upgrade_rules") == (corpus.format_version == 1)
    run_chap("verify", "--db", location, "--workspace", OVERDUE_WORKSPACE)


@for_each_backend
def test_repeated_requests_match_stored_idempotency_records(corpus, location):
    def find_request(workspace, predicate):
        lines = corpus.get_export_path(workspace).read_bytes().splitlines()[1:]
        return next(filter(predicate, (json.loads(line)["envelope"] for line in lines)))

    keyed = find_request("wsp_methods", lambda request: "idempotency_key" in request["params"])
    signed = find_request("wsp_signed", lambda request: request["method"] == "task.create")
    task_ids = list_task_ids(location, "wsp_methods")
    with open_coordinator(location) as coordinator:
        assert coordinator.dispatch(keyed)["result"]["task_id"] in task_ids
        assert coordinator.dispatch(signed)["error"]["code"] == E.SIG_ALREADY_ACCEPTED


@for_each_backend
def test_tokens_keep_their_state(corpus, location):
    manifest = corpus.manifest
    target = ("--db", location, "--workspace", GATE_WORKSPACE)
    records = json.loads(run_chap("token", "list", *target, "--json").stdout)
    records_by_id = {record["id"]: record for record in records}
    for expected in manifest["token_records"]:
        assert drop_added_fields(records_by_id[expected["id"]], expected) == expected
    with Server(location, "--workspace", GATE_WORKSPACE) as server:
        for uri, token in manifest["tokens"].items():
            assert server.request("GET", "/api/me", token=token).json["uri"] == uri
        assert server.request("GET", "/api/me", token=manifest["revoked_token"]).status == 401
        body, headers = {"secret": manifest["sign_in_secret"]}, {"X-Chap-Console": "1"}
        assert server.request("POST", "/api/session", body, headers).status == 200
        # Only a workspace's first start prints a sign-in link.
        assert "#link=" not in server.stdout


@for_each_backend
def test_webhook_delivery_resumes_at_stored_cursor(corpus, location):
    """Reviews were opened before the cursor was stored, and approved after."""
    reviews = corpus.manifest["reviews"].values()
    with serve_with_webhook(location, corpus.manifest["webhook_port"]) as (_, bodies):
        wait_until(lambda: all(task_ids["approved"] in "".join(bodies) for task_ids in reviews))
    assert not any(task_ids["open"] in "".join(bodies) for task_ids in reviews)


@for_each_backend
@pytest.mark.parametrize("integration", INTEGRATIONS)
def test_repeated_call_finds_stored_task_and_runs_once(corpus, location, integration):
    if integration not in corpus.manifest["reviews"]:
        pytest.skip(f"release {corpus.manifest['release']} has no {integration} integration")
    task_ids, (_, workspace) = corpus.manifest["reviews"][integration], INTEGRATIONS[integration]
    existing_ids = list_task_ids(location, workspace)

    def repeat_call(invoice):
        return call_integration(integration, location, invoice, corpus.manifest)

    assert repeat_call("INV-approved") == ["INV-approved"]
    assert repeat_call("INV-open") == []
    call_method(location, workspace, ANA, "decide.approve", task_id=task_ids["open"])
    assert repeat_call("INV-open") == ["INV-open"]
    assert list_task_ids(location, workspace) == existing_ids
    for task_id in task_ids.values():
        assert get_review_status(location, workspace, task_id)["claim"]["settlement"]

    assert repeat_call("INV-approved") == []
    run_chap("verify", "--db", location, "--workspace", workspace)


@for_each_backend
def test_repeated_llama_index_decision_returns_stored_task(corpus, location):
    existing_ids = list_task_ids(location, GATE_WORKSPACE)
    assert record_llama_index_decision(location) == corpus.manifest["recorded_task_id"]
    assert list_task_ids(location, GATE_WORKSPACE) == existing_ids


@for_each_backend
def test_hook_runs_stored_edit_once(corpus, location):
    arguments = ("hook_claude-code", location, "INV-edited", corpus.manifest)
    existing_ids = list_task_ids(location, EVIDENCE_WORKSPACE)
    assert call_integration(*arguments) == ["INV-edited"]
    assert list_task_ids(location, EVIDENCE_WORKSPACE) == existing_ids
    status = get_review_status(location, EVIDENCE_WORKSPACE, corpus.manifest["edited_hook_task_id"])
    assert status["claim"]["settlement"]
    assert call_integration(*arguments) == []

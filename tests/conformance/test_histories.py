"""Properties of random histories. CHAP_HISTORIES sets how many are generated."""

import os
from collections import Counter

import pytest
from chap_coordinator import Coordinator
from chap_coordinator.storage.sqlite import SqliteStore
from conformance.approval_model import ApprovalModel
from conformance.histories import ADMIN, read_log, run_random_history
from conformance.wire import WORKSPACE, call_expecting_result
from support import run_chap

HISTORY_COUNT = int(os.environ.get("CHAP_HISTORIES", 300))
REQUIRED_COVERAGE = [
    *("completed by several", "completed under policy", "completed as a successor"),
    *("task.claim", "decide.override", "decide.revoke", "escalate.raise", "handoff.accept"),
    "notify.message",
]
DETERMINISTIC = {"deterministic_clock": True, "deterministic_ids": True}


def describe_tasks(coordinator, model):
    return {
        key: call_expecting_result(coordinator, ADMIN, "task.describe", task_id=key)
        for key in model.tasks
    }


def find_unapproved_tasks(model, tasks):
    """Returns the tasks that required review and completed with an unapproved output."""
    return {
        key: task
        for key, task in model.tasks.items()
        if task.is_required and tasks[key]["state"] == "completed"
        if not (model.is_approved(task) and tasks[key]["output"] == task.artefact)
    }


def create_history(seed, store=None):
    coordinator = Coordinator(store=store, record_refusals=seed % 3 == 0, **DETERMINISTIC)
    return coordinator, run_random_history(coordinator, seed)


def test_only_tasks_with_enough_timely_approvals_complete_or_are_claimed():
    counts = Counter()
    for seed in range(HISTORY_COUNT):
        print("seed", seed)
        coordinator, claims = create_history(seed)
        model = ApprovalModel(read_log(coordinator))
        tasks = describe_tasks(coordinator, model)
        assert not find_unapproved_tasks(model, tasks)
        claimed_artefacts = {
            model.tasks[claim["task_id"]].root_task_id: claim["artefact"] for claim in claims
        }
        assert len(claims) == len(claimed_artefacts)
        assert claimed_artefacts == model.claims

        counts += model.method_counts
        for key, task in model.tasks.items():
            if task.is_required and tasks[key]["state"] == "completed":
                counts["completed"] += 1
                counts["completed by several"] += len(task.approvers) > 1
                counts["completed under policy"] += task.rule is not None
                counts["completed as a successor"] += task.root_task_id != key
    print(counts)
    assert counts["completed"] > HISTORY_COUNT
    assert not {
        name: counts[name] for name in REQUIRED_COVERAGE if counts[name] < HISTORY_COUNT / 10
    }


@pytest.mark.parametrize(
    "forge",
    [
        lambda entry: entry["envelope"]["params"].update({"from": "agent:helper"}),
        lambda entry: entry["envelope"]["params"].update({"from": ADMIN}),
        lambda entry: entry.update(arrived="2099-01-01T00:00:00.000Z"),
    ],
    ids=["by an agent", "all by one person", "late"],
)
def test_model_detects_invalid_approvals(forge):
    detected_count = 0
    for seed in range(30):
        coordinator, _ = create_history(seed)
        entries = [entry for entry in read_log(coordinator) if "envelope" in entry]
        entries = [entry for entry in entries if entry["envelope"]["method"] != "task.claim"]
        for entry in entries:
            if entry["envelope"]["method"] == "decide.approve":
                forge(entry)
        model = ApprovalModel(entries)
        detected_count += len(find_unapproved_tasks(model, describe_tasks(coordinator, model)))
    assert detected_count >= 5


@pytest.mark.parametrize("seed", range(HISTORY_COUNT // 10))
def test_imported_export_has_same_head_and_tasks(seed, tmp_path):
    source, copy, export = (tmp_path / name for name in ("source.db", "copy.db", "log.jsonl"))
    original, _ = create_history(seed, SqliteStore(source))
    assert read_log(original) == read_log(create_history(seed)[0]), "SQLite and memory disagree"

    # New coordinators restart both clocks, so that nothing lapses between the reads.
    def read_state(path):
        reader = Coordinator(store=SqliteStore(path), **DETERMINISTIC)
        reads = ["audit.read", "workspace.describe", "workspace.pending", "task.list"]
        results = [call_expecting_result(reader, ADMIN, read) for read in reads]
        return results, describe_tasks(reader, ApprovalModel(read_log(reader)))

    export.write_text(run_chap("export", "--db", source, "--workspace", WORKSPACE).stdout, "utf-8")
    head = call_expecting_result(
        Coordinator(store=SqliteStore(source), **DETERMINISTIC), ADMIN, "audit.verify_chain"
    )
    assert head["chain_head"] in run_chap("import", export, "--db", copy).stdout
    assert read_state(copy) == read_state(source)

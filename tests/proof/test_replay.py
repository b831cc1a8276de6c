"""The verifier accepts every log that a coordinator wrote."""

import json

import pytest
from chap_coordinator import Coordinator, SqliteStore
from chap_coordinator.proof import verify
from conformance.histories import ADMIN, run_random_history
from conformance.valid_calls import prepare_valid_call
from proof.sample_log import AGENT, BEN, SampleLog, call_method, write_jsonl
from support import run_chap

WRITE_METHODS = [
    method["name"]
    for method in json.loads(run_chap("schema").stdout)["methods"]
    if method["writes"]
]


def verify_export(coordinator, tmp_path):
    page = call_method(coordinator, ADMIN, "audit.export")
    text = page["lines"]
    while "rest" in page:
        page = call_method(coordinator, ADMIN, "audit.export", rest=page["rest"])
        text += page["lines"]
    (tmp_path / "log.jsonl").write_text(text)
    checkpoint = call_method(coordinator, ADMIN, "audit.checkpoint")
    return verify(
        tmp_path / "log.jsonl",
        checkpoints=checkpoint["checkpoint"],
        keys=checkpoint["verifier_key"],
    )


@pytest.mark.parametrize("method", WRITE_METHODS)
def test_every_method_replays(method, tmp_path):
    coordinator, request = prepare_valid_call(method)
    assert "result" in coordinator.dispatch(request)
    report = verify_export(coordinator, tmp_path)
    assert report, report.error


@pytest.mark.parametrize("seed", range(12))
def test_random_history_replays_and_each_task_bundle_verifies(seed, tmp_path):
    store = SqliteStore(tmp_path / "chap.db")
    coordinator = Coordinator(store=store, record_refusals=seed % 2 == 0, deterministic_clock=True)
    run_random_history(coordinator, seed)
    run_chap("verify", "--db", tmp_path / "chap.db")
    for task in call_method(coordinator, ADMIN, "task.list", limit=500)["tasks"]:
        bundle = call_method(coordinator, ADMIN, "audit.prove", task_id=task["id"])
        report = verify(write_jsonl(tmp_path / "proof.json", bundle))
        assert report, report.error


@pytest.mark.parametrize(
    "options",
    [{"enable_chain": False}, {"max_envelope_bytes": 24 << 20}, {"integers_only": True}],
    ids=str,
)
def test_log_replays_with_its_recorded_options(options, tmp_path):
    sample_log = SampleLog(tmp_path / "chap.db", **options)
    sample_log.pay("acct-9")
    text = "x" * (options.get("max_envelope_bytes", 0) * 3 // 4)
    for _ in range(2):
        sample_log.call(BEN, "task.create", kind="note", assignee=AGENT, input={"text": text})
    report = verify_export(sample_log.coordinator, tmp_path)
    assert report, report.error


def test_log_replays_recorded_hook_results(tmp_path):
    sample_log = SampleLog(
        tmp_path / "chap.db",
        default_profiles=["core/1.0", "review/1.0", "routing/1.0"],
        routing_policy=lambda task, candidates: {"selected": candidates[-1]},
        escalation_policy=lambda task, hints: {"escalate": True, "to": BEN},
    )
    task = sample_log.call(BEN, "task.create", kind="note", assignee=AGENT, input={})
    sample_log.call(BEN, "task.route", task_id=task["task_id"], candidates=[BEN, AGENT])
    sample_log.call(BEN, "escalate.auto", task_id=task["task_id"])
    run_chap("verify", *sample_log.target_args)


def test_imported_log_keeps_merkle_tree_and_rules(sample_log, tmp_path):
    (tmp_path / "saved.checkpoint").write_text(sample_log.get_checkpoint()["checkpoint"])
    run_chap(
        "import",
        write_jsonl(tmp_path / "log.jsonl", *sample_log.export_lines()),
        "--db",
        tmp_path / "copy.db",
    )
    output = run_chap(
        "verify", "--db", tmp_path / "copy.db", "--checkpoint", tmp_path / "saved.checkpoint"
    ).stdout
    assert "The rules accept all" in output and "integrity only" not in output

"""Programs that use a PostgreSQL store directly."""

import contextlib
import multiprocessing
import os
import random
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from chap_coordinator import CoordinatorError, Gate, RunUnsettled, StoreError
from chap_coordinator.storage.postgres import PostgresStore
from cluster.helpers import (
    approve,
    create_approved_review,
    list_logged_methods,
    open_gate,
    read_verified_entries,
)
from support import ROOT, find_program, require_dependency, run_chap
from support.embedded_workspace import ANA, PAYER, PAYMENT
from support.server import wait_until

# Random, because PostgreSQL compresses index entries.
LONG_TEXT = random.Random(1).randbytes(5000).hex()


def test_nul_and_escape_sequences_round_trip(db):
    text = "a\0b \\u0000 \\x00 ' \uffff \U0001f4b8"
    review = approve(open_gate(db, "wsp_é").request({text: text}, kind=text, key=text))
    gate = open_gate(db, "wsp_é")
    repeated = gate.request({text: text}, kind=text, key=text)
    assert repeated.task_id == review.task_id
    assert repeated.run(lambda artefact: artefact) == review.run(None) == {text: text}
    listed = gate.coordinator.api.task.list(workspace="wsp_é", from_=ANA, kind=text)["tasks"]
    assert [task["id"] for task in listed] == [review.task_id]
    assert read_verified_entries(db, "wsp_é")[-1]["envelope"]["params"]["result"] == {text: text}


def test_long_keys_with_common_prefix_stay_distinct(db):
    def request_task_ids():
        gate, keys = open_gate(db, LONG_TEXT[:512]), [LONG_TEXT[:500] + suffix for suffix in "ab"]
        keys += [LONG_TEXT + suffix for suffix in "ab"]
        return [gate.request(PAYMENT, kind=LONG_TEXT[:512], key=key).task_id for key in keys]

    first = request_task_ids()
    assert len(set(first)) == 4
    assert request_task_ids() == first
    assert list_logged_methods(db, LONG_TEXT[:512]).count("task.create") == 4


def test_log_of_large_entries_is_read_completely(db):
    gate = open_gate(db)
    for number in range(6):
        gate.request({"memo": LONG_TEXT * 90}, kind="transfer", key=str(number))
    outputs = [entry["envelope"]["params"].get("output") for entry in read_verified_entries(db)]
    assert outputs.count({"memo": LONG_TEXT * 90}) == 6


def test_locked_workspace_does_not_block_others(postgres, db):
    blocked = open_gate(db, "wsp_blocked")
    unblocked = Gate(blocked.coordinator, workspace="wsp_free", agent=PAYER, reviewers=[ANA])
    lock = "BEGIN; SELECT 'held' FROM chap_workspaces WHERE name = 'wsp_blocked' FOR UPDATE;\n"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    psql = [postgres.get_program_path("psql"), "-XqAt", db]
    with ThreadPoolExecutor() as pool, subprocess.Popen(psql, **pipes) as lock_holder:
        print(lock, file=lock_holder.stdin, flush=True)
        assert lock_holder.stdout.readline() == "held\n"
        pending = pool.submit(create_approved_review, blocked, "INV-1")
        wait_until(lambda: postgres.run_sql("SELECT 1 FROM pg_locks WHERE NOT granted"))
        assert create_approved_review(unblocked, "INV-1").run(lambda _: "paid") == "paid"
        assert not pending.done()
    assert pending.result().wait(0).approved


def test_concurrent_stores_run_each_approval_once(db):
    task_ids, paid = (
        [create_approved_review(open_gate(db), str(number)).task_id for number in range(10)],
        [],
    )

    def run_all(gate):
        for task_id in task_ids:
            with contextlib.suppress(RunUnsettled):
                gate.review(task_id).run(lambda _, task_id=task_id: paid.append(task_id))

    with ThreadPoolExecutor() as pool:
        list(pool.map(run_all, [open_gate(db) for _ in range(4)]))
    assert sorted(paid) == sorted(task_ids)
    assert list_logged_methods(db).count("task.claim") == 10


def test_pool_respects_maximum_size(postgres, db):
    gate = open_gate(f"{db}?pool_max_conns=2&application_name=small_pool")
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda number: create_approved_review(gate, str(number)), range(24)))
    count_query = "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'small_pool'"
    assert postgres.run_sql(count_query) in ("1", "2")
    assert list_logged_methods(db).count("decide.approve") == 24


def test_calls_fail_during_outage_and_succeed_after_restart(postgres, db):
    gate = open_gate(db)
    review = create_approved_review(gate, "INV-1")
    postgres.restart()
    assert review.wait(0).approved
    postgres.stop(crash=True)
    try:
        with pytest.raises(CoordinatorError) as raised:
            review.run(pytest.fail)
    finally:
        postgres.start()
    assert (raised.value.code, raised.value.data["reason"]) == (-32603, "store")
    assert postgres.password not in repr(raised.value)
    assert review.run(lambda _: "paid") == "paid"


def test_forked_child_and_parent_both_use_store(db):
    gate = open_gate(db)
    pending_review = gate.request(PAYMENT, kind="transfer")

    def write_reviews(name):
        for number in range(10):
            create_approved_review(gate, f"{name}-{number}")

    fork = multiprocessing.get_context("fork").Process
    children = [
        fork(target=write_reviews, args=["child"]),
        fork(target=approve, args=[pending_review]),
    ]
    for child in children:
        child.start()
    write_reviews("parent")
    assert pending_review.wait(30).approved
    for child in children:
        child.join(30)
        assert child.exitcode == 0
    write_reviews("afterwards")
    assert list_logged_methods(db).count("decide.approve") == 31


def test_newer_format_is_rejected(postgres, db):
    PostgresStore(db)
    postgres.run_sql("INSERT INTO chap_format VALUES (999)", db)
    with pytest.raises(StoreError, match="newer format"):
        PostgresStore(db)


def test_read_only_command_creates_no_tables(postgres, db):
    assert "no store" in run_chap("log", "--db", db, status=1).stderr
    assert postgres.run_sql("SELECT 1 FROM pg_tables WHERE tablename LIKE 'chap%'", db) == ""


def test_modified_row_fails_verification(postgres, db):
    create_approved_review(open_gate(db), "INV-1")
    edited = "convert_to(replace(convert_from(call, 'UTF8'), 'acct-9', 'acct-6'), 'UTF8')"
    postgres.run_sql(f"UPDATE chap_entries SET call = {edited}", db)
    assert "FAILED" in run_chap("verify", "--db", db, status=1).stderr


NODE_PAYER_SCRIPT = """
const { Coordinator, Gate } = require("chap-coordinator");
const { PostgresStore } = require("chap-coordinator/storage/postgres");

(async () => {
  const coordinator = new Coordinator({ store: new PostgresStore(process.env.CHAP_DB) });
  const gate = new Gate(coordinator, { workspace: "wsp_payments", agent: "agent:payer" });
  const review = await gate.request({ amount: 500, to: "a\\0b" }, { kind: "transfer" });
  console.log(review.taskId);
  await review.wait();
  await review.run((payment) => payment.to);
})();
"""


def test_node_and_python_share_store(db):
    package, gate = ROOT / "bindings-node", open_gate(db)
    require_dependency(
        (package / "build" / "index.js").exists(), "the Node package (npm run build)"
    )
    command, env = [find_program("node"), "-e", NODE_PAYER_SCRIPT], {**os.environ, "CHAP_DB": db}
    with subprocess.Popen(command, cwd=package, env=env, stdout=subprocess.PIPE, text=True) as node:
        try:
            review = approve(gate.review(node.stdout.readline().strip()))
            assert node.wait(30) == 0
        finally:
            node.kill()
    assert review.run(pytest.fail) == "a\0b"

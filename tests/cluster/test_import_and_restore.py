"""`chap import` between stores, and backup and restore."""

import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from chap_coordinator import NotApproved, RunUnsettled
from cluster.helpers import (
    approve,
    create_approved_review,
    list_logged_methods,
    open_gate,
    read_verified_entries,
    route_to,
)
from server.helpers import connect_gate, open_review
from support import run_chap
from support.embedded_workspace import ANA, PAYER, PAYMENT
from support.server import Server, wait_until


@pytest.fixture
def source(tmp_path):
    return tmp_path / "source.db"


@pytest.fixture
def backup(tmp_path):
    return tmp_path / "backup"


@pytest.fixture(params=["sqlite", "postgres"])
def target(request, tmp_path):
    return request.getfixturevalue("db") if request.param == "postgres" else tmp_path / "new.db"


def get_caution(review):
    params = {"workspace": review.gate.workspace, "from_": ANA, "task_id": review.task_id}
    return review.gate.coordinator.api.task.describe(**params)["review"].get("caution", "")


def confirm_and_run_once(review):
    with pytest.raises(NotApproved) as raised:
        review.run(pytest.fail)
    assert raised.value.outcome == review.wait(0).outcome == "pending"
    assert "may have run already" in get_caution(review)
    paid = []
    approve(review).run(paid.append)
    review.run(paid.append)
    assert paid == [PAYMENT]


def test_import_preserves_heads_tokens_and_open_reviews(source, db, start_node, tmp_path):
    with Server(source) as old_server:
        ana, payer, revoked = map(old_server.add_member, [ANA, PAYER, "human:gone"])
        task_id = open_review(payer, key="INV-1")
    run_chap("token", "revoke", revoked.token, "--db", source)
    create_approved_review(open_gate(source), "INV-2").run(lambda _: "paid")
    checkpoint_path = tmp_path / "checkpoint"
    checkpoint_path.write_text(
        run_chap("checkpoint", "--db", source, "--workspace", ana.workspace).stdout
    )

    run_chap("import", source, "--db", db)
    for workspace in (ana.workspace, "wsp_payments"):
        assert read_verified_entries(db, workspace) == read_verified_entries(source, workspace)
    node = start_node()
    assert route_to(node, revoked).send("task.list").status == 401
    assert open_review(route_to(node, payer), key="INV-1") == task_id
    route_to(node, ana).call("decide.approve", task_id=task_id)
    assert (
        connect_gate(route_to(node, payer)).review(task_id).run(lambda payment: payment) == PAYMENT
    )
    assert open_gate(db).request(PAYMENT, kind="transfer", key="INV-2").run(pytest.fail) == "paid"
    key_env = {"CHAP_CHECKPOINT_KEY": f"{source}.key"}
    run_chap(
        "verify",
        "--db",
        db,
        "--workspace",
        ana.workspace,
        "--checkpoint",
        checkpoint_path,
        env=key_env,
    )


def test_large_workspace_round_trips_between_stores(source, db, tmp_path):
    gate = open_gate(source)
    for number in range(120):
        create_approved_review(gate, str(number), {"memo": "x" * 10_000})
    run_chap("import", source, "--db", db)
    run_chap("import", db, "--db", tmp_path / "back.db")
    assert (
        read_verified_entries(source)
        == read_verified_entries(db)
        == read_verified_entries(tmp_path / "back.db")
    )


def test_import_overwrites_nothing(source, db):
    create_approved_review(open_gate(source, "wsp_another"), "INV-1")
    create_approved_review(open_gate(source), "INV-1")
    create_approved_review(open_gate(db), "INV-2")
    before = read_verified_entries(db)
    assert "already" in run_chap("import", source, "--db", db, status=1).stderr
    assert read_verified_entries(db) == before
    run_chap("log", "--db", db, "--workspace", "wsp_another", status=1)


def test_live_backup_contains_all_acknowledged_writes(source, backup, target):
    gate, stop_event, reviews = open_gate(source), threading.Event(), []

    def write_until_stopped():
        while not stop_event.wait(0.002):
            reviews.append(create_approved_review(gate, str(len(reviews))))

    with ThreadPoolExecutor() as pool:
        write_future = pool.submit(write_until_stopped)
        try:
            acknowledged_count = len(wait_until(lambda: reviews[20:] and reviews))
            run_chap("backup", backup, "--db", source)
        finally:
            stop_event.set()
        write_future.result()
    backup_bytes = backup.read_bytes()
    run_chap("restore", backup, "--db", target)
    *restored, restore_marker = read_verified_entries(target)
    assert restored == read_verified_entries(source)[: len(restored)]
    assert restore_marker["envelope"]["method"] == "workspace.mark_restored"
    assert list_logged_methods(target).count("decide.approve") >= acknowledged_count
    assert backup.read_bytes() == backup_bytes
    assert not list(backup.parent.glob(".tmp*"))


def test_restored_approval_requires_confirmation(source, backup, target):
    gate = open_gate(source)
    settled, unsettled, unclaimed = (create_approved_review(gate, key) for key in "abc")
    settled.run(lambda _: "paid")
    gate.coordinator.api.task.claim(
        workspace="wsp_payments", from_=PAYER, task_id=unsettled.task_id
    )
    run_chap("backup", backup, "--db", source)
    run_chap("restore", backup, "--db", target)

    gate = open_gate(target)
    assert gate.review(settled.task_id).run(pytest.fail) == "paid"
    with pytest.raises(RunUnsettled):
        gate.review(unsettled.task_id).run(pytest.fail)
    confirm_and_run_once(gate.review(unclaimed.task_id))
    assert create_approved_review(gate, "new").run(lambda _: "paid") == "paid"
    assert list_logged_methods(target).count("review.reopen") == 1


def test_imported_export_requires_confirmation_and_keeps_its_entries(
    source, backup, target, tmp_path
):
    review = create_approved_review(open_gate(source), "INV-1")
    backup.write_text(run_chap("export", "--db", source).stdout)
    exported = read_verified_entries(source)
    review.run(lambda _: "paid")
    assert "needs confirming" in run_chap("import", backup, "--db", target).stdout
    assert read_verified_entries(target) == exported
    gate = open_gate(target)
    confirm_and_run_once(gate.review(review.task_id))
    assert create_approved_review(gate, "new").run(lambda _: "paid") == "paid"
    run_chap("verify", "--db", target)


def test_review_open_at_backup_requires_confirmation(source, backup, target):
    review = open_gate(source).request(PAYMENT, kind="transfer")
    run_chap("backup", backup, "--db", source)
    approve(review).run(lambda _: "paid")
    run_chap("restore", backup, "--db", target)
    gate = open_gate(target)
    confirm_and_run_once(approve(gate.review(review.task_id)))
    assert get_caution(gate.request(PAYMENT, kind="transfer")) == ""


def test_pg_dump_is_restored_in_place(postgres, db, backup):
    review, copy = create_approved_review(open_gate(db), "INV-1"), postgres.create_database()
    subprocess.run([postgres.get_program_path("pg_dump"), "-Fc", "-f", backup, db], check=True)
    subprocess.run([postgres.get_program_path("pg_restore"), "-d", copy, backup], check=True)
    run_chap("restore", "--in-place", "--db", copy)
    confirm_and_run_once(open_gate(copy).review(review.task_id))
    assert list_logged_methods(copy).count("task.claim") == 1
    # A new workspace must not reuse the numeric id of a restored one.
    create_approved_review(open_gate(copy, "wsp_new"), "INV-1")
    assert list_logged_methods(copy, "wsp_new").count("task.create") == 1


def test_backup_and_restore_overwrite_nothing_and_reject_wrong_file_type(source, backup, target):
    create_approved_review(open_gate(source), "INV-1")
    run_chap("backup", backup, "--db", source)
    assert "exists" in run_chap("backup", backup, "--db", source, status=1).stderr
    assert "chap restore" in run_chap("log", "--db", backup, status=1).stderr
    assert "chap backup" in run_chap("restore", source, "--db", target, status=1).stderr
    create_approved_review(open_gate(target), "INV-2")
    before = read_verified_entries(target)
    run_chap("restore", backup, "--db", target, status=1)
    assert read_verified_entries(target) == before


@pytest.mark.parametrize("corruption", ["truncated", "edited"])
def test_corrupt_backup_is_not_restored(source, backup, target, corruption):
    create_approved_review(open_gate(source), "INV-1")
    run_chap("backup", backup, "--db", source)
    intact = backup.read_bytes()
    corrupted = {
        "truncated": intact[: len(intact) // 2],
        "edited": intact.replace(b"acct-9", b"acct-6"),
    }
    backup.write_bytes(corrupted[corruption])
    run_chap("restore", backup, "--db", target, status=1)
    backup.write_bytes(intact)
    run_chap("restore", backup, "--db", target)

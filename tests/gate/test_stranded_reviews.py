"""Removed members and late results, as the gate and the command see them."""

import threading

from support import run_chap
from support.embedded_workspace import ADMIN, ANA, CY, PAYER


def test_admin_reassigns_a_review_whose_reviewer_was_removed(embedded_workspace):
    store = ["--db", embedded_workspace.path]
    review = embedded_workspace.request(reviewers=ANA, key="INV-7")
    embedded_workspace.call(ADMIN, "workspace.evict", uri=ANA)
    assert "see chap reassign" in run_chap("inbox", *store, "--as", ADMIN).stdout
    assert run_chap("reassign", review.task_id, "--to", "cy", *store).stdout.endswith(f"{CY}.\n")
    embedded_workspace.approve(review.task_id, CY)
    assert review.run(lambda payment: payment["amount"]) == 500
    run_chap("verify", *store)


def test_waiter_wakes_when_its_agent_is_removed(embedded_workspace):
    review = embedded_workspace.request()
    eviction = threading.Timer(
        0.2, embedded_workspace.call, [ADMIN, "workspace.evict"], {"uri": PAYER}
    )
    eviction.start()
    status = review.wait(timeout=600)
    eviction.join()
    assert (status.outcome, status.reason) == (
        "withdrawn",
        f"{PAYER} was removed from the workspace",
    )


def test_result_of_a_resolved_run_is_kept_and_flagged(embedded_workspace):
    store = ["--db", embedded_workspace.path]
    review = embedded_workspace.request()
    embedded_workspace.approve(review.task_id)

    def pay_slowly(payment):
        run_chap("resolve", review.task_id, "--failed", "-m", "it hangs", "--as", ANA, *store)
        return "paid"

    assert [review.run(pay_slowly) for _ in range(2)] == ["paid", "paid"]
    assert f"{review.task_id}  contradicted" in run_chap("inbox", *store).stdout
    assert "contradicts the resolution" in run_chap("show", review.task_id, *store).stdout

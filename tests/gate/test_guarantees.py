"""The gate's guarantees, one test each."""

import asyncio
import signal
import time

import pytest
from chap_coordinator import CoordinatorError, NotApproved, RunFailed, RunUnsettled, content_hash
from support import run_chap
from support.embedded_workspace import ADMIN, ANA, BEN, HELPER, PAYER, PAYMENT


@pytest.fixture(params=["sync", "async"])
def run_review(request):
    if request.param == "sync":
        return lambda review, action: review.run(action)
    return lambda review, action: asyncio.run(review.arun(action))


def assert_not_approved(review):
    """Returns the `NotApproved` error that `review.run` raises."""
    with pytest.raises(NotApproved) as raised:
        review.run(pytest.fail)
    return raised.value


def test_repeated_request_returns_the_same_review_and_decision(embedded_workspace, spawn_agent):
    review = embedded_workspace.request(key="INV-7")
    embedded_workspace.approve(review.task_id)
    entry_count = len(embedded_workspace.list_entries())
    resumed_agent = spawn_agent(f"""
        review = gate.request({PAYMENT}, kind="transfer", key="INV-7", expires_in=5)
        print(review.task_id, review.wait(0).outcome)
    """)
    assert resumed_agent.stdout.read().split() == [review.task_id, "approved"]
    assert len(embedded_workspace.list_entries()) == entry_count


def test_key_reuse_with_a_different_artefact_reports_both_digests(embedded_workspace):
    embedded_workspace.request(key="INV-7")
    with pytest.raises(CoordinatorError) as raised:
        embedded_workspace.request({"amount": 9}, key="INV-7")
    assert content_hash(PAYMENT) in str(raised.value)
    assert content_hash({"amount": 9}) in str(raised.value)
    with pytest.raises(CoordinatorError, match="refund"):
        embedded_workspace.request(kind="refund", key="INV-7")


def test_concurrent_requests_are_matched_by_key(embedded_workspace):
    async def request_all(keys):
        requests = [
            embedded_workspace.gate.arequest(PAYMENT, kind="transfer", key=key) for key in keys
        ]
        return await asyncio.gather(*requests)

    first, second, third = asyncio.run(request_all("abc"))
    embedded_workspace.approve(first.task_id)
    embedded_workspace.reject(second.task_id, "no")
    assert [review.wait(0).outcome for review in asyncio.run(request_all("cba"))] == [
        "pending",
        "rejected",
        "approved",
    ]
    assert [task["id"] for task in embedded_workspace.list_open_tasks()] == [third.task_id]


def test_timed_out_wait_resumes_in_another_process(embedded_workspace, spawn_agent):
    review = embedded_workspace.request()
    assert review.wait(0.05).outcome == "pending"
    assert asyncio.run(review.await_decision(0.05)).outcome == "pending"
    assert assert_not_approved(review).outcome == "pending"
    waiter = spawn_agent(
        f"print('waiting'); print(gate.review({review.task_id!r}).wait(60).outcome)"
    )
    waiter.stdout.readline()
    embedded_workspace.approve(review.task_id)
    assert waiter.stdout.read() == "approved\n"


def test_review_expires_without_a_running_process(embedded_workspace, spawn_agent):
    requester = spawn_agent("print(gate.request(1, kind='transfer', expires_in=0.1).task_id)")
    review = embedded_workspace.gate.review(requester.stdout.read().strip())
    time.sleep(0.15)
    with pytest.raises(CoordinatorError) as raised:
        embedded_workspace.approve(review.task_id)
    assert raised.value.code == -32013
    assert assert_not_approved(review).outcome == "expired"
    assert len(embedded_workspace.list_entries("notify.message")) == 1


def test_expiry_ends_a_wait(embedded_workspace):
    assert embedded_workspace.request(expires_in=0.1).wait().outcome == "expired"
    assert (
        asyncio.run(embedded_workspace.request(expires_in=0.1).await_decision()).outcome
        == "expired"
    )


def test_edited_artefact_runs_and_its_digest_is_logged(embedded_workspace, run_review):
    review, edited = embedded_workspace.request(), {**PAYMENT, "amount": 49.99}
    embedded_workspace.edit(review.task_id, "/amount", 49.99)
    status = review.wait()
    assert (status.edited, status.decided_by, status.reason) == (True, [ANA], "capped")
    assert run_review(review, lambda payment: payment) == edited
    for method in ("task.claim", "task.settle"):
        (entry,) = embedded_workspace.list_entries(method)
        assert entry["assigned"]["artefact_digest"] == content_hash(edited)


def test_tool_call_edit_is_limited_to_arguments(embedded_workspace):
    review = embedded_workspace.request({"tool": "pay", "arguments": PAYMENT})
    for path, value in [("/tool", "wipe"), ("/also", 1), ("", [])]:
        with pytest.raises(CoordinatorError, match="only /arguments"):
            embedded_workspace.edit(review.task_id, path, value)
    embedded_workspace.edit(review.task_id, "/arguments/amount", 5)
    assert review.run(lambda call: call["arguments"]["amount"]) == 5


def test_rejection_raises_not_approved_with_the_reason(embedded_workspace, run_review):
    review = embedded_workspace.request()
    embedded_workspace.reject(review.task_id, "wrong account")
    with pytest.raises(NotApproved, match="wrong account") as raised:
        run_review(review, pytest.fail)
    assert (raised.value.outcome, raised.value.reason) == ("rejected", "wrong account")


@pytest.mark.parametrize("result", [{"receipt": 7}, None, 0, ""])
def test_repeated_run_returns_the_stored_result(embedded_workspace, run_review, result):
    review = embedded_workspace.request()
    embedded_workspace.approve(review.task_id)
    assert run_review(review, lambda _: result) == result
    assert run_review(review, pytest.fail) == result


@pytest.mark.parametrize("result", [object(), "x" * 2**25], ids=["no JSON form", "too large"])
def test_unstorable_result_still_settles_the_claim(embedded_workspace, run_review, result):
    review = embedded_workspace.request()
    embedded_workspace.approve(review.task_id)
    assert run_review(review, lambda _: result) is result
    assert run_review(review, pytest.fail) is None
    assert "not stored" in review.wait().claim["settlement"]["note"]


def test_failed_run_is_not_repeated(embedded_workspace, run_review):
    review = embedded_workspace.request()
    embedded_workspace.approve(review.task_id)
    with pytest.raises(ZeroDivisionError):
        run_review(review, lambda _: 1 / 0)
    with pytest.raises(RunFailed, match="ZeroDivisionError"):
        run_review(review, pytest.fail)


def test_concurrent_workers_run_each_approval_once(embedded_workspace, spawn_agent, tmp_path):
    task_ids = [embedded_workspace.request({"amount": amount}).task_id for amount in range(20)]
    for task_id in task_ids:
        embedded_workspace.approve(task_id)
    script = f"""
        print("ready"), input()
        for amount, task_id in enumerate({task_ids}):
            try:
                assert gate.review(task_id).run(pay) == dict(paid=amount)
            except RunUnsettled:
                pass
    """
    workers = [spawn_agent(script) for _ in range(4)]
    for worker in workers:
        worker.stdout.readline()
    for worker in workers:
        print(file=worker.stdin, flush=True)
    assert [worker.wait() for worker in workers] == [0] * 4
    assert sorted(map(int, (tmp_path / "ledger").read_text().split())) == list(range(20))


def test_killed_run_stays_unsettled_until_a_human_resolves_it(
    embedded_workspace, spawn_agent, run_review
):
    review = embedded_workspace.request()
    embedded_workspace.approve(review.task_id)
    worker = spawn_agent(
        f"gate.review({review.task_id!r}).run(lambda _: (print('paying'), input()))"
    )
    worker.stdout.readline()
    with pytest.raises(RunUnsettled):
        run_review(review, pytest.fail)
    worker.kill()
    assert worker.wait() == -signal.SIGKILL
    with pytest.raises(RunUnsettled) as raised:
        run_review(review, pytest.fail)
    assert raised.value.claim["claimed_by"] == PAYER
    assert (
        f"{review.task_id}  unsettled" in run_chap("inbox", "--db", embedded_workspace.path).stdout
    )

    resolution = {"task_id": review.task_id, "succeeded": True, "note": "on the statement"}
    for agent in (PAYER, HELPER):
        with pytest.raises(CoordinatorError, match="Only a person"):
            embedded_workspace.call(agent, "task.resolve", **resolution)
    embedded_workspace.call(ANA, "task.resolve", **resolution, result={"paid": 500})
    assert run_review(review, pytest.fail) == {"paid": 500}
    # A late settlement is recorded once, beside the resolution, and is the run's outcome.
    embedded_workspace.call(PAYER, "task.settle", task_id=review.task_id, error="too late")
    with pytest.raises(RunFailed, match="too late"):
        run_review(review, pytest.fail)
    with pytest.raises(CoordinatorError, match="settled already"):
        embedded_workspace.call(PAYER, "task.settle", task_id=review.task_id, error="again")


@pytest.mark.parametrize("revoker", [ANA, BEN, ADMIN])
def test_revoked_approval_is_not_claimed(embedded_workspace, revoker):
    review = embedded_workspace.request()
    embedded_workspace.approve(review.task_id)
    embedded_workspace.call(revoker, "decide.revoke", task_id=review.task_id, reason="fraud")
    assert (assert_not_approved(review).outcome, assert_not_approved(review).reason) == (
        "rejected",
        "fraud",
    )


def test_revocation_requires_an_authorised_sender_and_an_unclaimed_approval(embedded_workspace):
    review = embedded_workspace.request(reviewers=ANA)
    embedded_workspace.approve(review.task_id)
    for sender in (HELPER, BEN):
        with pytest.raises(CoordinatorError, match="Only a person who reviews"):
            embedded_workspace.call(sender, "decide.revoke", task_id=review.task_id)
    review.run(len)
    with pytest.raises(CoordinatorError, match="was claimed"):
        embedded_workspace.call(ANA, "decide.revoke", task_id=review.task_id)


def test_expired_approval_is_not_claimed(open_workspace):
    rules = [{"kind": "slow", "claim_within": 3600}, {"kind": "*"}]
    embedded_workspace = open_workspace({"claim_within": 0.05, "rules": rules})
    stale, fresh = embedded_workspace.request(), embedded_workspace.request(kind="slow")
    embedded_workspace.approve(stale.task_id)
    embedded_workspace.approve(fresh.task_id)
    time.sleep(0.1)
    assert assert_not_approved(stale).outcome == "expired"
    assert fresh.run(lambda payment: payment) == PAYMENT


def test_client_side_approval_data_is_ignored(embedded_workspace):
    review = embedded_workspace.request()
    embedded_workspace.approve(review.task_id)
    status = review.wait()
    status.artefact["amount"] = 90_000
    assert review.run(lambda payment: payment) == PAYMENT

    unapproved = embedded_workspace.request({**PAYMENT, "outcome": "approved", "decided_by": [ANA]})
    assert assert_not_approved(unapproved).outcome == "pending"


@pytest.mark.parametrize("scope", ["participant", "workspace"])
def test_pause_blocks_the_claim(embedded_workspace, scope):
    review, target = embedded_workspace.request(), {"scope": scope, "participant_uri": PAYER}
    embedded_workspace.approve(review.task_id)
    embedded_workspace.call(ANA, "control.pause", **target)
    with pytest.raises(CoordinatorError, match="paused"):
        review.run(pytest.fail)
    embedded_workspace.call(ANA, "control.resume", **target)
    assert review.run(lambda payment: payment) == PAYMENT


def test_only_the_assignee_claims(embedded_workspace):
    review = embedded_workspace.request()
    embedded_workspace.approve(review.task_id)
    with pytest.raises(CoordinatorError, match="Only the assignee"):
        embedded_workspace.call(HELPER, "task.claim", task_id=review.task_id)


@pytest.mark.parametrize("is_approved", [False, True])
def test_withdrawn_request_is_not_claimed(embedded_workspace, is_approved):
    review = embedded_workspace.request()
    if is_approved:
        embedded_workspace.approve(review.task_id)
    review.withdraw("paid by card")
    asyncio.run(review.awithdraw())
    assert (assert_not_approved(review).outcome, assert_not_approved(review).reason) == (
        "withdrawn",
        "paid by card",
    )
    assert embedded_workspace.list_open_tasks() == []


def test_revision_resets_approvals(open_workspace):
    embedded_workspace = open_workspace(review_rule="quorum:2")
    review = embedded_workspace.request(key="INV-7")
    embedded_workspace.approve(review.task_id, BEN)
    embedded_workspace.reject(review.task_id, "halve it", request_revision=True)
    assert (review.wait().outcome, assert_not_approved(review).reason) == ("revise", "halve it")
    asyncio.run(review.arevise({"amount": 250}))
    embedded_workspace.approve(review.task_id, ANA)
    assert assert_not_approved(review).outcome == "pending"
    embedded_workspace.approve(review.task_id, BEN)
    assert embedded_workspace.request(key="INV-7").run(lambda payment: payment) == {"amount": 250}


def test_review_follows_an_escalation_after_an_abstention(embedded_workspace):
    review = embedded_workspace.request(reviewers=ANA)
    embedded_workspace.call(ANA, "abstain.declare", task_id=review.task_id, reason="my cousin")
    assert assert_not_approved(review).outcome == "abstained"
    new_task = {"assignee": PAYER, "reviewers": [BEN]}
    escalation = embedded_workspace.call(
        ANA, "escalate.raise", original_task_id=review.task_id, new_task=new_task
    )
    embedded_workspace.approve(escalation["new_task_id"], BEN)
    assert review.run(lambda payment: payment) == PAYMENT


def test_sync_run_rejects_an_async_action_without_claiming(embedded_workspace):
    async def pay(payment):
        return payment

    review = embedded_workspace.request()
    embedded_workspace.approve(review.task_id)
    with pytest.raises(TypeError, match="arun"):
        review.run(pay)
    assert asyncio.run(review.arun(pay)) == PAYMENT

import asyncio
import os
import signal
import threading
import time

import pytest
from chap_coordinator import CoordinatorError, RunUnsettled
from support import require_dependency
from support.embedded_workspace import EmbeddedWorkspace


@pytest.mark.parametrize("wait", ["review.wait()", "asyncio.run(review.await_decision())"])
def test_sigint_ends_a_wait_and_leaves_the_review_open(embedded_workspace, spawn_agent, wait):
    waiter = spawn_agent(f"""
        signal.signal(signal.SIGINT, signal.default_int_handler)
        review = gate.request(1, kind="transfer")
        try:
            print("waiting")
            {wait}
        except KeyboardInterrupt:
            print("interrupted")
    """)
    waiter.stdout.readline()
    time.sleep(0.2)
    waiter.send_signal(signal.SIGINT)
    assert waiter.wait(30) == 0
    assert waiter.stdout.read() == "interrupted\n"
    assert len(embedded_workspace.list_open_tasks()) == 1


def test_process_exits_cleanly_with_pending_waits(embedded_workspace, spawn_agent):
    waiter = spawn_agent("""
        async def main():
            review = await gate.arequest(1, kind="transfer")
            waits = [asyncio.create_task(review.await_decision()) for _ in range(10)]
            await asyncio.sleep(0.05)
        asyncio.run(main())
    """)
    assert waiter.wait(30) == 0


def test_cancelled_wait_leaves_the_review_open(embedded_workspace):
    async def main():
        review = embedded_workspace.request()
        with pytest.raises(asyncio.TimeoutError):
            await asyncio.wait_for(review.await_decision(), 0.05)
        embedded_workspace.approve(review.task_id)
        return await review.await_decision()

    assert asyncio.run(main()).approved


def test_cancelled_run_stays_unsettled(embedded_workspace):
    async def main():
        started = asyncio.Event()

        async def pay(_):
            started.set()
            await asyncio.Future()

        run_task = asyncio.create_task(review.arun(pay))
        await started.wait()
        run_task.cancel()

    review = embedded_workspace.request()
    embedded_workspace.approve(review.task_id)
    asyncio.run(main())
    with pytest.raises(RunUnsettled):
        review.run(pytest.fail)


def test_concurrent_waits_use_a_bounded_number_of_threads(embedded_workspace):
    require_dependency(os.path.isdir("/proc/self/task"), "/proc")
    reviews = [embedded_workspace.request({"amount": amount}) for amount in range(1000)]

    async def main():
        thread_count_before = len(os.listdir("/proc/self/task"))
        waits = [asyncio.create_task(review.await_decision()) for review in reviews]
        await asyncio.sleep(0.1)
        assert not any(wait.done() for wait in waits)
        assert len(os.listdir("/proc/self/task")) - thread_count_before < 5
        for review in reversed(reviews):
            embedded_workspace.approve(review.task_id)
        return await asyncio.gather(*waits)

    assert [status.artefact["amount"] for status in asyncio.run(main())] == list(range(1000))


def test_in_memory_wait_does_not_block_other_threads():
    embedded_workspace = EmbeddedWorkspace(None)
    review = embedded_workspace.request()
    threading.Timer(0.05, embedded_workspace.approve, [review.task_id]).start()
    assert review.wait(60).approved


def test_wait_all_returns_a_status_per_review(embedded_workspace):
    task_ids = [embedded_workspace.request().task_id for _ in range(3)]
    embedded_workspace.approve(task_ids[1])
    for statuses in (
        embedded_workspace.gate.wait_all(task_ids, 0.05),
        asyncio.run(embedded_workspace.gate.await_all(task_ids, 0.05)),
    ):
        assert [status.outcome for status in statuses] == ["pending", "approved", "pending"]


def test_wait_for_an_unknown_task_raises(embedded_workspace):
    with pytest.raises(CoordinatorError, match="Unknown task"):
        embedded_workspace.gate.review("tsk_none").wait()
    with pytest.raises(CoordinatorError, match="Unknown task"):
        asyncio.run(embedded_workspace.gate.review("tsk_none").await_decision())

"""Concurrent use of one file by threads, processes and another copy of SQLite."""

import multiprocessing
import random
import sqlite3
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from store.writers import (
    build_request,
    call_expecting_result,
    collect_acknowledged_ids,
    open_coordinator,
    read_verified_task_ids,
    start_writers,
    write_task,
)

AGENT, HUMAN = "agent:payer", "human:ana"
ignore_fork_warning = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


def run_in_forks(action, count):
    """Runs `action` concurrently in `count` forked children, and returns their results."""
    context = multiprocessing.get_context("fork")
    barrier, results = context.Barrier(count), context.SimpleQueue()

    def run_child():
        barrier.wait()
        results.put(action())

    children = [context.Process(target=run_child, daemon=True) for _ in range(count)]
    for process in children:
        process.start()
    for process in children:
        process.join(timeout=60)
    assert [process.exitcode for process in children] == [0] * count
    return [results.get() for _ in children]


@pytest.mark.parametrize("store_count", [1, 3])
def test_concurrent_threads_lose_no_write(db, store_count):
    coordinators = [open_coordinator(db, AGENT) for _ in range(store_count)]
    with ThreadPoolExecutor(6) as pool:
        created_ids = list(
            pool.map(lambda index: write_task(coordinators[index % store_count], AGENT), range(300))
        )
    assert sorted(read_verified_task_ids(open_coordinator(db))) == sorted(created_ids)


def test_failed_call_does_not_roll_back_its_commit_group(db):
    coordinator = open_coordinator(db, AGENT)

    def write_or_fail(index):
        if index % 2:
            return write_task(coordinator, AGENT)
        create_request = build_request(AGENT, "task.create", kind="pay", assignee=AGENT, input=0)
        replies = coordinator.dispatch_batch(
            [create_request, build_request(AGENT, "task.complete", task_id="none")]
        )
        assert all("error" in reply for reply in replies)

    with ThreadPoolExecutor(6) as pool:
        created_ids = set(pool.map(write_or_fail, range(200))) - {None}
    assert set(read_verified_task_ids(open_coordinator(db))) == created_ids


def test_concurrent_processes_lose_no_write_while_another_reads(db):
    reader = open_coordinator(db, AGENT)
    children, previous_entries = start_writers(db, 60, process_count=4), []
    while any(child.poll() is None for child in children):
        entries = call_expecting_result(reader, None, "audit.read")["entries"]
        assert entries[: len(previous_entries)] == previous_entries
        previous_entries = entries
    assert sorted(read_verified_task_ids(reader)) == sorted(collect_acknowledged_ids(children))
    assert len(read_verified_task_ids(reader)) == 240


@ignore_fork_warning
def test_processes_racing_to_create_file_share_it(tmp_path):
    for attempt in range(25):
        db = tmp_path / f"{attempt}.db"
        created_ids = run_in_forks(lambda db=db: write_task(open_coordinator(db, AGENT), AGENT), 4)
        assert sorted(read_verified_task_ids(open_coordinator(db))) == sorted(created_ids)


@ignore_fork_warning
def test_repeated_open_and_close_loses_no_write(db):
    def open_and_write():
        time.sleep(random.uniform(0, 0.03))
        with open_coordinator(db, AGENT) as coordinator:
            return write_task(coordinator, AGENT)

    created_ids = run_in_forks(lambda: [open_and_write() for _ in range(100)], 3)
    assert set(read_verified_task_ids(open_coordinator(db))) == set().union(*created_ids)


@ignore_fork_warning
def test_forked_children_use_store_opened_by_parent(db):
    coordinator = open_coordinator(db, AGENT)
    created_ids = [write_task(coordinator, AGENT)]
    for child_task_ids in run_in_forks(
        lambda: [write_task(coordinator, AGENT) for _ in range(30)], 3
    ):
        created_ids += child_task_ids
    created_ids.append(write_task(coordinator, AGENT))
    assert sorted(read_verified_task_ids(open_coordinator(db))) == sorted(created_ids)


@ignore_fork_warning
def test_child_forked_during_write_can_write(db):
    coordinator, stop_event = open_coordinator(db, AGENT), threading.Event()

    def write_until_stopped():
        return [write_task(coordinator, AGENT) for _ in iter(stop_event.is_set, True)]

    with ThreadPoolExecutor(1) as pool:
        write_future = pool.submit(write_until_stopped)
        try:
            created_ids = [
                run_in_forks(lambda: write_task(coordinator, AGENT), 1)[0] for _ in range(10)
            ]
        finally:
            stop_event.set()
    assert sorted(read_verified_task_ids(open_coordinator(db))) == sorted(
        created_ids + write_future.result()
    )


@ignore_fork_warning
def test_exactly_one_concurrent_process_wins_claim(db):
    coordinator = open_coordinator(db, AGENT, HUMAN)
    for _ in range(5):
        task_params = {"kind": "pay", "assignee": AGENT, "input": 0, "review_required": True}
        task_ref = {
            "task_id": call_expecting_result(coordinator, AGENT, "task.create", **task_params)[
                "task_id"
            ]
        }
        call_expecting_result(coordinator, AGENT, "task.complete", **task_ref, output=1)
        call_expecting_result(coordinator, HUMAN, "decide.approve", **task_ref)
        replies = run_in_forks(
            lambda task_ref=task_ref: coordinator.dispatch(
                build_request(AGENT, "task.claim", **task_ref)
            ),
            4,
        )
        assert sum("result" in reply for reply in replies) == 1


def count_schema_rows(db):
    with closing(sqlite3.connect(db)) as connection:
        return connection.execute("SELECT count(*) FROM sqlite_schema").fetchone()[0]


@ignore_fork_warning
def test_python_sqlite3_can_open_and_close_file_in_same_process(db):
    coordinator, created_ids = open_coordinator(db, AGENT), []
    for _ in range(3):
        assert count_schema_rows(db) > 0
        created_ids.append(write_task(coordinator, AGENT))
        created_ids += collect_acknowledged_ids(start_writers(db, 2))
        created_ids.append(write_task(coordinator, AGENT))
    assert read_verified_task_ids(coordinator) == created_ids
    assert run_in_forks(lambda: read_verified_task_ids(open_coordinator(db)), 1) == [created_ids]


def test_python_sqlite3_can_open_and_close_file_during_concurrent_writes(db):
    coordinator = open_coordinator(db, AGENT)
    children = start_writers(db, 100, process_count=2)
    with ThreadPoolExecutor(1) as pool:
        write_future = pool.submit(lambda: [write_task(coordinator, AGENT) for _ in range(200)])
        while not write_future.done():
            assert count_schema_rows(db) > 0
    created_ids = write_future.result() + collect_acknowledged_ids(children)
    assert sorted(read_verified_task_ids(open_coordinator(db))) == sorted(created_ids)
    with closing(sqlite3.connect(db)) as connection:
        assert connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)]

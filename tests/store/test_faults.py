"""Acknowledged calls survive SIGKILL or a full disk, and failed calls leave no partial write."""

import multiprocessing
import random
import resource
import subprocess
import sys
import time
from pathlib import Path

import pytest
from store.writers import (
    build_task_batch,
    open_coordinator,
    read_verified_task_ids,
    start_writers,
    write_task,
)
from support import ROOT

AGENT = "agent:payer"


def test_no_acknowledged_call_is_lost_on_sigkill(db):
    rng, created_ids = random.Random(9), set()
    for kill_count in range(1, 13):
        children = start_writers(db, 10**6, process_count=2)
        created_ids |= {child.stdout.readline().strip() for child in children}
        for child in children:
            time.sleep(rng.uniform(0, 0.04))
            child.kill()
        for child in children:
            with child:
                created_ids |= set(child.stdout.read().split())
        stored_ids = set(read_verified_task_ids(open_coordinator(db)))
        assert created_ids <= stored_ids
        # Each kill may leave one committed, unacknowledged call per process.
        assert len(stored_ids - created_ids) <= 2 * kill_count


def test_kill_during_file_creation_leaves_store_usable(tmp_path):
    for attempt in range(15):
        db = tmp_path / f"{attempt}.db"
        with start_writers(db, 0)[0] as child:
            while not db.exists():
                pass
            time.sleep(attempt * 0.0004)
            child.kill()
        coordinator = open_coordinator(db, AGENT)
        assert [write_task(coordinator, AGENT)] == read_verified_task_ids(coordinator)


def fill_and_recover(db, release_disk_space):
    """Writes until the disk is full, and again after `release_disk_space` has run."""
    coordinator, created_ids, failure_count = open_coordinator(db, AGENT), [], 0
    while failure_count < 3:
        assert len(created_ids) < 500, "the disk never filled"
        replies = coordinator.dispatch_batch(build_task_batch(AGENT, "x" * 20_000))
        if "result" in replies[0]:
            created_ids.append(replies[0]["result"]["task_id"])
            continue
        failure_count += 1
        for reply in replies:
            assert (reply["error"]["code"], reply["error"]["data"]["reason"]) == (-32603, "store")
        assert read_verified_task_ids(coordinator) == created_ids
    assert created_ids
    release_disk_space()
    created_ids.append(write_task(coordinator, AGENT, "x" * 20_000))
    assert (
        read_verified_task_ids(coordinator)
        == read_verified_task_ids(open_coordinator(db))
        == created_ids
    )


def test_file_size_limit_fails_only_current_call(db):
    def run_with_size_limit():
        _, hard_limit = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, hard_limit))
        fill_and_recover(
            db, lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (hard_limit, hard_limit))
        )

    child = multiprocessing.get_context("fork").Process(target=run_with_size_limit)
    child.start()
    child.join()
    assert child.exitcode == 0
    assert read_verified_task_ids(open_coordinator(db))


def fill_small_disk(directory):
    filler_file = Path(directory, "filler")
    filler_file.write_bytes(b"x" * (1 << 20))
    fill_and_recover(Path(directory, "chap.db"), filler_file.unlink)


def test_full_disk_fails_only_current_call(tmp_path):
    # The mount is private to the child's namespace, and ends with it.
    script = 'mount -t tmpfs -o size=2m tmpfs "$0" && exec "$@"'
    mount_prefix = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, tmp_path]
    if sys.platform != "linux" or subprocess.run([*mount_prefix, "true"]).returncode:
        pytest.skip("mounting a tmpfs is not allowed here")
    code = f"from store.test_faults import fill_small_disk; fill_small_disk({str(tmp_path)!r})"
    subprocess.run([*mount_prefix, sys.executable, "-c", code], cwd=ROOT / "tests", check=True)
    assert not list(tmp_path.iterdir())

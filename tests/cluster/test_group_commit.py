"""Group commit: one workspace's lock or corruption does not affect the others in its group."""

import hashlib
import subprocess
from concurrent.futures import ThreadPoolExecutor

from server.helpers import build_task_params, open_review
from support import find_program, run_chap
from support.embedded_workspace import PAYER
from support.server import wait_until


def create_task(member):
    return member.send("task.create", **build_task_params(member)).json


def test_workspaces_locked_by_frozen_node_do_not_block_others(postgres, db, start_node):
    node = start_node()
    unlocked, *locked = (node.add_member(PAYER, workspace=f"wsp_{number}") for number in range(25))
    digests = (hashlib.sha256(f"chap:{member.workspace}".encode()).digest() for member in locked)
    locks = (int.from_bytes(digest[:8], signed=True) for digest in digests)

    def count_locks(state):
        query = f"SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND {state}"
        return int(postgres.run_sql(query, db))

    psql_command = [find_program("psql"), "-qo", "/dev/null", db]
    with (
        ThreadPoolExecutor(len(locked)) as pool,
        subprocess.Popen(psql_command, stdin=subprocess.PIPE, text=True) as lock_holder,
    ):
        print(
            *(f"SELECT pg_advisory_lock({lock});" for lock in locks),
            file=lock_holder.stdin,
            flush=True,
        )
        wait_until(lambda: count_locks("granted") == len(locked))
        pending = [pool.submit(create_task, member) for member in locked]
        wait_until(lambda: count_locks("NOT granted") >= 8)
        for _ in range(20):
            assert unlocked.call(
                "task.describe", task_id=create_task(unlocked)["result"]["task_id"]
            )
        assert not any(future.done() for future in pending)
    assert all("result" in future.result() for future in pending)


def test_corrupt_workspace_does_not_fail_calls_to_others(postgres, db, start_node):
    node = start_node()
    corrupt, *healthy = (node.add_member(PAYER, workspace=f"wsp_{number}") for number in range(8))
    postgres.run_sql("UPDATE chap_workspaces SET length = length - 1 WHERE name = 'wsp_0'", db)
    with ThreadPoolExecutor(8) as pool:
        reply_lists = pool.map(
            lambda member: [create_task(member) for _ in range(40)], [corrupt, *healthy]
        )
        failed_replies, *healthy_replies = reply_lists
    assert all("error" in reply for reply in failed_replies)
    assert all("result" in reply for replies in healthy_replies for reply in replies)


def test_row_under_wrong_key_fails_verify_and_import(postgres, db, start_node, tmp_path):
    node = start_node()
    node.add_member("human:ana")
    open_review(node.add_member(PAYER))
    postgres.run_sql("UPDATE chap_objects SET whole_id = 'x' WHERE kind = 4", db)
    for command in (["verify", "--db", db], ["import", db, "--db", tmp_path / "copy.db"]):
        assert "does not match its full key" in run_chap(*command, status=1).stderr

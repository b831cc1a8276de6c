"""A small workload, for the tests and their subprocesses.

python writers.py DB NAME COUNT   waits for a line on stdin, then prints each acknowledged task
"""

import subprocess
import sys

from chap_coordinator import Coordinator
from chap_coordinator.storage.sqlite import SqliteStore

WORKSPACE = "wsp_store"


def build_request(sender, method, **params):
    params = {"workspace": WORKSPACE, "from": sender, **params}
    return {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}


def call_expecting_result(coordinator, sender, method, **params):
    reply = coordinator.dispatch(build_request(sender, method, **params))
    assert "result" in reply, reply
    return reply["result"]


def open_coordinator(path, *members, **options):
    coordinator = Coordinator(store=SqliteStore(path), **options)
    for uri in members:
        call_expecting_result(coordinator, uri, "participant.join", type=uri.split(":")[0])
    return coordinator


def build_task_batch(agent, payload):
    """Returns a task's create and complete calls, which must be committed atomically."""
    return [
        build_request(agent, "task.create", kind="pay", assignee=agent, input=payload),
        build_request(agent, "task.complete", task_id={"$ref": "0.task_id"}, output=1),
    ]


def write_task(coordinator, agent, payload=0):
    created, completed = coordinator.dispatch_batch(build_task_batch(agent, payload))
    assert "result" in completed, completed
    return created["result"]["task_id"]


def read_verified_task_ids(coordinator):
    """Returns the logged task ids, after checking the chain and the state against the log."""
    assert call_expecting_result(coordinator, None, "audit.verify_chain")["ok"]
    entries = call_expecting_result(coordinator, None, "audit.read")["entries"]
    assert [entry["seq"] for entry in entries] == list(range(len(entries)))
    calls = [(entry["envelope"], entry.get("assigned")) for entry in entries]
    created_ids = [
        assigned["task_id"] for envelope, assigned in calls if envelope["method"] == "task.create"
    ]
    assert created_ids == [
        envelope["params"]["task_id"]
        for envelope, _ in calls
        if envelope["method"] == "task.complete"
    ]
    assert call_expecting_result(coordinator, None, "workspace.describe")["task_count"] == len(
        created_ids
    )
    for task_id in created_ids[-20:]:
        assert (
            call_expecting_result(coordinator, None, "task.describe", task_id=task_id)["state"]
            == "completed"
        )
    return created_ids


def start_writers(path, count, process_count=1):
    """Starts writer processes, which all open the store at the same time."""
    commands = [
        [sys.executable, __file__, path, f"agent:{index}", str(count)]
        for index in range(process_count)
    ]
    children = [
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        for command in commands
    ]
    for child in children:
        assert child.stdout.readline() == "ready\n"
    for child in children:
        print(file=child.stdin, flush=True)
    return children


def collect_acknowledged_ids(children):
    outputs = [child.communicate(timeout=120)[0] for child in children]
    assert [child.returncode for child in children] == [0] * len(children)
    return "".join(outputs).split()


if __name__ == "__main__":
    _, path, agent, count = sys.argv
    print("ready", flush=True)
    sys.stdin.readline()
    coordinator = open_coordinator(path, agent)
    for index in range(int(count)):
        # Sizes vary, so that commits span pages and the write-ahead log is checkpointed.
        task_id = write_task(coordinator, agent, "x" * (index % 7 * 3000))
        sys.stdout.write(task_id + "\n")
        sys.stdout.flush()

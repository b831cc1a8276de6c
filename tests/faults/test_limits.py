"""Each documented limit, at its value and one above, under memory and CPU limits."""

import json
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from chap_coordinator import CoordinatorError
from conformance.wire import canonicalize, derive_jwk, sign_request
from faults.resource_limits import MAX_BODY_BYTES, MAX_CALL_BYTES, MIB, set_resource_limits
from proof.services import Witness
from server.helpers import build_task_params, open_review
from support import CHAP
from support.server import WORKSPACE, build_envelope


def run_failing_command(*arguments):
    """Runs `chap` under resource limits, asserts that it fails, and returns its stderr."""
    process_result = subprocess.run(
        [CHAP, *arguments], preexec_fn=set_resource_limits, capture_output=True, text=True
    )
    assert process_result.returncode in (1, 2) and len(process_result.stderr) < 2000, (
        process_result.stderr[:2000]
    )
    return process_result.stderr


def probe_call_bytes(limited_server, size):
    overhead = len(canonicalize(limited_server.build_create_request(input="")))
    request = limited_server.build_create_request(input="x" * (size - overhead))
    return limited_server.post(canonicalize(request))


def probe_call_depth(limited_server, levels):
    return limited_server.post(
        limited_server.build_create_request(
            input=json.loads("[" * (levels - 2) + "]" * (levels - 2))
        )
    )


def probe_body_bytes(limited_server, size):
    return limited_server.post(canonicalize([limited_server.build_create_request()]).ljust(size))


def probe_array_length(limited_server, count):
    return limited_server.post([limited_server.build_create_request()] * count)


def probe_batch_length(limited_server, count):
    return limited_server.post([limited_server.build_create_request()] * count, "/chap/batch")


def probe_batch_result_mib(limited_server, count):
    created = limited_server.payer.call(
        "task.create", **build_task_params(limited_server.payer, input="x" * (MIB - 2000))
    )
    read = build_envelope("task.describe", workspace=WORKSPACE, task_id=created["task_id"])
    read["params"]["from"] = limited_server.payer.uri
    return limited_server.post([read] * count, "/chap/batch")


def probe_kind_bytes(limited_server, size):
    return limited_server.post(limited_server.build_create_request(kind="k" * size))


def probe_uri_bytes(limited_server, size):
    member = limited_server.server.add_member("human:".ljust(512, "a"))
    return member.send(
        "task.create", from_=member.uri.ljust(size, "a"), **build_task_params(member)
    )


def probe_task_page_size(limited_server, count):
    limited_server.embedded.dispatch_batch(
        [limited_server.build_create_request(input="x" * 2000)] * 501
    )
    return limited_server.payer.send("task.list", limit=count)


def send_override(limited_server, diff):
    task_id = open_review(limited_server.payer, {"n": 0})
    return limited_server.admin.send(
        "decide.override", task_id=task_id, diff=diff, rationale="as needed"
    )


def probe_patch_operations(limited_server, count):
    return send_override(
        limited_server, [{"op": "add", "path": f"/{n}", "value": n} for n in range(count)]
    )


def probe_patched_values(limited_server, count):
    return send_override(
        limited_server, [{"op": "replace", "path": "/n", "value": [0] * (count - 2)}]
    )


def add_humans(limited_server, count):
    uris = [f"human:{number}" for number in range(count)]
    for uri in uris:
        limited_server.call_embedded(limited_server.admin.uri, "workspace.invite", uri=uri)
        limited_server.call_embedded(uri, "participant.join", type="human")
    return uris


def probe_recipient_count(limited_server, count):
    review = {
        "task_id": limited_server.create_task(),
        "artefact": 1,
        "to": add_humans(limited_server, count),
    }
    return limited_server.payer.send("review.request", **review)


def probe_handoff_task_count(limited_server, count):
    tasks = [{"task_id": limited_server.create_task()} for _ in range(count)]
    return limited_server.payer.send("handoff.propose", to=limited_server.admin.uri, tasks=tasks)


def probe_vote_weight(limited_server, weight):
    voters = {"to": [limited_server.admin.uri], "weights": {limited_server.admin.uri: weight}}
    return limited_server.payer.send("deliberate.open", rule="weighted_vote:1", **voters)


def probe_member_key_count(limited_server, count):
    uri, registered_keys = (
        f"human:{count}",
        [derive_jwk(f"{count}-{number}") for number in range(count - 1)],
    )
    limited_server.call_embedded(limited_server.admin.uri, "workspace.invite", uri=uri)
    limited_server.call_embedded(
        uri, "participant.join", type="human", jwks={"keys": registered_keys}
    )
    add_key_request = build_envelope(
        "participant.add_key", workspace=WORKSPACE, jwk=derive_jwk("last")
    )
    add_key_request["params"]["from"] = uri
    return limited_server.server.add_member(uri).request(
        "POST", "/chap", sign_request(add_key_request, registered_keys[0]["kid"])
    )


def probe_condition_bytes(limited_server, size):
    when = " || ".join(["artefact.n == 1"] * 105)
    rules = [{"kind": "transfer", "when": when.ljust(size)}]
    response = limited_server.admin.send("workspace.set_policy", policy={"rules": rules})
    assert open_review(limited_server.payer, {"n": 1})
    return response


def probe_bundle_entry_count(limited_server, count):
    task_id = limited_server.create_task()
    for _ in range(count - 1):
        limited_server.call_embedded(
            limited_server.payer.uri, "task.update", task_id=task_id, state="in_progress"
        )
    return limited_server.payer.send("audit.prove", task_id=task_id)


def probe_scitt_statement_count(limited_server, count):
    limited_server.embedded.dispatch_batch([limited_server.build_create_request()] * count)
    return limited_server.admin.send(
        "audit.submit_to_scitt", range={"from_seq": 0, "to_seq": count}
    )


LIMITS = [
    (probe_call_bytes, MAX_CALL_BYTES, str(MAX_CALL_BYTES)),
    (probe_call_depth, 64, "64"),
    (probe_body_bytes, MAX_BODY_BYTES, str(MAX_BODY_BYTES)),
    (probe_array_length, 100, "100"),
    (probe_batch_length, 1000, "1000"),
    (probe_batch_result_mib, 17, "too large"),  # The call that exceeds 16 MiB is the last.
    (probe_kind_bytes, 512, "512"),
    (probe_uri_bytes, 512, "512"),
    (probe_task_page_size, 500, "500"),
    (probe_patch_operations, 1000, "1000"),
    (probe_patched_values, 100_000, "100000"),
    (probe_recipient_count, 1000, "1000"),
    (probe_handoff_task_count, 1000, "1000"),
    (probe_vote_weight, 10**12, "at most"),
    (probe_member_key_count, 1000, "1000"),
    (probe_condition_bytes, 2000, "2000"),
    (probe_bundle_entry_count, 1000, "too long"),
    (probe_scitt_statement_count, 100, "100"),
]


def list_errors(response):
    replies = response.json if isinstance(response.json, list) else [response.json]
    return [reply["error"] for reply in replies if "error" in reply]


@pytest.mark.parametrize(
    ("probe", "limit", "expected_text"), LIMITS, ids=[case[0].__name__ for case in LIMITS]
)
def test_limit_is_accepted_and_limit_plus_one_is_rejected(
    limited_server, probe, limit, expected_text
):
    assert list_errors(probe(limited_server, limit))[:1] == []
    errors = list_errors(probe(limited_server, limit + 1))
    assert any(expected_text in error["message"] for error in errors), errors[:2]


def test_exponentially_growing_patch_is_rejected(limited_server):
    doubling = [{"op": "copy", "from": "/n", "path": f"/n/{number}"} for number in range(999)]
    seed = {"op": "replace", "path": "/n", "value": {"text": "x" * 1000}}
    (error,) = list_errors(send_override(limited_server, [seed, *doubling]))
    assert "limit" in error["message"]


def test_condition_exceeding_cost_budget_is_unknown(limited_server):
    when = "artefact.exists(a, artefact.exists(b, artefact.exists(c, a + b + c < 0)))"
    strict_rule = {"when": when, "reviewers": [limited_server.admin.uri]}
    limited_server.admin.call("workspace.set_policy", policy={"rules": [strict_rule]})
    with pytest.raises(CoordinatorError, match="cost budget"):
        open_review(limited_server.payer, [1] * 150_000)

    (lenient_reviewer,) = add_humans(limited_server, 1)
    rules = [strict_rule, {"reviewers": [lenient_reviewer]}]
    limited_server.admin.call("workspace.set_policy", policy={"rules": rules})
    for item_count, expected in ((3, []), (150_000, [limited_server.admin.uri])):
        task_id = open_review(limited_server.payer, [1] * item_count)
        review = limited_server.payer.call("task.describe", task_id=task_id)["review"]
        assert set(review["requested_to"]) == {lenient_reviewer, *expected}


NESTINGS = {
    "brackets": lambda depth: "(" * depth + "true" + ")" * depth,
    "brackets beside strings": lambda depth: '(")"==' * depth + '""' + ")" * depth + " || true",
    "lists": lambda depth: "[" * depth + "]" * depth + " != 1",
    "sums": lambda depth: "1+" * depth + "1>0",
    "ternaries": lambda depth: "false?true:" * depth + "true",
    "fields": lambda depth: "artefact" + ".a" * depth + "==1",
}


@pytest.mark.parametrize("build_condition", NESTINGS.values(), ids=NESTINGS)
def test_condition_nesting_limit_is_32(limited_server, build_condition):
    def set_policy(depth):
        return limited_server.admin.send(
            "workspace.set_policy", policy={"rules": [{"when": build_condition(depth)}]}
        )

    assert "result" in set_policy(30).json
    artefact = 1
    for _ in range(30):
        artefact = {"a": artefact}
    assert open_review(limited_server.payer, artefact)
    for depth in (34, 150):
        (error,) = list_errors(set_policy(depth))
        assert "more than 32 deep" in error["message"]


def test_task_list_includes_artefacts_up_to_2_kib(limited_server):
    for size in (2048, 2049):
        open_review(limited_server.payer, "x" * (size - len('""')))
    tasks = limited_server.payer.call("task.list")["tasks"]
    assert ["artefact" in task for task in tasks] == [True, False]


def test_task_history_keeps_latest_100_steps(limited_server):
    task_id = limited_server.create_task()
    for _ in range(150):
        limited_server.call_embedded(
            limited_server.payer.uri, "task.update", task_id=task_id, state="in_progress"
        )
    assert len(limited_server.payer.call("task.describe", task_id=task_id)["history"]) == 100


def test_console_reads_2000_tasks_for_insights_and_20_000_entries_per_search(limited_server):
    limited_server.payer.call(
        "task.create", **build_task_params(limited_server.payer, input="needle")
    )
    limited_server.create_tasks(20_000)
    assert limited_server.admin.request("GET", "/api/insights").json["tasks"] == 2000
    first = limited_server.admin.request("GET", "/api/log?q=needle").json
    assert (first["searched"], first["entries"]) == (20_000, [])
    next_page = limited_server.admin.request(
        "GET", f"/api/log?q=needle&before={first['next_before']}"
    ).json
    assert len(next_page["entries"]) == 1


@pytest.mark.parametrize(("count", "size", "max_entries"), [(1001, 1, 1000), (12, MIB - 1000, 5)])
def test_log_page_is_bounded(limited_server, count, size, max_entries):
    for _ in range(count):
        limited_server.embedded.dispatch(limited_server.build_create_request(input="x" * size))
    page = limited_server.payer.call("audit.read", filter={"method": "task.create"})
    assert page["truncated"] and len(page["entries"]) <= max_entries


def open_request(limited_server, body, length=None):
    """Sends a request on a new connection, and returns the connection."""
    head = f"POST /chap HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Length: {length or len(body)}\r\n"
    connection = socket.create_connection(("127.0.0.1", limited_server.server.port), timeout=90)
    connection.sendall(
        f"{head}Authorization: Bearer {limited_server.payer.token}\r\n\r\n".encode() + body
    )
    return connection


def send_mcp_call(limited_server, tool, size=0, **arguments):
    """Sends a tool call in a body that is padded to `size` bytes."""
    body = canonicalize(build_envelope("tools/call", name=tool, arguments=arguments)).ljust(size)
    accept = {"Accept": "application/json, text/event-stream"}
    return limited_server.payer.request("POST", "/mcp", body, accept)


def test_mcp_and_a2a_enforce_body_and_call_size_limits(limited_server):
    # RLIMIT_DATA also counts freed memory that the allocator keeps mapped.
    limited_server.restart(memory=1024 * MIB)

    def send_a2a_message(size=0, artefact="x"):
        message = {"messageId": str(size), "role": "ROLE_USER", "parts": [{"text": artefact}]}
        call = build_envelope(
            "SendMessage", message=message, configuration={"returnImmediately": True}
        )
        body = canonicalize(call).ljust(size)
        return limited_server.payer.request("POST", "/a2a", body, {"A2A-Version": "1.0"})

    def send_mcp_request(size=0, artefact="x"):
        return send_mcp_call(limited_server, "request_approval", size, artefact=artefact, kind="k")

    for send in (send_a2a_message, send_mcp_request):
        assert b"tsk_" in send(MAX_BODY_BYTES).body
        assert send(MAX_BODY_BYTES + 1).status == 413
        assert b"tsk_" in send(artefact="x" * 16 * MIB).body
        assert str(MAX_CALL_BYTES).encode() in send(artefact="x" * MAX_CALL_BYTES).body


def test_slow_body_and_unbounded_waits_time_out(limited_server):
    task_id = open_review(limited_server.payer)
    with (
        ThreadPoolExecutor() as pool,
        open_request(limited_server, b"{", length=100) as slow_connection,
    ):
        wait_future = pool.submit(
            limited_server.payer.call, "task.wait", task_id=task_id, timeout=10**6
        )
        tool_future = pool.submit(
            send_mcp_call, limited_server, "wait_for_decision", task_id=task_id, wait_seconds=999
        )
        assert slow_connection.recv(4096).startswith(b"HTTP/1.1 408")
        # A tool's wait is shorter, because MCP clients time out after a minute.
        assert tool_future.result().json["result"]["structuredContent"]["outcome"] == "pending"
        assert not wait_future.done()
        assert wait_future.result()["outcome"] == "pending"


@pytest.mark.parametrize(
    "command",
    [
        "verify FILE",
        "restore FILE --db NEW",
        "verify --db DB --checkpoint FILE",
        "verify --db DB --tsa-cert FILE",
        "policy FILE --db DB",
    ],
)
def test_file_larger_than_memory_limit_is_rejected(limited_server, huge_file, tmp_path, command):
    paths = {"FILE": huge_file, "DB": limited_server.server.db, "NEW": tmp_path / "new.db"}
    output = run_failing_command(*(paths.get(word, word) for word in command.split()))
    assert "Usage" not in output and "out of memory" not in output


def test_witness_limits_request_size_proof_length_and_signature_count(limited_server, tmp_path):
    checkpoint = limited_server.payer.call("audit.checkpoint")["checkpoint"]
    unknown_signature = "— stranger " + "A" * 92 + "\n"
    with Witness(tmp_path / "witness", limited_server.get_log_key()) as witness:
        set_resource_limits(witness.process.pid)
        assert witness.add_checkpoint(0, checkpoint + "x" * (64 << 10)).status == 413
        assert witness.add_checkpoint(1, checkpoint, ["A" * 43 + "="] * 64).status == 400
        assert witness.add_checkpoint(0, checkpoint + unknown_signature * 100).status == 400
        assert witness.add_checkpoint(0, checkpoint + unknown_signature * 99).status == 200

import asyncio
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from chap_coordinator import Gate, connect
from support import run_chap
from support.server import WORKSPACE, Server, wait_until

ANA = "human:ana"
APPROVAL_REQUIRED = {"tier": "approval_required"}
PAYMENT = {"amount": 500.0, "to": ["acct-9"]}

RETRY_SCRIPT = """
import json, sys
from chap_coordinator import Gate, connect
from chp_core import CapabilityDescriptor, LocalCapabilityHost

server, payload = json.loads(sys.argv[1])
options = {"reviewers": ["human:ana"]}
if server:
    coordinator = connect(server[0], token=server[1])
    options = {"approvals": Gate(coordinator, workspace=server[2], agent="agent:shop")}
host = LocalCapabilityHost("shop", **options)
descriptor = CapabilityDescriptor("pay", "1", "", autonomy={"tier": "approval_required"})
host.register(descriptor, lambda payload: print("ran"))
host.invoke("pay", payload)
"""


class ReviewWorkspace:
    """Sends reviewer calls as `ANA` to the host's evidence store, or to `server` if it is set."""

    def __init__(self, host_factory, server=None):
        self._host_factory, self.server, self.connection_settings = host_factory, server, None
        if server:
            self.call = server.add_member(ANA).call
            self.connection_settings = [server.url, server.create_token("agent:shop"), WORKSPACE]

    def create_host(self, **options):
        if self.server:
            coordinator = connect(
                self.connection_settings[0], token=self.connection_settings[1], retry_for=0
            )
            gate = Gate(coordinator, workspace=WORKSPACE, agent="agent:shop")
            return self._host_factory(approvals=gate, **options)
        host = self._host_factory(reviewers=[ANA], **options)
        common_params = {"workspace": host.workspace, "from": ANA}
        self.call = lambda method, **params: host.coordinator._native.call(
            method, common_params | params
        )
        return host

    def approve(self, task_id):
        self.call("decide.approve", task_id=task_id)

    def edit(self, task_id, field, value):
        diff = [{"op": "add", "path": f"/arguments/{field}", "value": value}]
        self.call("decide.override", task_id=task_id, diff=diff, rationale="capped")

    def wait_for_review(self):
        tasks = wait_until(lambda: self.call("task.list", state="review_requested")["tasks"])
        return tasks[0]["id"]


@pytest.fixture(params=["embedded", "served"])
def workspace(request, create_host, tmp_path):
    if request.param == "embedded":
        yield ReviewWorkspace(create_host)
    else:
        with Server(tmp_path / "server.db") as server:
            yield ReviewWorkspace(create_host, server)


def request_approval(host, payload=PAYMENT, **options):
    denial = host.invoke("pay", payload, **options).denial
    assert (denial.code, denial.retryable) == ("approval_required", True)
    return denial.details["task_id"]


def test_approval_runs_one_call_and_the_logs_cross_reference(workspace):
    host = workspace.create_host().add_capability(autonomy=APPROVAL_REQUIRED)
    task_id = request_approval(host)
    assert (request_approval(host), host.handled_payloads) == (task_id, [])
    workspace.approve(task_id)
    result = host.invoke("pay", PAYMENT, correlation_id="c")
    granted = next(event for event in host.replay("c") if event["event_type"] == "approval_granted")
    assert (granted["payload"]["task_id"], granted["payload"]["decided_by"]) == (task_id, [ANA])
    assert result.invocation_id in json.dumps(workspace.call("task.describe", task_id=task_id))
    assert request_approval(host) != task_id
    assert host.handled_payloads == [PAYMENT]


def test_edit_from_an_earlier_review_round_is_applied(workspace):
    host = workspace.create_host().add_capability(autonomy=APPROVAL_REQUIRED)
    task_id = request_approval(host)
    workspace.edit(task_id, "amount", 90)
    run_chap(
        "restore",
        "--in-place",
        "--db",
        workspace.server.db if workspace.server else ".chp/evidence.sqlite",
    )
    assert (request_approval(host), host.handled_payloads) == (task_id, [])
    workspace.approve(task_id)
    result = host.invoke("pay", PAYMENT, correlation_id="c")
    assert (result.outcome, host.handled_payloads) == ("success", [PAYMENT | {"amount": 90}])
    granted = next(event for event in host.replay("c") if event["event_type"] == "approval_granted")
    assert granted["payload"]["edited"]


def test_approval_is_bound_to_payload_subject_and_secrets(workspace):
    host, payload = (
        workspace.create_host().add_capability(autonomy=APPROVAL_REQUIRED),
        {**PAYMENT, "password": "one"},
    )
    task_id = request_approval(host, payload)
    workspace.approve(task_id)
    other_task_ids = {
        request_approval(host, {**payload, "amount": 501}),
        request_approval(host, {**payload, "password": "two"}),
        request_approval(host, payload, subject={"id": "eve"}),
    }
    assert (len(other_task_ids - {task_id}), host.handled_payloads) == (3, [])


def test_handler_receives_the_edit_with_secrets_restored(workspace, read_store_bytes):
    host, payload = (
        workspace.create_host().add_capability(autonomy=APPROVAL_REQUIRED),
        {**PAYMENT, "password": "hunter2-x"},
    )
    task_id = request_approval(host, payload)
    workspace.edit(task_id, "amount", 50)
    assert host.invoke("pay", payload).success
    assert host.handled_payloads == [{**payload, "amount": 50}]
    assert type(host.handled_payloads[0]["amount"]) is float
    assert "hunter2-x" not in json.dumps(workspace.call("audit.read"))
    assert b"hunter2-x" not in read_store_bytes()


@pytest.mark.parametrize(
    ("field", "value", "code"),
    [("amount", "lots", "approval_required"), ("to", "eve", "policy_blocked")],
)
def test_edited_payload_is_checked_by_the_gates(workspace, field, value, code):
    rules = [
        {"capability_id": "pay", "payload_pattern": "eve"},
        {"capability_id": "pay", "payload_pattern": "acct", "decision": "requires_approval"},
    ]
    host = workspace.create_host(policy={"block_patterns": rules})
    host.add_capability(input_schema={"properties": {"amount": {"type": "number"}}})
    workspace.edit(request_approval(host), field, value)
    assert (host.invoke("pay", PAYMENT).denial.code, host.handled_payloads) == (code, [])


def test_rejection_is_a_non_retryable_denial(workspace):
    host = workspace.create_host().add_capability(autonomy=APPROVAL_REQUIRED)
    workspace.call("decide.reject", task_id=request_approval(host), comment="wrong payee")
    result = host.invoke("pay", PAYMENT)
    assert (result.denial.code, result.denial.retryable, host.handled_payloads) == (
        "approval_denied",
        False,
        [],
    )
    assert result.denial.details["reason"] == "wrong payee"
    assert "approval_denied" in host.list_event_types(result)


def test_concurrent_callers_share_one_review_and_run_once(workspace):
    host = workspace.create_host().add_capability(autonomy=APPROVAL_REQUIRED)
    with ThreadPoolExecutor(8) as pool:
        (task_id,) = set(pool.map(lambda _: request_approval(host), range(8)))
        workspace.approve(task_id)
        results = list(pool.map(lambda _: host.invoke("pay", PAYMENT), range(8)))
    assert host.handled_payloads == [PAYMENT]
    assert [result.denial.code for result in results if not result.success] == [
        "approval_required"
    ] * 7


def test_concurrent_processes_run_an_approval_once(workspace):
    workspace.approve(
        request_approval(workspace.create_host().add_capability(autonomy=APPROVAL_REQUIRED))
    )
    command = [
        sys.executable,
        "-c",
        RETRY_SCRIPT,
        json.dumps([workspace.connection_settings, PAYMENT]),
    ]
    with ThreadPoolExecutor(4) as pool:
        assert b"".join(pool.map(subprocess.check_output, [command] * 4)) == b"ran\n"


@pytest.mark.parametrize("is_async", [False, True])
def test_payload_mutation_during_a_wait_is_ignored(workspace, is_async):
    host, payload = (
        workspace.create_host().add_capability(autonomy=APPROVAL_REQUIRED),
        {"to": ["acct-9"]},
    )

    def invoke_and_wait():
        if is_async:
            return asyncio.run(host.ainvoke("pay", payload, correlation_id="c", wait=30))
        return host.invoke("pay", payload, correlation_id="c", wait=30)

    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(invoke_and_wait)
        task_id = wait_until(lambda: host.replay("c"))[0]["payload"]["task_id"]
        payload["to"].append("eve")
        workspace.approve(task_id)
    assert host.handled_payloads == [{"to": ["acct-9"]}]
    assert future.result().success


def test_wait_timeout_leaves_the_review_open(workspace):
    host = workspace.create_host().add_capability(autonomy=APPROVAL_REQUIRED)
    assert request_approval(host, wait=0.05) == workspace.wait_for_review()


def test_interrupted_run_is_not_repeated(workspace):
    def raise_interrupt(payload):
        host.handled_payloads.append(payload)
        raise KeyboardInterrupt

    host = workspace.create_host().add_capability(
        handler=raise_interrupt, autonomy=APPROVAL_REQUIRED
    )
    workspace.approve(request_approval(host))
    with pytest.raises(KeyboardInterrupt):
        host.invoke("pay", PAYMENT)
    assert (host.invoke("pay", PAYMENT).outcome, len(host.handled_payloads)) == ("denied", 1)


def test_resolving_an_interrupted_run_allows_a_new_review(create_host):
    workspace = ReviewWorkspace(create_host)
    host = workspace.create_host().add_capability(
        handler=lambda payload: sys.exit(), autonomy=APPROVAL_REQUIRED
    )
    workspace.approve(task_id := request_approval(host))
    with pytest.raises(SystemExit):
        host.invoke("pay", PAYMENT)
    assert request_approval(host) == task_id
    store_arguments = ["--db", ".chp/evidence.sqlite", "--as", ANA]
    run_chap("resolve", task_id, "--failed", "--note", "nothing was paid", *store_arguments)
    assert "has been used" in host.invoke("pay", PAYMENT).denial.message
    assert request_approval(host) != task_id


def test_server_outage_keeps_the_result_and_denies_new_calls(create_host, tmp_path):
    with Server(tmp_path / "server.db") as server:
        workspace = ReviewWorkspace(create_host, server)
        host = workspace.create_host().add_capability(
            handler=lambda payload: server.kill() or "paid", autonomy=APPROVAL_REQUIRED
        )
        workspace.approve(request_approval(host))
        assert host.invoke("pay", PAYMENT).data == "paid"
        assert host.invoke("pay", PAYMENT).denial.code == "approval_required"


def test_call_is_denied_without_reviewers(create_host):
    host = create_host().add_capability(autonomy=APPROVAL_REQUIRED)
    assert host.invoke("pay", PAYMENT, wait=0.05).denial.code == "approval_required"
    assert host.handled_payloads == []

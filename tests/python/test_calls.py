import datetime
from decimal import Decimal

import pytest
from chap_coordinator import CoordinatorError, E
from chap_coordinator.transports.wrap import (
    content_hash,
    wrap_a2a_message_exchange,
    wrap_mcp_tool_call,
)

AGENT_PARAMS = {"workspace": "w", "from_": "agent:bot"}
TOOL_CALL = {"caller": "agent:bot", "tool": "search", "args": {"q": 1}, "result": [2]}


def test_typed_call_returns_its_result_and_serialises_decimal_and_date(driver):
    task_input = {"amount": Decimal("49.99"), "due": datetime.date(2030, 1, 2)}
    result = driver.coordinator.api.task.create(
        **AGENT_PARAMS, kind="pay", input=task_input, assignee="agent:bot"
    )
    assert driver.view.tasks[result["task_id"]].input == {"amount": "49.99", "due": "2030-01-02"}


def test_typed_call_raises_the_dispatch_error(driver):
    error = driver.call_expecting_error("agent:bot", "task.create", kind=7, input={})
    with pytest.raises(CoordinatorError) as raised:
        driver.coordinator.api.task.create(**AGENT_PARAMS, kind=7, input={})
    exception = raised.value
    assert {"code": exception.code, "message": exception.message, "data": exception.data} == error


@pytest.mark.parametrize(("decider", "expected_entry_count"), [("human:ana", 3), ("human:ben", 0)])
def test_batch_commits_atomically(driver, decider, expected_entry_count):
    notified_entries, task_id = [], {"$ref": "0.task_id"}
    driver.coordinator.add_audit_listener(lambda workspace, entry: notified_entries.append(entry))
    initial_entry_count = len(driver.view.audit)
    responses = driver.coordinator.dispatch_batch(
        [
            driver.build_envelope(
                "agent:bot", "task.create", kind="k", input={}, assignee="agent:bot"
            ),
            driver.build_envelope(
                "agent:bot", "review.request", task_id=task_id, artefact=1, to="human:ana"
            ),
            driver.build_envelope(decider, "decide.approve", task_id=task_id),
        ]
    )
    codes = [response.get("error", {}).get("code") for response in responses]
    assert codes == (
        [None] * 3 if expected_entry_count else [E.BATCH_ABORTED, E.BATCH_ABORTED, E.NOT_AUTHORISED]
    )
    assert (
        driver.view.audit[initial_entry_count:] == notified_entries
        and len(notified_entries) == expected_entry_count
    )


def test_only_an_admin_invites_and_evicts(driver):
    for method in ("workspace.invite", "workspace.evict"):
        assert (
            driver.call_expecting_error("human:ben", method, uri="human:ana")["code"]
            == E.NOT_AUTHORISED
        )
    driver.call("human:root", "workspace.invite", uri="human:cy", role="admin")
    driver.call("human:cy", "participant.join", type="human", role="admin")
    task_id = driver.open_review()
    driver.call("human:cy", "workspace.evict", uri="human:ana")
    assert "human:ana" not in driver.view.members
    assert (
        driver.call_expecting_error("human:ana", "decide.approve", task_id=task_id)["code"]
        == E.NOT_AUTHORISED
    )


def test_invite_join_policy_rejects_uninvited_members(driver):
    api = driver.coordinator.api
    api.workspace.create(workspace="closed", join_policy="invite")
    api.participant.join(workspace="closed", from_="human:root", type="human", role="admin")
    with pytest.raises(CoordinatorError):
        api.participant.join(workspace="closed", from_="human:cy", type="human")
    api.workspace.invite(workspace="closed", from_="human:root", uri="human:cy")
    api.participant.join(workspace="closed", from_="human:cy", type="human")
    assert list(driver.coordinator.workspaces["closed"].members) == ["human:root", "human:cy"]


def test_acknowledgement_records_no_decision(driver):
    task_id = driver.open_review()
    for uri in ("agent:bot", "human:ben"):
        assert (
            driver.call_expecting_error(uri, "review.acknowledge", task_id=task_id)["code"]
            == E.NOT_AUTHORISED
        )
    driver.call("human:ana", "review.acknowledge", task_id=task_id)
    task = driver.view.tasks[task_id]
    assert (task.state, task.review.decisions) == ("review_requested", [])
    assert [acknowledgement["reviewer"] for acknowledgement in task.review.acknowledgements] == [
        "human:ana"
    ]


def test_whisper_lapse_check_accepts_an_explicit_time(driver):
    question = {"question": "Go?", "deadline_ms": 600_000, "default_if_lapsed": "no"}
    result = driver.call(
        "agent:bot", "whisper.ask", task_id=driver.create_task(), to=["human:ana"], **question
    )
    check_lapses = driver.coordinator.check_whisper_lapses
    assert check_lapses("w") == check_lapses("nowhere") == []
    assert check_lapses("w", "2999-01-01T00:00:00Z") == [driver.view.audit[-1].envelope]
    assert check_lapses("w", "2999-01-01T00:00:00Z") == []
    whisper = driver.view.whispers[result["whisper_id"]]
    assert (whisper.state, whisper.default_applied) == ("lapsed", "no")


def test_wrapped_tool_call_creates_a_completed_task_with_a_citation(driver):
    wrapped = wrap_mcp_tool_call(
        driver.coordinator, "w", **TOOL_CALL, confidence=0.9, fulfils="art_1"
    )
    task = driver.view.tasks[wrapped.pop("task_id")]
    assert wrapped == {"input_hash": content_hash({"q": 1}), "output_hash": content_hash([2])}
    assert (task.kind, task.state, task.confidence) == ("mcp_call:search", "completed", 0.9)
    citation = {"kind": "mcp_tool_call", "server": "unknown", "tool": "search", **wrapped}
    assert task.output == {"result": [2], "citations": [citation], "fulfils": "art_1"}


def test_wrapped_tool_call_can_require_review(driver):
    wrapped = wrap_mcp_tool_call(driver.coordinator, "w", **TOOL_CALL, review_required=True)
    assert driver.view.tasks[wrapped["task_id"]].state == "review_requested"


def test_rejected_wrapped_call_creates_no_task(driver):
    with pytest.raises(RuntimeError, match=r"task\.complete failed"):
        wrap_mcp_tool_call(driver.coordinator, "w", **TOOL_CALL | {"result": "x" * 2**25})
    assert not driver.view.tasks


def test_wrapped_exchange_cites_both_messages(driver):
    exchange = {"remote_agent": "a2a:partner", "sent": {"a": 1}, "received": {"b": 2}}
    wrapped = wrap_a2a_message_exchange(driver.coordinator, "w", bridge_uri="agent:bot", **exchange)
    [citation] = driver.view.tasks[wrapped["task_id"]].output["citations"]
    assert citation["sent_hash"] == wrapped["sent_hash"] == content_hash({"a": 1})
    assert citation["received_hash"] == wrapped["received_hash"] == content_hash({"b": 2})

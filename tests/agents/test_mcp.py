"""The sign-off tools, through the official Python client."""

import json
import re

import pytest
from mcp import Client, MCPError, StdioServerParameters
from support import CHAP, run_chap
from support.embedded_workspace import PAYER, EmbeddedWorkspace
from support.server import RpcError

from .server_workspace import LATEST_MCP_VERSION, PAYMENT, gather, get_text

pytestmark = pytest.mark.anyio
TRANSPORTS = ["db", "url", "http"]
TRANSFER = {"artefact": PAYMENT, "kind": "transfer"}


async def call_for_result(client, tool, /, **arguments):
    result = await client.call_tool(tool, arguments)
    assert not result.is_error, result.content
    assert json.loads(result.content[0].text) == result.structured_content
    return result.structured_content


async def call_for_error(client, tool, /, **arguments):
    result = await client.call_tool(tool, arguments)
    assert result.is_error, result.content
    return result.structured_content["error"]


async def request_approval(client, **arguments):
    return (await call_for_result(client, "request_approval", **{**TRANSFER, **arguments}))[
        "task_id"
    ]


@pytest.fixture
async def client(server_workspace):
    async with server_workspace.create_mcp_client("http") as client:
        yield client


@pytest.mark.parametrize(
    ("mode", "version"), [("auto", LATEST_MCP_VERSION), ("legacy", "2025-11-25")]
)
@pytest.mark.parametrize("transport", TRANSPORTS)
async def test_edited_approval_is_claimed_once(server_workspace, transport, mode, version):
    async with server_workspace.create_mcp_client(transport, mode=mode) as client:
        assert client.protocol_version == version
        assert "request_approval" in client.instructions
        task_id = await request_approval(client)
        decision, _ = await gather(
            call_for_result(client, "wait_for_decision", task_id=task_id),
            server_workspace.wait_and_decide(server_workspace.edit, "/amount", 50),
        )
        assert (decision["outcome"], decision["edited"]) == ("approved", True)
        assert decision["decided_by"] == ["human:ana"]

        claim = await call_for_result(client, "claim_approval", task_id=task_id)
        assert (claim["claimed"], claim["artefact"]) == (True, {**PAYMENT, "amount": 50})
        unsettled = await call_for_error(client, "claim_approval", task_id=task_id)
        assert unsettled["data"]["gate"] == "unsettled"

        await call_for_result(client, "report_result", task_id=task_id, result={"receipt": 7})
        second_claim = await call_for_result(client, "claim_approval", task_id=task_id)
        assert (second_claim["claimed"], second_claim["result"]) == (False, {"receipt": 7})


async def test_tool_definitions_are_small_and_have_portable_names(client):
    listing = await client.list_tools()
    assert len(listing.model_dump_json(by_alias=True, exclude_none=True)) < 10_000
    assert [tool.name for tool in listing.tools] == [
        *("request_approval", "wait_for_decision", "claim_approval", "report_result"),
        *("withdraw_request", "ask_question", "wait_for_answer", "hand_off", "escalate"),
        "read_audit",
    ]
    for tool in listing.tools:
        assert re.fullmatch(r"[A-Za-z0-9_-]{1,64}", tool.name)
        assert tool.description
        assert not {"from", "workspace"} & set(tool.input_schema["properties"])


@pytest.mark.parametrize("transport", TRANSPORTS)
async def test_timed_out_wait_returns_pending_and_can_be_resumed(server_workspace, transport):
    async with server_workspace.create_mcp_client(transport) as client:
        first = await call_for_result(client, "request_approval", **TRANSFER, wait_seconds=0.1)
        task_id = first["task_id"]
        assert first["outcome"] == "pending"
        early_claim_error = await call_for_error(client, "claim_approval", task_id=task_id)
        assert early_claim_error["data"]["outcome"] == "pending"
    server_workspace.approve(task_id)
    async with server_workspace.create_mcp_client(transport) as client:
        assert (await call_for_result(client, "wait_for_decision", task_id=task_id))[
            "outcome"
        ] == "approved"


async def test_parallel_claims_have_one_winner(server_workspace, client):
    server_workspace.approve(task_id := await request_approval(client))
    claims = (client.call_tool("claim_approval", {"task_id": task_id}) for _ in range(8))
    assert sum(not result.is_error for result in await gather(*claims)) == 1


async def test_key_deduplicates_request_and_rejects_different_artefact(client):
    assert await request_approval(client, key="INV-7") == await request_approval(
        client, key="INV-7"
    )
    other = await call_for_error(
        client, "request_approval", artefact=1, kind="transfer", key="INV-7"
    )
    assert "INV-7" in other["message"]


async def test_rejection_returns_reason_and_cannot_be_claimed(server_workspace, client):
    server_workspace.reject(task_id := await request_approval(client), "wrong account")
    decision = await call_for_result(client, "wait_for_decision", task_id=task_id)
    assert (decision["outcome"], decision["reason"]) == ("rejected", "wrong account")
    assert (
        "wrong account"
        in (await call_for_error(client, "claim_approval", task_id=task_id))["message"]
    )


async def test_revision_starts_new_round(server_workspace, client):
    server_workspace.request_revision(task_id := await request_approval(client), "halve it")
    assert (await call_for_result(client, "wait_for_decision", task_id=task_id))[
        "outcome"
    ] == "revise"
    assert await request_approval(client, artefact={"amount": 250}, revises=task_id) == task_id
    server_workspace.approve(task_id)
    assert (await call_for_result(client, "claim_approval", task_id=task_id))["artefact"] == {
        "amount": 250
    }


async def test_revision_cannot_replace_approved_artefact(server_workspace, client):
    server_workspace.approve(task_id := await request_approval(client))
    await call_for_error(client, "request_approval", artefact=9, kind="transfer", revises=task_id)
    assert (await call_for_result(client, "claim_approval", task_id=task_id))["artefact"] == PAYMENT


async def test_review_expires(client):
    decision = await call_for_result(
        client, "request_approval", **TRANSFER, expires_in=0.2, wait_seconds=30
    )
    assert decision["outcome"] == "expired"


async def test_withdrawn_request_is_no_longer_pending(server_workspace, client):
    task_id = await request_approval(client)
    await call_for_result(client, "withdraw_request", task_id=task_id, reason="paid already")
    assert server_workspace.list_pending_reviews() == []
    assert server_workspace.get_review_status(task_id)["outcome"] == "withdrawn"


async def test_failed_run_is_not_claimed_again(server_workspace, client):
    server_workspace.approve(task_id := await request_approval(client))
    await call_for_error(client, "report_result", task_id=task_id, result="never claimed")
    await call_for_result(client, "claim_approval", task_id=task_id)
    await call_for_result(client, "report_result", task_id=task_id, error="the bank is closed")
    second_claim = await call_for_error(client, "claim_approval", task_id=task_id)
    assert "the bank is closed" in second_claim["message"]


@pytest.mark.parametrize(
    ("options", "answer_field"), [(["EUR", "USD"], "answer_option"), (None, "answer_text")]
)
async def test_question_returns_human_answer(server_workspace, client, options, answer_field):
    question = await call_for_result(
        client, "ask_question", question="Currency?", options=options, default_answer="EUR"
    )
    assert question["state"] == "pending"
    server_workspace.ana.call(
        "whisper.answer", whisper_id=question["question_id"], **{answer_field: "USD"}
    )
    answer = await call_for_result(client, "wait_for_answer", question_id=question["question_id"])
    assert (answer["answer"], answer["answered_by"]) == ("USD", "human:ana")


async def test_unanswered_question_returns_default(client):
    question = await call_for_result(
        client, "ask_question", question="Now?", default_answer="no", expires_in=1
    )
    answer = await call_for_result(client, "wait_for_answer", question_id=question["question_id"])
    assert (answer["state"], answer["answer"]) == ("lapsed", "no")


async def test_task_is_handed_off(server_workspace, client):
    billing, task_id = server_workspace.add_member("agent:billing"), await request_approval(client)
    handoff = await call_for_result(
        client, "hand_off", task_id=task_id, to=billing.uri, summary="yours"
    )
    billing.call("handoff.accept", handoff_id=handoff["handoff_id"])
    assert server_workspace.list_task_ids(assignee=billing.uri) == [task_id]


async def test_escalated_task_still_requires_review(server_workspace, client):
    senior, task_id = server_workspace.add_member("agent:senior"), await request_approval(client)
    await call_for_result(client, "escalate", task_id=task_id, to=senior.uri, reason="too large")
    decision = await call_for_result(client, "wait_for_decision", task_id=task_id, wait_seconds=0)
    assert decision["outcome"] == "pending"
    assert server_workspace.list_task_ids(assignee=senior.uri) == [decision["task_id"]]
    successor = senior.call("task.describe", task_id=decision["task_id"])
    assert successor["input"] == senior.call("task.describe", task_id=task_id)["pending_artefact"]
    assert successor["review_required"]


async def test_unsupported_question_creates_no_task(tmp_path):
    embedded_workspace = EmbeddedWorkspace(tmp_path / "chap.db")
    arguments = ["mcp", "--db", str(embedded_workspace.path), "--as", PAYER]
    async with Client(StdioServerParameters(command=CHAP, args=arguments)) as client:
        response = await client.call_tool(
            "ask_question", {"question": "Now?", "default_answer": "no"}
        )
    assert "takes no questions" in get_text(response)
    assert embedded_workspace.list_entries("task.create") == []


async def test_read_audit_paginates_newest_first(server_workspace, client):
    server_workspace.approve(task_id := await request_approval(client))
    page = await call_for_result(client, "read_audit", task_id=task_id, limit=2)
    next_page = await call_for_result(
        client, "read_audit", task_id=task_id, before_seq=page["next_seq"]
    )
    methods = [entry["envelope"]["method"] for entry in page["entries"] + next_page["entries"]]
    assert methods == ["decide.approve", "task.complete", "task.create"]


@pytest.mark.parametrize(
    ("tool", "arguments", "expected_name"),
    [
        ("request_approval", {"artefact": 1}, "kind"),
        ("request_approval", {**TRANSFER, "from": "human:ana"}, "from"),
        ("request_approval", {**TRANSFER, "reviewers": ["agent:payer"]}, "reviewers"),
        ("wait_for_decision", {"task_id": "tsk_none"}, "task"),
    ],
)
async def test_invalid_argument_is_named_in_error(
    server_workspace, client, tool, arguments, expected_name
):
    assert expected_name in (await call_for_error(client, tool, **arguments))["message"]
    assert server_workspace.list_task_ids() == []


@pytest.mark.parametrize("transport", TRANSPORTS)
async def test_unlisted_tool_cannot_be_called(server_workspace, transport):
    async with server_workspace.create_mcp_client(transport) as client:
        task_id = await request_approval(client)
        for name in ("chap.decide.approve", "decide.approve", "chap.task.describe"):
            with pytest.raises(MCPError, match="Unknown tool"):
                await client.call_tool(name, {"task_id": task_id})
    assert server_workspace.list_pending_reviews() == [task_id]


async def test_only_configured_reviewer_can_decide(server_workspace):
    ben = server_workspace.add_member("human:ben")
    async with server_workspace.create_mcp_client("url", "--reviewer", ben.uri) as client:
        task_id = await request_approval(client)
    with pytest.raises(RpcError):
        server_workspace.approve(task_id)
    ben.call("decide.approve", task_id=task_id)
    assert server_workspace.get_review_status(task_id)["decided_by"] == [ben.uri]


async def test_agent_with_key_signs_its_calls(server_workspace, tmp_path):
    run_chap("key", "new", key := tmp_path / "payer.key")
    async with server_workspace.create_mcp_client("db", "--key", key) as client:
        server_workspace.approve(task_id := await request_approval(client))
        await call_for_result(client, "wait_for_decision", task_id=task_id)
        await call_for_result(client, "claim_approval", task_id=task_id)
    calls = server_workspace.list_envelopes(task_id=task_id)
    signed = [call["method"] for call in calls if "sig" in call]
    assert signed == ["task.create", "task.complete", "task.claim"]

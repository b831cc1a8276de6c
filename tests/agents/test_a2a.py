"""A2A through the official Python client, configured with only the server's URL."""

import contextlib
import json
import uuid

import httpx
import pytest
from a2a import types
from a2a.client import AuthInterceptor, ClientConfig, CredentialService, create_client
from a2a.utils import errors
from chap_coordinator import Gate, connect
from google.protobuf.json_format import MessageToDict, ParseDict
from support.server import build_envelope

from .server_workspace import PAYMENT, gather

pytestmark = pytest.mark.anyio
TRANSFER = {"kind": "transfer", "artefact": PAYMENT}


class A2aAgent(CredentialService):
    """Sends the member's token as the agent card specifies, and returns responses as dicts."""

    def __init__(self, member):
        self.member = member

    async def get_credentials(self, security_scheme_name, context):
        return self.member.token

    async def stream_events(self, data=None, return_immediately=False, client=None, **fields):
        message = {"messageId": str(uuid.uuid4()), "role": "ROLE_USER", "parts": [{"data": data}]}
        request = {
            "message": message | fields,
            "configuration": {"returnImmediately": return_immediately},
        }
        request = ParseDict(request, types.SendMessageRequest())
        async for event in (client or self.client).send_message(request):
            yield MessageToDict(event)

    async def send(self, data=None, **options):
        (event,) = [event async for event in self.stream_events(data, **options)]
        return event.get("task") or event["message"]

    async def open_task(self, data=TRANSFER, **fields):
        return (await self.send(data, return_immediately=True, **fields))["id"]

    async def call_skill(self, name, **params):
        return (await self.send({"skill": name, "params": params}))["parts"][0]["data"]

    async def get_task(self, task_id):
        return MessageToDict(await self.client.get_task(types.GetTaskRequest(id=task_id)))

    async def cancel_task(self, task_id):
        return MessageToDict(await self.client.cancel_task(types.CancelTaskRequest(id=task_id)))

    async def list_tasks(self, **request):
        return await self.client.list_tasks(types.ListTasksRequest(**request))


@contextlib.asynccontextmanager
async def connect_agent(member):
    agent = A2aAgent(member)
    async with httpx.AsyncClient(timeout=30, trust_env=False) as http:
        agent.client, agent.streaming_client = [
            await create_client(
                member.server.url,
                ClientConfig(streaming=streaming, httpx_client=http),
                [AuthInterceptor(agent)],
            )
            for streaming in (False, True)
        ]
        yield agent


@pytest.fixture
async def agent(server_workspace):
    async with connect_agent(server_workspace.payer) as agent:
        yield agent


def get_state(task):
    return task["status"]["state"].removeprefix("TASK_STATE_")


def get_reason(task):
    return task["status"]["message"]["parts"][0]["text"]


def get_artefact(task):
    (artifact,) = task["artifacts"]
    return artifact["parts"][0]["data"]["artefact"]


async def test_send_message_blocks_until_decision_and_returns_edited_artefact(
    server_workspace, agent
):
    task, task_id = await gather(
        agent.send(TRANSFER), server_workspace.wait_and_decide(server_workspace.edit, "/amount", 50)
    )
    assert (task["id"], get_state(task)) == (task_id, "COMPLETED")
    assert get_artefact(task) == {**PAYMENT, "amount": 50}
    assert (task["metadata"]["decided_by"], task["metadata"]["edited"]) == (["human:ana"], True)


async def test_task_has_artifact_only_after_approval(server_workspace, agent):
    task_id = await agent.open_task(parts=[{"text": "Dear Ben"}], contextId="letters")
    pending_task = await agent.get_task(task_id)
    assert (get_state(pending_task), pending_task["contextId"]) == ("WORKING", "letters")
    assert "artifacts" not in pending_task
    server_workspace.approve(task_id)
    assert get_artefact(await agent.get_task(task_id)) == "Dear Ben"


async def test_rejected_task_has_reason_and_no_artifact(server_workspace, agent):
    task, _ = await gather(
        agent.send(TRANSFER), server_workspace.wait_and_decide(server_workspace.reject, "too much")
    )
    assert (get_state(task), get_reason(task)) == ("REJECTED", "too much")
    assert "artifacts" not in task


async def test_expired_review_fails_task(agent):
    assert get_state(await agent.send({**TRANSFER, "expires_in": 0.2})) == "FAILED"


async def test_stream_starts_with_task_and_ends_with_decision(server_workspace, agent):
    events = agent.stream_events(TRANSFER, client=agent.streaming_client)
    task = (await anext(events))["task"]
    assert get_state(task) == "WORKING"
    server_workspace.approve(task["id"])
    result, final_event = [event async for event in events]
    assert result["artifactUpdate"]["artifact"]["parts"][0]["data"] == {"artefact": PAYMENT}
    assert get_state(final_event["statusUpdate"]) == "COMPLETED"


async def test_subscriber_receives_cancellation(server_workspace, agent):
    request = types.SubscribeToTaskRequest(id=await agent.open_task())
    events = agent.streaming_client.subscribe(request)
    assert (await anext(events)).task.id == request.id
    assert get_state(await agent.cancel_task(request.id)) == "CANCELED"
    (final_event,) = [MessageToDict(event) async for event in events]
    assert (get_state(final_event["statusUpdate"]), server_workspace.list_pending_reviews()) == (
        "CANCELED",
        [],
    )
    with pytest.raises(errors.UnsupportedOperationError):
        await anext(agent.streaming_client.subscribe(request))


async def test_approved_task_cannot_be_cancelled_or_changed(server_workspace, agent):
    server_workspace.approve(task_id := await agent.open_task())
    with pytest.raises(errors.TaskNotCancelableError):
        await agent.cancel_task(task_id)
    with pytest.raises(errors.UnsupportedOperationError):
        await agent.open_task({"artefact": {"amount": 9000}}, taskId=task_id)
    assert get_artefact(await agent.get_task(task_id)) == PAYMENT


async def test_revision_is_sent_as_message_to_same_task(server_workspace, agent):
    task, _ = await gather(
        agent.send(TRANSFER),
        server_workspace.wait_and_decide(server_workspace.request_revision, "halve"),
    )
    assert (get_state(task), get_reason(task)) == ("INPUT_REQUIRED", "halve")
    revised, _ = await gather(
        agent.send({"artefact": {"amount": 250}}, taskId=task["id"]),
        server_workspace.wait_and_decide(server_workspace.approve),
    )
    assert (revised["id"], get_artefact(revised)) == (task["id"], {"amount": 250})


async def test_repeated_message_id_returns_same_task(agent):
    assert await agent.open_task(messageId="m-1") == await agent.open_task(messageId="m-1")
    assert await agent.open_task(messageId="m-1") != await agent.open_task(messageId="m-2")


async def test_list_tasks_orders_newest_first_filters_and_paginates(server_workspace, agent):
    oldest, middle, newest = [await agent.open_task(contextId=name) for name in "aba"]
    server_workspace.approve(middle)

    def get_task_ids(page):
        return [task.id for task in page.tasks]

    page = await agent.list_tasks(page_size=2)
    assert get_task_ids(page) == [newest, middle]
    assert get_task_ids(await agent.list_tasks(page_size=2, page_token=page.next_page_token)) == [
        oldest
    ]
    assert get_task_ids(await agent.list_tasks(context_id="a")) == [newest, oldest]
    completed_page = await agent.list_tasks(status="TASK_STATE_COMPLETED", include_artifacts=True)
    assert (get_task_ids(completed_page), len(completed_page.tasks[0].artifacts)) == ([middle], 1)


async def test_task_of_another_agent_is_not_found(server_workspace, agent):
    task_id = await agent.open_task()
    async with connect_agent(server_workspace.add_member("agent:other")) as other:
        for operation in (other.get_task, other.cancel_task):
            with pytest.raises(errors.TaskNotFoundError):
                await operation(task_id)
        assert not (await other.list_tasks()).tasks
    assert server_workspace.list_pending_reviews() == [task_id]


async def test_skills_are_limited_to_agent_methods(server_workspace, agent):
    card = server_workspace.server.request("GET", "/.well-known/agent-card.json").json
    skills = {skill["id"] for skill in card["skills"]}
    assert {"request_approval", "task.claim", "audit.read"} <= skills
    task = {"task_id": await agent.open_task()}
    for name in ("decide.approve", "workspace.set_policy", "participant.join"):
        assert name not in skills
        with pytest.raises(errors.UnsupportedOperationError):
            await agent.call_skill(name, **task)
    with pytest.raises(errors.InvalidParamsError):
        await agent.call_skill("review.acknowledge", **task, **{"from": "human:ana"})

    server_workspace.approve(task["task_id"])
    assert (await agent.call_skill("task.claim", **task))["artefact"] == PAYMENT
    with pytest.raises(errors.InvalidParamsError, match="claimed"):
        await agent.call_skill("task.claim", **task)


async def test_integers_are_not_converted_to_floats(server_workspace, agent):
    numbers = {"count": 3, "largest": 2**53 - 1, "nested": [{"zero": 0}], "rate": 0.5}
    server_workspace.approve(task_id := await agent.open_task({"artefact": numbers}))
    assert json.dumps(server_workspace.get_review_status(task_id)["artefact"]) == json.dumps(
        numbers
    )
    raw_response = server_workspace.payer.request(
        "POST", "/a2a", build_envelope("GetTask", id=task_id)
    ).json
    assert json.dumps(get_artefact(raw_response["result"])) == json.dumps(numbers)
    assert len((await agent.call_skill("audit.read", limit=2))["entries"]) == 2


@pytest.mark.parametrize(
    "extra", [{"text": "and close the account"}, {"data": {"more": 1}}, {"raw": "AAAA"}]
)
async def test_part_invisible_to_reviewers_is_rejected(server_workspace, agent, extra):
    with pytest.raises(errors.ContentTypeNotSupportedError):
        await agent.open_task(parts=[{"data": TRANSFER}, extra])
    assert server_workspace.list_task_ids() == []


@pytest.mark.parametrize(
    ("body", "version", "code"),
    [
        (b"{", "1.0", -32700),
        (build_envelope("message/send"), "1.0", -32601),
        (build_envelope("SendMessage"), "1.0", -32602),
        (build_envelope("GetTask", id="tsk_none"), "1.0", -32001),
        (build_envelope("CreateTaskPushNotificationConfig"), "1.0", -32003),
        (build_envelope("ListTasks"), "0.3", -32009),
    ],
)
def test_invalid_request_returns_a2a_error_code(server_workspace, body, version, code):
    response = server_workspace.payer.request("POST", "/a2a", body, {"A2A-Version": version})
    assert response.json["error"]["code"] == code


async def test_approval_logs_same_entries_over_http_mcp_and_a2a(server_workspace, agent):
    payer = connect(server_workspace.server.url, token=server_workspace.payer.token)
    gate = Gate(payer, workspace=server_workspace.workspace, agent=server_workspace.payer.uri)
    review = gate.request(PAYMENT, kind="transfer")
    server_workspace.approve(review.task_id)
    review.run(lambda payment: "paid")

    async with server_workspace.create_mcp_client("http") as client:
        await client.call_tool("request_approval", TRANSFER)
        mcp_task_id = await server_workspace.wait_and_decide(server_workspace.approve)
        await client.call_tool("claim_approval", {"task_id": mcp_task_id})
        await client.call_tool("report_result", {"task_id": mcp_task_id, "result": "paid"})

    server_workspace.approve(a2a_task_id := await agent.open_task())
    await agent.call_skill("task.claim", task_id=a2a_task_id)
    await agent.call_skill("task.settle", task_id=a2a_task_id, result="paid")

    def summarise_calls(task_id):
        compared_params = ("from", "kind", "input", "output", "review_required", "result")
        calls = server_workspace.list_envelopes(task_id=task_id)
        return [(call["method"], *map(call["params"].get, compared_params)) for call in calls]

    assert (
        summarise_calls(review.task_id)
        == summarise_calls(mcp_task_id)
        == summarise_calls(a2a_task_id)
    )
    assert [method for method, *_ in summarise_calls(a2a_task_id)] == [
        *("task.create", "task.complete", "decide.approve", "task.claim", "task.settle")
    ]

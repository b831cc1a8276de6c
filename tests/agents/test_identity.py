"""The connection determines the caller's identity, even when every method is exposed as a tool."""

import json

import pytest
from mcp import MCPError
from support import run_chap
from support.server import Server, build_envelope

from .server_workspace import PAYMENT, ServerWorkspace, get_text

pytestmark = pytest.mark.anyio
TRANSPORTS = ["db", "url", "http"]
ACCEPT_HEADER = {"Accept": "application/json, text/event-stream"}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("agents") / "chap.db", "--mcp-all-methods") as server:
        yield server


async def open_review(client):
    task_params = {"kind": "transfer", "input": PAYMENT, "assignee": "agent:payer"}
    created = await client.call_tool("chap.task.create", {**task_params, "review_required": True})
    task_id = created.structured_content["task_id"]
    await client.call_tool("chap.task.complete", {"task_id": task_id, "output": PAYMENT})
    return task_id


@pytest.mark.parametrize("transport", TRANSPORTS)
async def test_every_method_is_listed_under_its_dotted_name(server_workspace, transport):
    methods = json.loads(run_chap("schema").stdout)["methods"]
    async with server_workspace.create_mcp_client(transport, "--all-methods") as client:
        tools = (await client.list_tools()).tools
        assert [tool.name for tool in tools] == [f"chap.{method['name']}" for method in methods]
        server_workspace.approve(task_id := await open_review(client))
        review_status = await client.call_tool("chap.task.wait", {"task_id": task_id})
        assert review_status.structured_content["outcome"] == "approved"
        with pytest.raises(MCPError, match="Unknown tool"):
            await client.call_tool("request_approval", {"artefact": 1, "kind": "transfer"})


@pytest.mark.parametrize("transport", TRANSPORTS)
async def test_agent_cannot_approve_own_work_under_any_identity(server_workspace, transport):
    async with server_workspace.create_mcp_client(transport, "--all-methods") as client:
        task = {"task_id": await open_review(client)}
        before = server_workspace.list_envelopes()
        for method, params in [
            ("decide.approve", task),
            ("decide.approve", {**task, "from": "human:ana"}),
            ("decide.override", {**task, "from": "human:ana", "diff": [], "rationale": "fine"}),
            ("task.claim", task),
            ("participant.join", {"from": "human:eve", "type": "human"}),
            ("workspace.invite", {"uri": "human:eve"}),
            ("workspace.set_policy", {"policy": {"rules": []}}),
            ("workspace.create", {"workspace": "wsp_elsewhere"}),
        ]:
            result = await client.call_tool(f"chap.{method}", params)
            assert result.is_error, (method, get_text(result))
    assert server_workspace.list_envelopes() == before


async def test_agent_cannot_answer_own_question(server_workspace):
    async with (
        server_workspace.create_mcp_client("url") as asker,
        server_workspace.create_mcp_client("http") as client,
    ):
        question = await asker.call_tool(
            "ask_question", {"question": "Go?", "default_answer": "no"}
        )
        answer_params = {
            "whisper_id": question.structured_content["question_id"],
            "answer_text": "yes",
        }
        assert (await client.call_tool("chap.whisper.answer", answer_params)).is_error


@pytest.mark.parametrize("name", ["human:ana", "service:admin"])
def test_stdio_requires_agent_identity(server_workspace, name):
    assert (
        "is not one" in run_chap("mcp", *server_workspace.store_args, "--as", name, status=2).stderr
    )


def test_stdio_with_db_requires_as_option(server_workspace):
    assert "--as" in run_chap("mcp", *server_workspace.store_args, status=2).stderr


@pytest.mark.parametrize("identity_args", [[], ["--as", "agent:payer"]])
def test_stdio_rejects_human_token(server_workspace, identity_args):
    command = ["mcp", "--url", server_workspace.server.url, "--all-methods", *identity_args]
    assert (
        "human:ana"
        in run_chap(*command, env={"CHAP_TOKEN": server_workspace.ana.token}, status=2).stderr
    )


@pytest.mark.parametrize(("path", "method"), [("/mcp", "tools/list"), ("/a2a", "ListTasks")])
def test_endpoints_accept_only_agent_tokens(server_workspace, path, method):
    call = build_envelope(method)
    assert server_workspace.payer.request("POST", path, call, ACCEPT_HEADER).status == 200
    assert server_workspace.server.request("POST", path, call, ACCEPT_HEADER).status == 401
    assert (
        server_workspace.server.request(
            "POST", path, call, ACCEPT_HEADER, token="chap_wrong"
        ).status
        == 401
    )
    assert server_workspace.ana.request("POST", path, call, ACCEPT_HEADER).status == 403
    cross_origin_headers = {**ACCEPT_HEADER, "Origin": "https://elsewhere.example"}
    assert server_workspace.payer.request("POST", path, call, cross_origin_headers).status == 403


async def test_token_is_scoped_to_its_workspace(server_workspace):
    other = ServerWorkspace(server_workspace.server, "wsp_other")
    async with (
        other.create_mcp_client("http") as other_client,
        server_workspace.create_mcp_client("http") as client,
    ):
        task = {"task_id": await open_review(client), "workspace": server_workspace.workspace}
        assert (await other_client.call_tool("chap.task.describe", task)).is_error

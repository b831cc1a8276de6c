"""The proxy in front of the official filesystem server."""

import re

import pytest
from mcp import Client, MCPError, StdioServerParameters
from support import run_chap
from support.server import RpcError

from .server_workspace import build_filesystem_server_command, gather, get_text

pytestmark = pytest.mark.anyio


@pytest.fixture
def proxy(server_workspace, tmp_path):
    def connect(*arguments, transport="db", wait=0, directory=tmp_path, **options):
        return server_workspace.create_mcp_client(
            transport,
            "--wait",
            wait,
            *arguments,
            "--",
            *build_filesystem_server_command(directory),
            **options,
        )

    return connect


@pytest.fixture
def file_path(tmp_path):
    return tmp_path / "letter.txt"


def write_file(client, path, content="hello"):
    return client.call_tool("write_file", {"path": str(path), "content": content})


async def expect_pending(call):
    """Asserts that `call` returns a pending result, and returns its task id."""
    result = await call
    match = re.match(r"Pending \((tsk_\w+)\)", get_text(result))
    assert match and result.is_error, get_text(result)
    return match[1]


async def test_proxy_lists_upstream_tools(proxy, tmp_path):
    command, *arguments = build_filesystem_server_command(str(tmp_path))
    direct = Client(StdioServerParameters(command=command, args=arguments), mode="legacy")
    async with direct, proxy(mode="legacy") as client:
        assert client.server_info == direct.server_info
        proxied_tools, direct_tools = (
            (await client.list_tools()).tools,
            (await direct.list_tools()).tools,
        )
    # `execution` advertises a call mode that the proxy does not support.
    assert [tool.model_dump(exclude={"execution"}) for tool in proxied_tools] == [
        tool.model_dump(exclude={"execution"}) for tool in direct_tools
    ]


@pytest.mark.parametrize(("transport", "mode"), [("db", "auto"), ("url", "legacy")])
async def test_call_waits_for_approval_and_is_logged(
    server_workspace, proxy, file_path, transport, mode
):
    def approve(task_id):
        assert not file_path.exists()
        server_workspace.approve(task_id)

    async with proxy(transport=transport, mode=mode, wait=30) as client:
        result, task_id = await gather(
            write_file(client, file_path), server_workspace.wait_and_decide(approve)
        )
    assert not result.is_error
    assert file_path.read_text() == "hello"
    assert server_workspace.list_task_calls(task_id) == [
        ("task.create", "agent:payer"),
        ("task.complete", "agent:payer"),
        ("decide.approve", "human:ana"),
        ("task.claim", "agent:payer"),
        ("task.settle", "agent:payer"),
        ("task.release_key", "agent:payer"),
    ]
    review_status = server_workspace.get_review_status(task_id)
    arguments = {"path": str(file_path), "content": "hello"}
    assert review_status["artefact"] == {"tool": "write_file", "arguments": arguments}
    assert review_status["claim"]["settlement"]["result"]["content"][0]["text"] == get_text(result)


async def test_edited_arguments_run_and_are_reported_to_model(server_workspace, proxy, file_path):
    async with proxy() as client:
        task_id = await expect_pending(write_file(client, file_path))
        with pytest.raises(RpcError):
            server_workspace.edit(task_id, "/tool", "move_file")
        server_workspace.edit(task_id, "/arguments/content", "goodbye")
        result = await write_file(client, file_path)
    assert (result.is_error, file_path.read_text()) == (False, "goodbye")
    assert re.search("edited.*capped.*goodbye", get_text(result))


async def test_edit_that_violates_schema_is_not_forwarded(server_workspace, proxy, file_path):
    async with proxy() as client:
        server_workspace.edit(
            task_id := await expect_pending(write_file(client, file_path)), "/arguments/content", 5
        )
        result = await write_file(client, file_path)
    assert result.is_error and "do not fit the tool" in get_text(result)
    assert not file_path.exists()
    assert not server_workspace.get_review_status(task_id)["claim"]["settlement"]["succeeded"]


@pytest.mark.parametrize("decision", ["reject", "request_revision"])
async def test_rejection_returns_reason_and_closes_review(
    server_workspace, proxy, file_path, decision
):
    async with proxy() as client:
        getattr(server_workspace, decision)(
            task_id := await expect_pending(write_file(client, file_path)), "too curt"
        )
        result = await write_file(client, file_path)
        assert result.is_error and re.search("did not run.*too curt", get_text(result))
        assert server_workspace.list_task_ids(open=True) == []
        assert await expect_pending(write_file(client, file_path)) != task_id
    assert not file_path.exists()


async def test_revoked_approval_does_not_run(server_workspace, proxy, file_path):
    async with proxy() as client:
        server_workspace.approve(task_id := await expect_pending(write_file(client, file_path)))
        server_workspace.ana.call("decide.revoke", task_id=task_id)
        assert "did not run" in get_text(await write_file(client, file_path))
    assert not file_path.exists()


async def test_undecided_call_expires(proxy, file_path):
    async with proxy("--expires-in", 1, wait=30) as client:
        result = await write_file(client, file_path)
    assert result.is_error and "expired" in get_text(result)
    assert not file_path.exists()


async def test_retry_reuses_review_after_proxy_restart(server_workspace, proxy, file_path):
    async with proxy() as client:
        task_id = await expect_pending(write_file(client, file_path))
        reordered = client.call_tool("write_file", {"content": "hello", "path": str(file_path)})
        assert await expect_pending(reordered) == task_id
    server_workspace.approve(task_id)
    async with proxy() as client:
        assert not (await write_file(client, file_path)).is_error
    assert (file_path.read_text(), server_workspace.list_task_ids()) == ("hello", [task_id])


async def test_approval_covers_exactly_one_call(server_workspace, proxy, file_path):
    async with proxy() as client:
        server_workspace.approve(task_id := await expect_pending(write_file(client, file_path)))
        assert await expect_pending(write_file(client, file_path, "other words")) != task_id
        await write_file(client, file_path)
        file_path.unlink()
        assert await expect_pending(write_file(client, file_path)) != task_id
    assert not file_path.exists()


async def test_approval_is_scoped_to_its_upstream_server(server_workspace, proxy, tmp_path):
    staging, production = tmp_path / "staging", tmp_path / "production"
    staging.mkdir()
    production.mkdir()
    async with proxy(directory=staging) as client:
        server_workspace.approve(task_id := await expect_pending(write_file(client, "letter.txt")))
    async with proxy(directory=production) as client:
        assert await expect_pending(write_file(client, "letter.txt")) != task_id
    assert list(production.iterdir()) == []


async def test_invalid_call_opens_no_review(server_workspace, proxy, file_path):
    async with proxy() as client:
        assert "Invalid arguments" in get_text(await write_file(client, file_path, 5))
        with pytest.raises(MCPError, match="Unknown tool"):
            await client.call_tool("request_approval", {})
    assert server_workspace.list_task_ids() == []


async def test_allowed_tools_run_without_review_and_are_logged(server_workspace, proxy, file_path):
    file_path.write_text("private")
    async with proxy("--allow", "read_*,list_directory") as client:
        read = await client.call_tool("read_text_file", {"path": str(file_path)})
        assert (get_text(read), server_workspace.list_task_ids()) == ("private", [])
        await expect_pending(write_file(client, file_path))
        await expect_pending(
            client.call_tool("list_directory_with_sizes", {"path": str(file_path.parent)})
        )
    call, outcome = (
        note["params"]["body"] for note in server_workspace.list_envelopes("audit.note")
    )
    assert (call["tool"], call["arguments"]) == ("read_text_file", {"path": str(file_path)})
    assert (outcome["failed"], outcome["result_digest"][:7]) == (False, "sha256:")
    assert "private" not in str(outcome)


async def test_policy_selects_reviewers_by_tool_and_arguments(
    server_workspace, proxy, file_path, tmp_path
):
    ben, env_file = server_workspace.add_member("human:ben"), tmp_path / "prod.env"
    condition = "artefact.arguments.path.endsWith('.env')"
    rules = [
        {"kind": "write_file", "when": condition, "reviewers": [ben.uri]},
        {"kind": "write_*", "reviewers": [server_workspace.ana.uri]},
    ]
    server_workspace.ana.call("workspace.set_policy", policy={"rules": rules})
    async with proxy() as client:
        for path, other_reviewer, reviewer in [
            (env_file, server_workspace.ana, ben),
            (file_path, ben, server_workspace.ana),
        ]:
            task_id = await expect_pending(write_file(client, path))
            with pytest.raises(RpcError):
                other_reviewer.call("decide.approve", task_id=task_id)
            reviewer.call("decide.approve", task_id=task_id)
            await write_file(client, path)
            assert path.exists()
        unmatched_result = await client.call_tool(
            "create_directory", {"path": str(tmp_path / "new")}
        )
    assert unmatched_result.is_error and "CHAP refused" in get_text(unmatched_result)
    assert not (tmp_path / "new").exists()


def test_upstream_start_failure_names_command(server_workspace, tmp_path):
    command = [
        "mcp",
        *server_workspace.store_args,
        "--as",
        "agent:payer",
        "--",
        tmp_path / "absent",
    ]
    assert "absent" in run_chap(*command, status=1).stderr

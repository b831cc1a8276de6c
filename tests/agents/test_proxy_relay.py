"""The proxy in front of an upstream server that is slow, sends notifications and crashes."""

import contextlib
import re
import subprocess
import sys
from pathlib import Path

import anyio
import pytest
from mcp import MCPError
from mcp.types import PromptReference

from .server_workspace import gather, get_text, wait_until_async

pytestmark = pytest.mark.anyio
MOCK_SERVER_COMMAND = [sys.executable, str(Path(__file__).with_name("mock_mcp_server.py"))]


class MockServer:
    def __init__(self, journal):
        self.journal = journal
        self.stdio_args = ["--", *MOCK_SERVER_COMMAND, journal]

    def list_runs(self):
        return self.journal.read_text().splitlines()


@contextlib.contextmanager
def start_mock_server(journal):
    mock_server = MockServer(journal)
    command = [*MOCK_SERVER_COMMAND, mock_server.journal, "--http"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        mock_server.http_args = ["--upstream", process.stdout.readline().strip()]
        try:
            yield mock_server
        finally:
            process.kill()


@pytest.fixture(scope="module")
def shared_mock_server(tmp_path_factory):
    with start_mock_server(tmp_path_factory.mktemp("mock_server") / "journal") as mock_server:
        yield mock_server


@pytest.fixture
def mock_server(shared_mock_server):
    shared_mock_server.journal.write_text("")
    return shared_mock_server


@pytest.mark.parametrize("mode", ["auto", "legacy"])
@pytest.mark.parametrize("upstream_args", ["stdio_args", "http_args"])
async def test_requests_other_than_tool_calls_pass_through(
    server_workspace, mock_server, upstream_args, mode
):
    async with server_workspace.create_mcp_client(
        "db", *getattr(mock_server, upstream_args), mode=mode
    ) as client:
        assert client.instructions == "Mock server instructions."
        (resource,) = (await client.list_resources()).resources
        assert (await client.read_resource(resource.uri)).contents[0].text == "Measure twice."
        (template,) = (await client.list_resource_templates()).resource_templates
        person = await client.read_resource(template.uri_template.format(name="ben"))
        assert person.contents[0].text == "ben works here."
        with pytest.raises(MCPError, match="notes://none"):
            await client.read_resource("notes://none")

        (prompt,) = (await client.list_prompts()).prompts
        greeting = await client.get_prompt(prompt.name, {"name": "Ana"})
        assert greeting.messages[0].content.text == "Greet Ana."
        reference = PromptReference(name=prompt.name)
        completed = await client.complete(reference, {"name": "name", "value": "A"})
        assert completed.completion.values == ["Ana"]
        assert server_workspace.list_task_ids() == []

        result, _ = await gather(
            client.call_tool("pay", {"amount": 5}),
            server_workspace.wait_and_decide(server_workspace.approve),
        )
    assert (result.structured_content, mock_server.list_runs()) == ({"result": 5}, ["pay 5"])


@pytest.mark.parametrize("mode", ["auto", "legacy"])
@pytest.mark.parametrize("upstream_args", ["stdio_args", "http_args"])
async def test_all_progress_notifications_arrive_in_order(
    server_workspace, mock_server, upstream_args, mode
):
    steps = []

    async def record_progress(progress, total, message):
        steps.append(progress)

    async with server_workspace.create_mcp_client(
        "db", *getattr(mock_server, upstream_args), mode=mode
    ) as client:
        count_call = client.call_tool("count", {"to": 20}, progress_callback=record_progress)
        await gather(count_call, server_workspace.wait_and_decide(server_workspace.approve))
    assert steps == list(range(1, 21))


@pytest.mark.filterwarnings("ignore::mcp.MCPDeprecationWarning")
async def test_notifications_reach_legacy_client(server_workspace, mock_server):
    notifications = set()

    async def record_notification(message):
        notifications.add(message.method)

    arguments = ["db", "--allow", "announce", *mock_server.stdio_args]
    async with server_workspace.create_mcp_client(
        *arguments, mode="legacy", message_handler=record_notification
    ) as client:
        await client.subscribe_resource("notes://rules")
        await client.call_tool("announce")
        await wait_until_async(lambda: len(notifications) == 4)
    list_changes = {
        f"notifications/{name}/list_changed" for name in ("tools", "resources", "prompts")
    }
    assert notifications == {*list_changes, "notifications/resources/updated"}


async def test_notifications_reach_listening_client(server_workspace, mock_server):
    async with (
        server_workspace.create_mcp_client(
            "db", "--allow", "announce", *mock_server.stdio_args
        ) as client,
        client.listen(
            prompts_list_changed=True, resource_subscriptions=["notes://rules"]
        ) as events,
    ):
        await client.call_tool("announce")
        with anyio.fail_after(10):
            notifications = {type(await anext(events)).__name__ for _ in range(2)}
    assert notifications == {"PromptsListChanged", "ResourceUpdated"}


async def test_parallel_identical_calls_run_once(server_workspace, mock_server):
    async with server_workspace.create_mcp_client("db", *mock_server.http_args) as client:

        async def approve_after_all_calls_start():
            await wait_until_async(server_workspace.list_pending_reviews)
            await anyio.sleep(1)
            await server_workspace.wait_and_decide(server_workspace.approve)

        calls = [client.call_tool("pay", {"amount": 7}) for _ in range(6)]
        *results, _ = await gather(*calls, approve_after_all_calls_start())
    assert [result.structured_content for result in results] == [{"result": 7}] * 6
    assert (mock_server.list_runs(), len(server_workspace.list_task_ids())) == (["pay 7"], 1)


async def test_proxies_sharing_review_run_it_once(server_workspace, mock_server):
    arguments = ["--wait", 0, *mock_server.http_args]
    async with (
        server_workspace.create_mcp_client("db", *arguments) as first_client,
        server_workspace.create_mcp_client("url", *arguments) as second_client,
    ):
        await gather(
            *(client.call_tool("pay", {"amount": 7}) for client in (first_client, second_client))
        )
        await server_workspace.wait_and_decide(server_workspace.approve)
        await gather(
            *(client.call_tool("pay", {"amount": 7}) for client in (first_client, second_client))
        )
    assert mock_server.list_runs() == ["pay 7"]


async def test_tool_error_is_returned_and_logged(server_workspace, mock_server):
    async with server_workspace.create_mcp_client("db", *mock_server.http_args) as client:
        result, task_id = await gather(
            client.call_tool("pay", {"amount": -1}),
            server_workspace.wait_and_decide(server_workspace.approve),
        )
    assert result.is_error and "the bank refuses" in get_text(result)
    assert (
        "the bank refuses"
        in server_workspace.get_review_status(task_id)["claim"]["settlement"]["error"]
    )


async def test_unsafe_integer_is_rejected_not_rounded(server_workspace, mock_server):
    amount = 2**60 + 1
    async with server_workspace.create_mcp_client(
        "db", "--allow", "pay", *mock_server.http_args
    ) as client:
        result = await client.call_tool("pay", {"amount": amount})
    assert result.is_error and "safe-integer" in get_text(result)
    assert mock_server.list_runs() == []


async def test_slow_tool_returns_pending_and_retry_returns_result(
    server_workspace, mock_server, tmp_path
):
    flag_file = tmp_path / "flag"
    async with server_workspace.create_mcp_client(
        "db", "--wait", 0, *mock_server.http_args
    ) as client:
        await client.call_tool("slow", {"until": str(flag_file)})
        await server_workspace.wait_and_decide(server_workspace.approve)
        assert "still running" in get_text(
            await client.call_tool("slow", {"until": str(flag_file)})
        )
        flag_file.touch()
        assert get_text(await client.call_tool("slow", {"until": str(flag_file)})) == "done"
    assert mock_server.list_runs() == ["started", "finished"]


async def cancel_call(client, tool, arguments, condition):
    async with anyio.create_task_group() as group:
        group.start_soon(client.call_tool, tool, arguments)
        await wait_until_async(condition)
        group.cancel_scope.cancel()
    # A response to a later request shows that the proxy has read the cancellation.
    await client.list_prompts()


async def test_cancelled_call_does_not_run_after_approval(server_workspace, mock_server):
    async with server_workspace.create_mcp_client("db", *mock_server.http_args) as client:
        await cancel_call(
            client, "pay", {"amount": 3}, condition=server_workspace.list_pending_reviews
        )
        await server_workspace.wait_and_decide(server_workspace.approve)
        await anyio.sleep(0.5)
        assert mock_server.list_runs() == []
        await client.call_tool("pay", {"amount": 3})
    assert (mock_server.list_runs(), len(server_workspace.list_task_ids())) == (["pay 3"], 1)


async def test_approved_run_continues_after_call_is_cancelled(
    server_workspace, mock_server, tmp_path
):
    flag_file = tmp_path / "flag"
    async with server_workspace.create_mcp_client("db", *mock_server.http_args) as client:
        call = cancel_call(
            client, "slow", {"until": str(flag_file)}, condition=mock_server.list_runs
        )
        await gather(call, server_workspace.wait_and_decide(server_workspace.approve))
        flag_file.touch()
        await wait_until_async(lambda: server_workspace.list_envelopes("task.settle"))
        assert get_text(await client.call_tool("slow", {"until": str(flag_file)})) == "done"
    assert mock_server.list_runs() == ["started", "finished"]


async def test_cancellation_of_allowed_call_reaches_upstream(
    server_workspace, mock_server, tmp_path
):
    async with server_workspace.create_mcp_client(
        "db", "--allow", "slow", *mock_server.stdio_args
    ) as client:
        await cancel_call(
            client, "slow", {"until": str(tmp_path / "never")}, condition=mock_server.list_runs
        )
        await wait_until_async(lambda: mock_server.list_runs() == ["started", "cancelled"])
        await wait_until_async(lambda: len(server_workspace.list_envelopes("audit.note")) == 2)
    assert server_workspace.list_envelopes("audit.note")[1]["params"]["body"]["failed"]


async def test_upstream_crash_leaves_claim_unsettled_and_is_not_retried(
    server_workspace, mock_server
):
    arguments = ["db", "--wait", 0, *mock_server.stdio_args]
    async with server_workspace.create_mcp_client(*arguments) as client:
        await client.call_tool("crash")
        task_id = await server_workspace.wait_and_decide(server_workspace.approve)
        # The proxy exits with its upstream server, possibly before it responds.
        with contextlib.suppress(MCPError):
            assert (await client.call_tool("crash")).is_error
    assert "settlement" not in server_workspace.get_review_status(task_id)["claim"]

    async with server_workspace.create_mcp_client(*arguments) as client:
        assert "not run again" in get_text(await client.call_tool("crash"))
        server_workspace.ana.call(
            "task.resolve", task_id=task_id, succeeded=False, note="nothing was cut"
        )
        assert "nothing was cut" in get_text(await client.call_tool("crash"))
    assert (mock_server.list_runs(), server_workspace.list_task_ids()) == (["crash"], [task_id])


async def test_upstream_receives_upstream_token_and_not_agent_token(server_workspace, mock_server):
    arguments, env = (
        ["url", "--allow", "get_environment"],
        {"CHAP_UPSTREAM_TOKEN": "upstream-token"},
    )
    async with server_workspace.create_mcp_client(
        *arguments, *mock_server.stdio_args, env=env
    ) as client:
        assert (await client.call_tool("get_environment")).structured_content == {}
    async with server_workspace.create_mcp_client(
        *arguments, *mock_server.http_args, env=env
    ) as client:
        headers = (await client.call_tool("get_environment")).structured_content
    assert headers["authorization"] == "Bearer upstream-token"


async def test_http_upstream_crash_leaves_claim_unsettled(server_workspace, tmp_path):
    with start_mock_server(tmp_path / "journal") as mock_server:
        async with server_workspace.create_mcp_client(
            "db", "--wait", 0, *mock_server.http_args
        ) as client:
            await client.call_tool("crash")
            task_id = await server_workspace.wait_and_decide(server_workspace.approve)
            assert "may have run" in get_text(await client.call_tool("crash"))
    assert "settlement" not in server_workspace.get_review_status(task_id)["claim"]


async def test_proxy_killed_during_run_does_not_run_again(server_workspace, mock_server):
    arguments = ["db", "--wait", 0, *mock_server.stdio_args]
    async with server_workspace.create_mcp_client(*arguments) as client:
        await client.call_tool("kill_proxy")
        await server_workspace.wait_and_decide(server_workspace.approve)
        with pytest.raises(MCPError):
            await client.call_tool("kill_proxy")
    async with server_workspace.create_mcp_client(*arguments) as client:
        assert "not run again" in get_text(await client.call_tool("kill_proxy"))
    assert mock_server.list_runs() == ["kill_proxy"]


async def test_secrets_in_upstream_command_are_not_logged(server_workspace, mock_server):
    secrets = [
        *("--api-key", "hidden1", "--token=hidden2", "API_KEY=hidden3"),
        *("postgresql://ana:hidden4@db.example/shop", "https://api.example/mcp?key=hidden5"),
        *("--header", "Authorization: Bearer hidden6", "--header", "X-Api-Key: hidden7"),
    ]
    async with server_workspace.create_mcp_client(
        "db", "--wait", 0, *mock_server.stdio_args, *secrets
    ) as client:
        await client.call_tool("pay", {"amount": 1})
    (created,) = server_workspace.list_envelopes("task.create")
    assert "mcp_server" in created["params"]["routing_hints"]
    assert re.findall(r"hidden\d", str(created)) == []

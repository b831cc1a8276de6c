"""Runs the examples in docs/mcp.md and docs/a2a.md, with only paths and ports changed."""

import json
import os
import re
import sys

import anyio
import httpx2
import pytest
import tomllib
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client
from support import CHAP, run_chap
from support.doc_examples import DEFAULT_SERVER_URL, list_code_blocks

from .server_workspace import build_filesystem_server_command, gather, get_text

pytestmark = pytest.mark.anyio
NPX_COMMAND = '"npx", "-y", "@modelcontextprotocol/server-filesystem", "/home/ana/notes"'


async def test_stdio_config_and_policy_work_on_new_store(tmp_path):
    config, _, policy = list_code_blocks("docs/mcp.md", "json")
    (notes := tmp_path / "notes").mkdir()
    config = config.replace(
        NPX_COMMAND, json.dumps(build_filesystem_server_command(str(notes)))[1:-1]
    )
    entries = json.loads(config.replace("/home/ana", str(tmp_path)))["mcpServers"]
    sign_off_client, filesystem_client = (
        Client(StdioServerParameters(command=CHAP, args=entries[name]["args"]))
        for name in ("chap", "files")
    )
    store_args = ["--db", tmp_path / "chap.db"]

    def list_open_task_ids():
        return re.findall(r"tsk_\w+", run_chap("inbox", *store_args, "--as", "human:ana").stdout)

    async def approve():
        while not (task_ids := list_open_task_ids()):
            await anyio.sleep(0.05)
        run_chap("approve", task_ids[0], "--yes", *store_args, "--as", "human:ana")

    async with sign_off_client, filesystem_client:
        (tmp_path / "policy.json").write_text(policy)
        run_chap("policy", tmp_path / "policy.json", *store_args)
        await gather(
            filesystem_client.call_tool("write_file", {"path": "a", "content": "hi"}), approve()
        )
        assert get_text(await filesystem_client.call_tool("read_text_file", {"path": "a"})) == "hi"
        requested = await sign_off_client.call_tool(
            "request_approval", {"artefact": 1, "kind": "count"}
        )
    assert set(list_open_task_ids()) == {requested.structured_content["task_id"]}


async def test_http_config_connects(server_workspace):
    config = list_code_blocks("docs/mcp.md", "json")[1].replace(
        "${CHAP_TOKEN}", server_workspace.payer.token
    )
    entry = json.loads(config)["mcpServers"]["chap"]
    (codex_config,) = list_code_blocks("docs/mcp.md", "toml")
    expected_entry = {"url": entry["url"], "bearer_token_env_var": "CHAP_TOKEN"}
    assert tomllib.loads(codex_config) == {"mcp_servers": {"chap": expected_entry}}
    url = entry["url"].replace(DEFAULT_SERVER_URL, server_workspace.server.url)
    async with (
        httpx2.AsyncClient(headers=entry["headers"]) as http,
        Client(streamable_http_client(url, http_client=http)) as client,
    ):
        assert not (await client.call_tool("read_audit")).is_error


async def test_a2a_example_runs(server_workspace):
    (code,) = list_code_blocks("docs/a2a.md", "python")
    command = [sys.executable, "-c", code.replace(DEFAULT_SERVER_URL, server_workspace.server.url)]
    process_result, task_id = await gather(
        anyio.run_process(command, env={**os.environ, "CHAP_TOKEN": server_workspace.payer.token}),
        server_workspace.wait_and_decide(server_workspace.approve),
    )
    assert b"acct-9" in process_result.stdout
    assert server_workspace.get_review_status(task_id)["claim"]["settlement"]["result"] == "paid"

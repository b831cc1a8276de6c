"""The official TypeScript client for MCP, and the JavaScript one for A2A."""

import pytest

from .server_workspace import LATEST_MCP_VERSION, build_filesystem_server_command

LEGACY_MCP_VERSIONS = ["2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"]
CASES = [
    (transport, version)
    for transport in ("db", "http")
    for version in (LATEST_MCP_VERSION, *LEGACY_MCP_VERSIONS)
]


@pytest.mark.parametrize(("transport", "version"), [*CASES, ("url", LATEST_MCP_VERSION)])
def test_approval_over_mcp(server_workspace, transport, version):
    launch = None if transport == "http" else server_workspace.build_launch_options(transport)
    responses = server_workspace.run_script("mcp.js", version=version, launch=launch)
    assert (responses["version"], len(responses["tools"])) == (version, 10)
    assert responses["decision"]["outcome"] == "approved"
    assert responses["claim"]["artefact"] == {"amount": 50}
    assert responses["unlistedToolError"] == -32602
    assert (
        server_workspace.get_review_status(responses["claim"]["task_id"])["claim"]["settlement"][
            "result"
        ]
        == "paid"
    )


@pytest.mark.parametrize("version", [LATEST_MCP_VERSION, "2025-06-18"])
def test_approval_through_proxy(server_workspace, tmp_path, version):
    file_path = tmp_path / "letter.txt"
    responses = server_workspace.run_script(
        "mcp.js",
        version=version,
        launch=server_workspace.build_launch_options(
            "db", "--wait", 0, "--", *build_filesystem_server_command(tmp_path)
        ),
        proxied={"path": str(file_path), "content": "hello"},
    )
    assert responses["version"] == version
    assert responses["first"]["isError"] and not responses["second"].get("isError")
    assert file_path.read_text() == "goodbye"


def test_each_a2a_call_type(server_workspace):
    responses = server_workspace.run_script("a2a.js")
    assert responses["blocked"] == responses["fetched"]
    assert responses["blocked"]["artifacts"][0]["parts"][0]["data"] == {"artefact": {"amount": 50}}
    assert responses["claimed"]["parts"][0]["data"]["artefact"] == {"amount": 50}

    _, revision_event = responses["streamed"]
    assert revision_event["statusUpdate"]["status"]["state"] == "TASK_STATE_INPUT_REQUIRED"
    _, result, final_event = responses["subscribed"]
    assert result["artifactUpdate"]["artifact"]["parts"][0]["data"]["artefact"] == {"amount": 250}
    assert final_event["statusUpdate"]["status"]["state"] == "TASK_STATE_COMPLETED"

    states = [task["status"]["state"] for task in responses["listed"]["tasks"]]
    assert states == ["TASK_STATE_CANCELED", "TASK_STATE_COMPLETED", "TASK_STATE_COMPLETED"]
    assert responses["cancelled"]["id"] == responses["listed"]["tasks"][0]["id"]

"""The session commands, in a pipe and on a terminal."""

import base64
import contextlib
import hashlib
import json
import os
import pty
import subprocess
import threading
from datetime import datetime
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
from google.protobuf.json_format import ParseDict
from hooks.agent import SESSION_ID, MockAgent, wait_for_exit
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from support import CHAP, find_reference_python, require_dependency


@pytest.fixture(scope="module")
def recorded_agent(tmp_path_factory):
    """An ended session, then an open one with a denial, a failure and two levels of subagents."""
    agent = MockAgent(tmp_path_factory.mktemp("recorded")).install()
    agent.run_post_tool_hook("ls", session_id="earlier")
    agent.run_recording_hook("Stop", session_id="earlier")
    agent.run_recording_hook("SessionEnd", session_id="earlier")
    agent.assert_allowed("ls", tool_use_id="ls")
    agent.run_post_tool_hook("ls", tool_use_id="ls", duration_ms=12)
    agent.assert_denied("rm -rf /")
    agent.run_recording_hook("PostToolUseFailure", "make", error="No rule to make target")
    agent.run_post_tool_hook({"pattern": "x"}, tool_name="Grep", agent_id="inner")
    agent.run_post_tool_hook(
        {"prompt": "search"}, {"agentId": "inner"}, tool_name="Agent", agent_id="outer"
    )
    agent.run_post_tool_hook({"prompt": "explore"}, {"agentId": "outer"}, tool_name="Agent")
    agent.run_recording_hook("Stop")
    return agent


@pytest.fixture
def collector():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            server.requests.append((self.path, self.headers["Content-Type"], json.loads(body)))
            self.send_response(server.status)
            self.end_headers()
            self.wfile.write(b"{}")

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.status = [], 200
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def run_on_terminal(agent, *arguments):
    primary_fd, secondary_fd = pty.openpty()
    process, output = agent.popen([CHAP, "session", *arguments], stdout=secondary_fd), b""
    os.close(secondary_fd)
    with contextlib.suppress(OSError):
        while chunk := os.read(primary_fd, 4096):
            output += chunk
    os.close(primary_fd)
    assert wait_for_exit(process).returncode == 0
    return output.decode().splitlines()


def parse_spans(request):
    """OTLP's JSON is protobuf's, except that ids are in hex. An unknown field is an error."""

    def with_base64_ids(members):
        for name in members.keys() & {"traceId", "spanId", "parentSpanId"}:
            members[name] = base64.b64encode(bytes.fromhex(members[name])).decode()
        return members

    document = json.loads(json.dumps(request), object_hook=with_base64_ids)
    (resource,) = ParseDict(document, ExportTraceServiceRequest()).resource_spans
    return resource.scope_spans[0].spans


def test_sessions_are_listed_once_newest_first(recorded_agent):
    fields = ("session_id", "ended", "tool_count", "blocked_count")
    rows = [
        tuple(row[name] for name in fields)
        for row in recorded_agent.run_chap_json("session", "list")
    ]
    assert rows == [(SESSION_ID, False, 5, 1), ("earlier", True, 1, 0)]
    assert len(recorded_agent.run_chap_json("session", "list", "--limit", 1)) == 1
    heading, first, second = run_on_terminal(recorded_agent, "list")
    assert heading.startswith("SESSION") and "ended" in second
    assert first.split()[2:] == ["open", "5", "1", str(recorded_agent.project)]


def test_listing_without_sessions_creates_no_files(unhooked_agent):
    assert unhooked_agent.run_chap_json("session", "list") == []
    assert run_on_terminal(unhooked_agent, "list") == ["No sessions yet."]
    unhooked_agent.run_chap("session", "list", "--store", "mistyped.db", status=1)
    assert [*unhooked_agent.home.iterdir(), *unhooked_agent.project.iterdir()] == []


def test_tree_nests_subagents(recorded_agent):
    def summarise_tree(tree):
        return tree["session_id"], tree["tool_count"], [*map(summarise_tree, tree["children"])]

    tree = recorded_agent.run_chap_json("session", "tree", SESSION_ID)
    assert summarise_tree(tree) == (SESSION_ID, 3, [("outer", 1, [("inner", 1, [])])])
    assert run_on_terminal(recorded_agent, "tree", SESSION_ID) == [
        f"{SESSION_ID}: 2 requested, 3 ran",
        "  outer: 0 requested, 1 ran",
        "    inner: 0 requested, 1 ran",
    ]


def test_autonomy_report_lists_gate_decisions(recorded_agent):
    report = recorded_agent.run_chap_json("session", "autonomy-report", SESSION_ID)
    assert [event["payload"]["blocked"] for event in report["events"]] == [False, True]
    allowed, denied, total = run_on_terminal(recorded_agent, "autonomy-report", SESSION_ID)
    assert (allowed.split()[1], denied.split()[1]) == ("allowed", "denied")
    assert total == "2 decisions, 0 waiting for a person"
    recorded_agent.run_chap("session", "autonomy-report", "earlier", status=1)


@pytest.mark.parametrize(
    "subcommand", [["list"], ["tree", SESSION_ID], ["autonomy-report", SESSION_ID]]
)
def test_json_flag_overrides_terminal_format(recorded_agent, subcommand):
    assert json.loads(
        "".join(run_on_terminal(recorded_agent, *subcommand, "--json"))
    ) == recorded_agent.run_chap_json("session", *subcommand)


@pytest.mark.parametrize(
    "subcommand", [["tree"], ["autonomy-report"], ["export"], ["otel", "--dry-run"]]
)
def test_unknown_session_is_reported(recorded_agent, subcommand):
    assert (
        "mistyped" in recorded_agent.run_chap("session", *subcommand, "mistyped", status=1).stderr
    )


def test_terminal_output_escapes_control_characters(agent):
    name = "a\x1b[2Jb"
    agent.assert_allowed(name, session_id=name, agent_id=name + "c", tool_name=name)
    for subcommand in (["list"], ["tree", name], ["autonomy-report", name]):
        output = "".join(run_on_terminal(agent, *subcommand))
        assert "[2Jb" in output and "\x1b" not in output


def test_export_verifies_unless_modified(recorded_agent, tmp_path):
    path, bundle = (
        tmp_path / "bundle.json",
        recorded_agent.run_chap("session", "export", SESSION_ID).stdout,
    )
    path.write_text(bundle)
    recorded_agent.run_chap("verify", path)
    path.write_text(bundle.replace("explore", "explode"))
    recorded_agent.run_chap("verify", path, status=1)


def test_reference_host_verifies_export(recorded_agent):
    script = (
        "import json, sys; from chp_core.signing import verify_bundle;"
        "print(verify_bundle(json.load(sys.stdin)).valid)"
    )
    bundle = recorded_agent.run_chap("session", "export", SESSION_ID).stdout
    command = [find_reference_python(), "-I", "-c", script]
    assert (
        subprocess.check_output(command, input=bundle, text=True, env=recorded_agent.env)
        == "True\n"
    )


def test_session_is_exported_as_valid_otlp(recorded_agent, collector):
    summary = recorded_agent.run_chap_json(
        "session", "otel", SESSION_ID, "--endpoint", collector.url
    )
    ((path, content_type, request),) = collector.requests
    assert (path, content_type) == ("/v1/traces", "application/json")
    assert request == recorded_agent.run_chap_json("session", "otel", SESSION_ID, "--dry-run")
    spans, events = parse_spans(request), recorded_agent.list_events()
    assert summary == {"exported": len(spans), "endpoint": collector.url + path, "status": 200}

    invocations = dict.fromkeys(event["invocation_id"] for event in events)
    span_ids = [hashlib.sha256(name.encode()).digest()[:8] for name in invocations]
    assert [span.span_id for span in spans] == span_ids
    assert {span.trace_id for span in spans} == {hashlib.sha256(SESSION_ID.encode()).digest()[:16]}
    allowed, denied, failed, *_ = spans
    assert [event.name for event in allowed.events] == ["tool_use_requested", "tool_use"]
    started = datetime.fromisoformat(events[0]["timestamp"]).timestamp()
    assert allowed.start_time_unix_nano / 1e9 == pytest.approx(started, abs=1e-5)
    assert allowed.start_time_unix_nano < allowed.end_time_unix_nano
    assert [span.status.code for span in (allowed, denied, failed)] == [1, 2, 2]
    assert failed.status.message == "No rule to make target"


def test_custom_endpoint_path_is_preserved(recorded_agent, collector):
    (line,) = run_on_terminal(
        recorded_agent, "otel", "earlier", "--endpoint", collector.url + "/own"
    )
    assert line == f"Sent 3 spans to {collector.url}/own"
    assert collector.requests[0][0] == "/own"


def test_collector_error_fails_command(recorded_agent, collector):
    collector.status = 503
    process_result = recorded_agent.run_chap(
        "session", "otel", SESSION_ID, "--endpoint", collector.url, status=1
    )
    assert "503" in process_result.stderr


def test_published_terminal_example_runs_through_chp(unhooked_agent, collector):
    """Runs the example as published, except for the collector's port."""
    directory = Path(CHAP).parent
    require_dependency((directory / "chp").exists(), "the chp command (adapters/capability-host)")
    unhooked_agent.env["PATH"] = f"{directory}:{unhooked_agent.env['PATH']}"

    def run_line(line):
        return unhooked_agent.run_chap(*line.split()[1:], program=line.split()[0]).stdout

    assert "Hooks registered for Claude Code" in run_line("chp hooks install")
    assert CHAP + " hook" in unhooked_agent.settings_path.read_text()
    for tool in ("Bash", "Read", "Edit", "Write", "WebFetch"):
        unhooked_agent.assert_allowed({}, tool_name=tool, tool_use_id=tool)
        unhooked_agent.run_post_tool_hook({}, tool_name=tool, tool_use_id=tool)
    assert unhooked_agent.store_path.exists()
    assert json.loads(run_line("chp session list"))[0]["session_id"] == SESSION_ID
    assert json.loads(run_line(f"chp session tree {SESSION_ID}"))["tool_count"] == 5
    assert (
        json.loads(run_line(f"chp session autonomy-report {SESSION_ID}"))["autonomy_event_count"]
        == 5
    )
    run_line(f"chp session otel {SESSION_ID} --endpoint {collector.url}")
    assert [span.name for span in parse_spans(collector.requests[0][2])] == [
        f"claude_code.{name}" for name in ("bash", "read", "edit", "write", "web_fetch")
    ]

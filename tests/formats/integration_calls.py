"""One call through each integration's public API, shared by the corpus writer and the tests.

Each function requests the payment of `call.invoice` without waiting for a decision, and appends
the invoice to `call.paid_invoices` if the action runs. Frozen keys are derived from the names and
values here, so changing one makes the tests fail without any change in the product.
"""

import asyncio
import contextlib
import dataclasses
import datetime
import json
import os
import subprocess
import sys
import tempfile
from decimal import Decimal
from pathlib import Path

from chap_coordinator import Gate, NotApproved
from chap_gate_langgraph import gated_tool_node
from chap_gate_pydantic_ai import GatedToolset
from chap_llama_index import ChapHitlBridge
from chp_core import LocalCapabilityHost, capability
from formats.corpus import ANA, open_coordinator
from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from mcp import Client, StdioServerParameters
from pydantic_ai import Agent, DeferredToolRequests, FunctionToolset
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel
from support import CHAP, ROOT, find_program
from support.server import Server, build_envelope
from workflows.events import HumanResponseEvent, InputRequiredEvent

GATE_WORKSPACE, EVIDENCE_WORKSPACE = "wsp_integrations", "wsp_evidence"
HOOK_POLICY = {
    "block_patterns": [
        {"capability_id": "*", "payload_pattern": "pay", "decision": "requires_approval"}
    ]
}


@dataclasses.dataclass
class IntegrationCall:
    integration: str
    location: str
    invoice: str
    manifest: dict
    paid_invoices: list = dataclasses.field(default_factory=list)

    @property
    def agent(self):
        return f"agent:{self.integration}"

    @property
    def payment(self):
        return {"invoice": self.invoice, "amount": 49.5}

    def record_payment(self, invoice):
        self.paid_invoices.append(invoice)
        return "paid"

    def create_tool(self):
        def pay(invoice: str, amount: float) -> str:
            """Pays an invoice."""
            return self.record_payment(invoice)

        return pay

    @contextlib.contextmanager
    def open_gate(self):
        with open_coordinator(self.location) as coordinator, contextlib.suppress(NotApproved):
            yield Gate(coordinator, workspace=GATE_WORKSPACE, agent=self.agent, reviewers=[ANA])


@dataclasses.dataclass
class Payee:
    account: str
    due_date: datetime.date


def call_python_guard(call):
    with call.open_gate() as gate:

        @gate.guard(key="invoice", timeout=0, exclude=["connection"])
        def pay(invoice: str, amount: Decimal, payee: Payee, connection, currency="EUR") -> str:
            return call.record_payment(invoice)

        pay(call.invoice, Decimal("49.50"), Payee("acct-9", datetime.date(2027, 1, 31)), object())


def call_python_guard_async(call):
    """Its key is not a string, so the stored key is canonical JSON."""
    with call.open_gate() as gate:

        @gate.guard(kind="transfer", key=lambda invoice, amount: (invoice, amount), timeout=0)
        async def pay(invoice: str, amount: float) -> str:
            return call.record_payment(invoice)

        asyncio.run(pay(**call.payment))


def call_python_guard_method(call):
    with call.open_gate() as gate:

        class Account:
            def __init__(self, account_id):
                self.account_id = account_id

            @gate.guard(key="invoice", timeout=0)
            def pay(self, invoice: str, amount: float) -> str:
                return call.record_payment(invoice)

        Account("acct-1").pay(**call.payment)


def call_python_host(call):
    autonomy = {"tier": "approval_required"}

    @capability(id="payments.pay", version="1.0.0", description="Pays.", autonomy=autonomy)
    def pay(invoice: str, amount: float, password: str):
        return call.record_payment(invoice)

    with open_coordinator(call.location) as coordinator:
        host = LocalCapabilityHost("python-shop", store=coordinator, reviewers=[ANA])
        host.register(pay)
        # The review shows a placeholder for `password`, but its key covers the value.
        payload = {**call.payment, "password": "test-password"}
        host.invoke("payments.pay", payload, correlation_id="python-host")


def call_llama_index(call):
    async def run_step(bridge):
        review = await bridge.open_review(InputRequiredEvent(**call.payment), key=call.invoice)
        response = await bridge.await_response(review.task_id, timeout=0)
        await bridge.run_approved(response, lambda payment: call.record_payment(payment["invoice"]))

    with open_coordinator(call.location) as coordinator, contextlib.suppress(TimeoutError):
        asyncio.run(run_step(ChapHitlBridge(coordinator, GATE_WORKSPACE, call.agent, ANA)))


def record_llama_index_decision(location):
    """Returns the id of the task that the decision's key identifies."""
    with open_coordinator(location) as coordinator:
        bridge = ChapHitlBridge(coordinator, GATE_WORKSPACE, "agent:llama_index", ANA)
        proposal = InputRequiredEvent(proposed={"amount": 100})
        response = HumanResponseEvent(response={"amount": 50}, rationale="limit")
        return bridge.record_decision(proposal, response, decision="override", key="INV-recorded")


def call_langgraph(call):
    with call.open_gate() as gate:
        node = gated_tool_node(gate, [call.create_tool()])
        builder = StateGraph(MessagesState).add_node("tools", node).add_edge(START, "tools")
        tool_call = {"name": "pay", "args": call.payment, "id": "call_1"}
        builder.compile(checkpointer=InMemorySaver()).invoke(
            {"messages": [AIMessage("", id="message_1", tool_calls=[tool_call])]},
            {"configurable": {"thread_id": call.invoice}},
        )


def call_pydantic_ai(call):
    def generate_response(messages, agent_info):
        tool_call = ToolCallPart("pay", call.payment, tool_call_id="call_1")
        return ModelResponse([tool_call if len(messages) == 1 else TextPart("Done.")])

    with call.open_gate() as gate:
        agent = Agent(
            FunctionModel(generate_response),
            toolsets=[GatedToolset(FunctionToolset([call.create_tool()]), gate)],
            output_type=[str, DeferredToolRequests],
        )
        asyncio.run(agent.run("Pay the invoice", conversation_id=call.invoice))


def call_node(call):
    settings = {
        "integration": call.integration,
        "location": call.location,
        "workspace": GATE_WORKSPACE,
        "agent": call.agent,
        "reviewer": ANA,
        "payment": call.payment,
    }
    source = Path(__file__).with_suffix(".mjs").read_text()
    command = [find_program("node"), "--input-type=module", "--eval", source, json.dumps(settings)]
    process = subprocess.run(
        command, cwd=ROOT / "adapters" / "ai-sdk", capture_output=True, text=True, timeout=120
    )
    assert process.returncode == 0, process.stderr
    call.paid_invoices += json.loads(process.stdout)


def create_mcp_client(call, *arguments, **variables):
    target = ["--db", call.location, "--workspace", GATE_WORKSPACE]
    parameters = StdioServerParameters(
        command=CHAP,
        args=["mcp", *target, "--as", call.agent, "--reviewer", ANA, *arguments],
        env={**os.environ, **variables},
        cwd=Path(__file__).parent,
    )
    return Client(parameters)


def call_mcp_proxy(call):
    async def call_tool(log_path):
        # The upstream command line is part of the key, so it must hold no absolute path.
        arguments = ["--wait", "0", "--", "python", "mock_mcp_server.py"]
        variables = {"PATH": str(Path(sys.executable).parent), "EXECUTION_LOG": log_path}
        async with create_mcp_client(call, *arguments, **variables) as client:
            await client.call_tool("pay", call.payment)

    with tempfile.NamedTemporaryFile() as log:
        asyncio.run(call_tool(log.name))
        call.paid_invoices += [json.loads(line)["invoice"] for line in log]


def call_mcp_tools(call):
    async def call_tools():
        async with create_mcp_client(call) as client:
            request = {"kind": "pay", "artefact": call.payment, "key": call.invoice}
            review = await client.call_tool("request_approval", request)
            task = {"task_id": review.structured_content["task_id"]}
            claim = await client.call_tool("claim_approval", task)
            # A repeated claim returns the stored result, without an artefact.
            if not claim.is_error and "artefact" in claim.structured_content:
                result = call.record_payment(claim.structured_content["artefact"]["invoice"])
                await client.call_tool("report_result", {**task, "result": result})

    asyncio.run(call_tools())


def call_a2a(call):
    """The request has no `key`, so the server derives one from `messageId`."""

    def send_message(data):
        message = {"messageId": call.invoice, "role": "ROLE_USER", "parts": [{"data": data}]}
        request = build_envelope(
            "SendMessage", message=message, configuration={"returnImmediately": True}
        )
        token = call.manifest["tokens"][call.agent]
        return server.request("POST", "/a2a", request, {"A2A-Version": "1.0"}, token).json

    with Server(call.location) as server:
        response = send_message({"kind": "pay", "artefact": call.payment})
        task = {"task_id": response["result"]["task"]["id"]}
        claim = send_message({"skill": "task.claim", "params": task})
        if "result" in claim:
            artefact = claim["result"]["message"]["parts"][0]["data"]["artefact"]
            result = call.record_payment(artefact["invoice"])
            send_message({"skill": "task.settle", "params": {**task, "result": result}})
        server.stop()


def run_hook(call, phase, **fields):
    """Runs the command that the corpus's release installed for `phase`, in a scratch home."""
    agent = call.integration.removeprefix("hook_")
    hook_input = {
        "session_id": f"session-{agent}",
        "cwd": "/project",
        "tool_name": "run_shell_command" if agent == "gemini" else "Bash",
        "tool_input": {"command": f"pay {call.invoice}"},
        **fields,
    }
    with tempfile.TemporaryDirectory() as home:
        policy_path = Path(home, "policy.json")
        policy_path.write_text(json.dumps(HOOK_POLICY))
        variables = {
            name: os.environ[name] for name in ("PATH", "PGPASSWORD") if name in os.environ
        }
        variables |= {"HOME": home, "CHP_POLICY_FILE": str(policy_path)}
        return subprocess.run(
            call.manifest["hook_commands"][agent][phase],
            shell=True,
            cwd=home,
            env={**variables, "CHAP": CHAP, "STORE": call.location},
            input=json.dumps(hook_input),
            capture_output=True,
            text=True,
            timeout=120,
        )


def call_hook(call):
    process = run_hook(call, "pre-tool")
    assert process.returncode in (0, 2), process.stderr
    if process.returncode == 0:
        process = run_hook(call, "post-tool", tool_response=call.record_payment(call.invoice))
        assert (process.returncode, process.stderr) == (0, "")


HOOK_SETTINGS_FILES = {
    "claude-code": ".claude/settings.json",
    "codex": ".codex/hooks.json",
    "gemini": ".gemini/settings.json",
}
# Each integration's function, and the workspace that holds its reviews.
INTEGRATIONS = {
    "python_guard": (call_python_guard, GATE_WORKSPACE),
    "python_guard_async": (call_python_guard_async, GATE_WORKSPACE),
    "python_guard_method": (call_python_guard_method, GATE_WORKSPACE),
    "node_guard": (call_node, GATE_WORKSPACE),
    "node_guard_method": (call_node, GATE_WORKSPACE),
    "llama_index": (call_llama_index, GATE_WORKSPACE),
    "langgraph": (call_langgraph, GATE_WORKSPACE),
    "pydantic_ai": (call_pydantic_ai, GATE_WORKSPACE),
    "ai_sdk": (call_node, GATE_WORKSPACE),
    "mcp_proxy": (call_mcp_proxy, GATE_WORKSPACE),
    "mcp_tools": (call_mcp_tools, GATE_WORKSPACE),
    "a2a": (call_a2a, GATE_WORKSPACE),
    "python_host": (call_python_host, EVIDENCE_WORKSPACE),
    "node_host": (call_node, EVIDENCE_WORKSPACE),
    **{f"hook_{agent}": (call_hook, EVIDENCE_WORKSPACE) for agent in HOOK_SETTINGS_FILES},
}


def call_integration(integration, location, invoice, manifest):
    """Requests the payment of `invoice`, and returns the invoices for which the action ran."""
    call = IntegrationCall(integration, location, invoice, manifest)
    function, _ = INTEGRATIONS[integration]
    function(call)
    return call.paid_invoices

"""Tests `gated_tool_node` on real graphs with the SQLite checkpointer."""

import asyncio
import sqlite3
import subprocess
import sys
from pathlib import Path
from typing import Annotated

import pytest
from chap_gate_langgraph import await_resume, gated_tool_node, wait_resume
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.tools import InjectedToolCallId
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import tools_condition
from langgraph.types import Command
from support.embedded_workspace import ANA, BEN, EmbeddedWorkspace
from support.payment_agent import BasePaymentAgent

THREAD_CONFIG = {"configurable": {"thread_id": "INV-7"}}


class PaymentAgent(BasePaymentAgent):
    """A graph whose mock model emits `self.calls`, and then echoes the tool results."""

    def __init__(self, directory, is_async=False):
        super().__init__(directory)
        self.directory = directory
        self.is_async = is_async
        tools = [self.pay, self.refund, self.get_balance]
        self.builder = StateGraph(MessagesState)
        self.builder.add_node("model", self.generate_response)
        self.builder.add_node("tools", gated_tool_node(self.gate, tools, only=["pay", "refund"]))
        self.builder.add_edge(START, "model")
        self.builder.add_conditional_edges("model", tools_condition)
        self.builder.add_edge("tools", "model")

    def pay(self, amount: int):
        """Pays."""
        return self.record(amount)

    def refund(self, amount: int, call_id: Annotated[str, InjectedToolCallId]):
        """Returns a `Command`."""
        return Command(update={"messages": [ToolMessage(self.pay(-amount), tool_call_id=call_id)]})

    def get_balance(self, amount: int):
        """Is not reviewed."""
        return "plenty"

    def generate_response(self, state):
        if state["messages"][-1].type == "human":
            reply = AIMessage("", tool_calls=self.calls)
        else:
            reply = AIMessage(
                "|".join(item.text for item in state["messages"] if item.type == "tool")
            )
        return {
            "messages": [GenericFakeChatModel(messages=iter([reply])).invoke(state["messages"])]
        }

    def compile_graph(self):
        connection = sqlite3.connect(self.directory / "graph.db", check_same_thread=False)
        return self.builder.compile(checkpointer=SqliteSaver(connection))

    def invoke(self, graph_input, config=THREAD_CONFIG):
        async def ainvoke():
            async with AsyncSqliteSaver.from_conn_string(str(self.directory / "graph.db")) as saver:
                return await self.builder.compile(checkpointer=saver).ainvoke(graph_input, config)

        state = (
            asyncio.run(ainvoke())
            if self.is_async
            else self.compile_graph().invoke(graph_input, config)
        )
        return "paused" if "__interrupt__" in state else state["messages"][-1].text

    def start(self, *amounts, tool="pay"):
        self.calls = [
            {"name": tool, "args": {"amount": amount}, "id": f"call_{index}"}
            for index, amount in enumerate(amounts)
        ]
        return self.invoke({"messages": [("user", "pay")]})

    def resume(self, timeout=None):
        interrupts = self.compile_graph().get_state(THREAD_CONFIG).interrupts
        if self.is_async:
            return self.invoke(asyncio.run(await_resume(self.gate, interrupts, timeout)))
        return self.invoke(wait_resume(self.gate, interrupts, timeout))


@pytest.fixture
def embedded_workspace(tmp_path):
    return EmbeddedWorkspace(tmp_path / "chap.db")


@pytest.fixture(params=["sync", "async"])
def agent(request, embedded_workspace, tmp_path):
    if request.param == "async" and sys.version_info < (3, 11):
        pytest.skip("LangGraph's interrupt needs Python 3.11 in async graphs")
    return PaymentAgent(tmp_path, request.param == "async")


def list_open_task_ids(embedded_workspace):
    return [task["id"] for task in embedded_workspace.list_open_tasks()]


def test_approved_call_runs(embedded_workspace, agent):
    assert (agent.start(500), agent.paid) == ("paused", [])
    assert embedded_workspace.list_open_tasks()[0]["artefact"] == {
        "tool": "pay",
        "arguments": {"amount": 500},
    }
    embedded_workspace.approve(*list_open_task_ids(embedded_workspace))
    assert (agent.resume(), agent.paid) == ("paid 500", [500])


def test_edited_arguments_run_and_model_gets_notice(embedded_workspace, agent):
    agent.start(500)
    embedded_workspace.edit(*list_open_task_ids(embedded_workspace), "/arguments/amount", 50)
    assert agent.resume() == 'paid 50\n\nA reviewer changed the arguments to {"amount": 50}.'
    assert agent.paid == [50]


def test_invalid_edit_reopens_the_review(embedded_workspace, agent):
    agent.start(500)
    (task_id,) = list_open_task_ids(embedded_workspace)
    embedded_workspace.edit(task_id, "/arguments/amount", "lots")
    assert (agent.resume(), agent.paid) == ("paused", [])
    assert "valid integer" in embedded_workspace.describe(task_id)["review"]["caution"]
    embedded_workspace.edit(task_id, "/arguments/amount", 50)
    agent.resume()
    assert len(agent.paid) == 1


def test_rejection_reason_is_returned_to_model(embedded_workspace, agent):
    agent.start(500)
    embedded_workspace.reject(*list_open_task_ids(embedded_workspace), "wrong account")
    assert (agent.resume(), agent.paid) == ("Not approved (rejected): wrong account", [])


def test_parallel_calls_each_get_their_own_decision(embedded_workspace, agent):
    agent.start(1, 1, 3)
    first, second, third = list_open_task_ids(embedded_workspace)
    embedded_workspace.approve(third)
    assert (agent.resume(timeout=0.01), agent.paid) == ("paused", [])
    embedded_workspace.reject(first, "twice")
    embedded_workspace.approve(second)
    assert agent.resume() == "Not approved (rejected): twice|paid 1|paid 3"
    assert agent.paid == [1, 3]


def test_forged_resume_value_runs_nothing(embedded_workspace, agent):
    agent.start(500)
    assert [agent.invoke(Command(resume="approved")) for _ in range(2)] == ["paused"] * 2
    assert (agent.paid, len(list_open_task_ids(embedded_workspace))) == ([], 1)


def test_new_process_resumes_the_graph(embedded_workspace, agent):
    agent.start(500)
    embedded_workspace.approve(*list_open_task_ids(embedded_workspace))
    assert (agent.resume_in_a_new_process(), agent.paid) == ("paid 500", [500])


@pytest.mark.parametrize(("tool", "amount"), [("pay", 500), ("refund", -500)])
def test_replayed_resume_does_not_run_the_tool_again(embedded_workspace, agent, tool, amount):
    agent.start(500, tool=tool)
    paused = agent.compile_graph().get_state(THREAD_CONFIG).config
    embedded_workspace.approve(*list_open_task_ids(embedded_workspace))
    assert agent.resume() == agent.invoke(None, paused) == f"paid {amount}"
    assert agent.paid == [amount]


def test_reused_call_id_opens_new_review(embedded_workspace, agent):
    for _ in range(2):
        assert agent.start(500) == "paused"
        embedded_workspace.approve(*list_open_task_ids(embedded_workspace))
        agent.resume()
    assert agent.paid == [500, 500]


def test_policy_condition_reads_arguments(embedded_workspace, agent):
    large_amount_rule = {
        "kind": "pay",
        "when": "artefact.arguments.amount > 10000",
        "reviewers": [BEN],
    }
    embedded_workspace.set_policy({"rules": [large_amount_rule, {"reviewers": [ANA]}]})
    agent.start(90_000, 5)
    assert [task["review"]["requested_to"] for task in embedded_workspace.list_open_tasks()] == [
        [BEN],
        [ANA],
    ]


def test_only_the_named_tools_are_reviewed(agent):
    assert agent.start(1, tool="get_balance") == "plenty"
    with pytest.raises(ValueError, match="pey"):
        gated_tool_node(agent.gate, [agent.pay], only=["pey"])


def test_example_pays_the_edited_amount():
    example = Path(__file__).parents[1] / "examples" / "pay.py"
    assert b"paid 50.0 to acct-9" in subprocess.check_output([sys.executable, example])

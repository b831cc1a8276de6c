"""The gate's interrupts beside those of other tools, and the values that a tool receives."""

import asyncio
import json
import sys

import pydantic
import pytest
from chap_gate_langgraph import gated_tool_node, wait_resume
from langchain_core.messages import AIMessage
from langchain_core.runnables import RunnableLambda
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, interrupt
from support.embedded_workspace import EmbeddedWorkspace

CONFIG = {"configurable": {"thread_id": "1"}}
SECRET = pydantic.SecretStr("sk-4f9a81c2e7")


class GraphDriver:
    def __init__(self, is_async):
        self.workspace, self.is_async = EmbeddedWorkspace(None), is_async
        self.checkpointer = InMemorySaver()
        self.payments, self.confirmations = [], []
        tools = [self.pay, self.pay_interactively, self.confirm, self.log_in]
        reviewed_names = ["pay", "pay_interactively", "log_in"]
        self.node = gated_tool_node(self.workspace.gate, tools, only=reviewed_names)
        self.compile_graph(self.node)

    def pay(self, payment: dict):
        """Record a payment."""
        self.payments.append(payment)
        return "paid"

    def pay_interactively(self):
        """Interrupt inside a reviewed tool."""
        self.payments.append(interrupt("Which account?"))

    def confirm(self):
        """Interrupt twice inside an unreviewed tool."""
        self.confirmations.append((interrupt("Delete?"), interrupt("Really?")))
        return "confirmed"

    def log_in(self, token: pydantic.SecretStr = SECRET):
        """Return a result that quotes a secret default."""
        return f"used {token.get_secret_value()}"

    def compile_graph(self, node):
        builder = StateGraph(MessagesState).add_node("tools", node).add_edge(START, "tools")
        self.graph = builder.compile(checkpointer=self.checkpointer)

    def invoke(self, graph_input):
        """Return the values of the pending interrupts."""
        if self.is_async:
            self.state = asyncio.run(self.graph.ainvoke(graph_input, CONFIG))
        else:
            self.state = self.graph.invoke(graph_input, CONFIG)
        self.interrupts = self.graph.get_state(CONFIG).interrupts
        assert list(self.interrupts) == self.state.get("__interrupt__", [])
        return [item.value for item in self.interrupts]

    def start(self, *tool_names, payment=None):
        arguments = {"pay": {"payment": payment or {"amount": 5}}}
        calls = [
            {"name": name, "args": arguments.get(name, {}), "id": f"call_{index}"}
            for index, name in enumerate(tool_names)
        ]
        return self.invoke({"messages": [AIMessage("", tool_calls=calls)]})

    def approve_all(self):
        for task in self.workspace.list_open_tasks():
            self.workspace.approve(task["id"])

    def build_resume(self):
        return wait_resume(self.workspace.gate, self.interrupts, timeout=0)

    def check_confirmation(self):
        assert [item.value for item in self.interrupts] == ["Delete?"]
        assert self.invoke(Command(resume={self.interrupts[0].id: False})) == ["Really?"]
        assert self.invoke(Command(resume="no")) == []
        assert self.confirmations == [(False, "no")]


@pytest.fixture(params=["sync", "async"])
def driver(request):
    if request.param == "async" and sys.version_info < (3, 11):
        pytest.skip("LangGraph's interrupt needs Python 3.11 in async graphs")
    return GraphDriver(request.param == "async")


@pytest.mark.parametrize("tool_names", [("pay", "confirm"), ("confirm", "pay")])
@pytest.mark.parametrize("early_resume_count", [0, 2])
@pytest.mark.parametrize("resume_value", [None, True])
def test_resume_does_not_reach_other_interrupts(
    driver, tool_names, early_resume_count, resume_value
):
    def resume_gate():
        return driver.invoke(Command(resume=True) if resume_value else driver.build_resume())

    pending = driver.start(*tool_names)
    for _ in range(early_resume_count):
        assert resume_gate() == pending
    driver.approve_all()
    resume_gate()
    driver.check_confirmation()
    assert driver.payments == [{"amount": 5}]


def test_repeated_resume_command_does_not_reach_other_interrupt(driver):
    driver.start("pay", "confirm")
    driver.approve_all()
    command = driver.build_resume()
    assert [driver.invoke(command) for _ in range(3)] == [["Delete?"]] * 3
    driver.check_confirmation()


def test_interrupt_in_reviewed_tool_fails_its_run(driver):
    driver.start("pay_interactively", "confirm")
    driver.approve_all()
    driver.invoke(driver.build_resume())
    driver.check_confirmation()
    assert driver.payments == []
    assert "cannot be resumed" in driver.state["messages"][1].text


def test_interrupts_around_the_node_get_their_own_values(driver):
    def interrupt_before(state):
        driver.before = interrupt("Before?")
        return state

    def interrupt_after(update):
        driver.after = interrupt("After?")
        return update

    driver.compile_graph(RunnableLambda(interrupt_before) | driver.node | interrupt_after)
    assert driver.start("pay") == ["Before?"]
    driver.invoke(Command(resume="first"))
    driver.invoke(driver.build_resume())
    driver.approve_all()
    assert driver.invoke(driver.build_resume()) == ["After?"]
    assert driver.invoke(Command(resume="second")) == []
    assert (driver.before, driver.after, len(driver.payments)) == ("first", "second", 1)


def test_graph_paused_by_0_4_0_resumes(driver):
    def pause_like_0_4_0(state):
        key = f"langgraph:1:{state['messages'][-1].id}:call_0"
        artefact = {"tool": "pay", "arguments": {"payment": {"amount": 5}}}
        review = driver.workspace.request(artefact, kind="pay", key=key)
        while True:
            interrupt({"chap_task_ids": [review.task_id]})

    driver.compile_graph(pause_like_0_4_0)
    driver.start("pay", "confirm")
    driver.invoke(Command(resume={driver.interrupts[0].id: "look again"}))
    driver.approve_all()
    driver.compile_graph(driver.node)
    driver.invoke(driver.build_resume())
    driver.check_confirmation()
    assert driver.payments == [{"amount": 5}]
    assert len(driver.workspace.list_entries("task.create")) == 1


def test_edit_keeps_key_order_and_unedited_values(driver):
    (pending,) = driver.start("pay", payment={"z": 1.0, "a": 2})
    driver.workspace.edit(*pending["chap_task_ids"], "/arguments/payment/a", 3)
    driver.invoke(driver.build_resume())
    assert repr(driver.payments) == "[{'z': 1.0, 'a': 3}]"


def test_secret_default_is_not_logged(driver):
    driver.start("log_in")
    driver.approve_all()
    driver.invoke(driver.build_resume())
    assert SECRET.get_secret_value() in driver.state["messages"][-1].text
    assert SECRET.get_secret_value() not in json.dumps(driver.workspace.list_entries())

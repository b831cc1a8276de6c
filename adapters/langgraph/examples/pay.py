"""A graph pauses before it pays, a reviewer lowers the amount, and the edited payment runs."""

from typing import Any

from chap_coordinator import Coordinator, Gate
from chap_gate_langgraph import gated_tool_node, wait_resume
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import tools_condition

coordinator = Coordinator()
gate = Gate(coordinator, workspace="wsp_payments", agent="agent:payer", reviewers="human:ana")

# A mock model, so that the example needs no API key.
call = {"name": "pay", "args": {"amount": 500, "to": "acct-9"}, "id": "call_1"}
model = GenericFakeChatModel(messages=iter([AIMessage("", tool_calls=[call]), AIMessage("Done.")]))


def pay(amount: float, to: str) -> str:
    """Pays an account."""
    return f"paid {amount} to {to}"


def call_model(state: MessagesState) -> dict[str, Any]:
    return {"messages": [model.invoke(state["messages"])]}


def lower_amount(task_id: str) -> None:
    """Send the request that `chap edit` sends."""
    coordinator.api.decide.override(
        workspace="wsp_payments",
        from_="human:ana",
        task_id=task_id,
        diff=[{"op": "replace", "path": "/arguments/amount", "value": 50}],
        rationale="over the desk limit",
    )


builder = StateGraph(MessagesState)
builder.add_node("think", call_model)
builder.add_node("tools", gated_tool_node(gate, [pay]))
builder.add_edge(START, "think")
builder.add_conditional_edges("think", tools_condition)
builder.add_edge("tools", "think")
graph = builder.compile(checkpointer=InMemorySaver())

config: RunnableConfig = {"configurable": {"thread_id": "INV-7"}}
state = graph.invoke({"messages": [HumanMessage("Pay invoice 7")]}, config)
while interrupts := state.get("__interrupt__"):
    lower_amount(interrupts[0].value["chap_task_ids"][0])
    state = graph.invoke(wait_resume(gate, interrupts), config)
for message in state["messages"]:
    message.pretty_print()

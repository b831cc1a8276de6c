"""An agent's payment is deferred, a reviewer edits it, and the edited payment runs."""

from chap_coordinator import Coordinator, Gate
from chap_gate_pydantic_ai import GatedToolset, wait_results
from pydantic_ai import Agent, DeferredToolRequests, FunctionToolset
from pydantic_ai.models.test import TestModel

coordinator = Coordinator()
gate = Gate(coordinator, workspace="wsp_payments", agent="agent:payer", reviewers="human:ana")


def pay(amount: float, to: str) -> str:
    """Pays an account."""
    return f"paid {amount} to {to}"


def override_payment(task_id: str) -> None:
    """Send the request that `chap edit` sends."""
    coordinator.api.decide.override(
        workspace="wsp_payments",
        from_="human:ana",
        task_id=task_id,
        diff=[{"op": "replace", "path": "/arguments", "value": {"amount": 50, "to": "acct-9"}}],
        rationale="as on the invoice",
    )


# The test model calls every tool with generated arguments, and needs no API key.
agent = Agent(
    TestModel(),
    toolsets=[GatedToolset(FunctionToolset([pay]), gate)],
    output_type=[str, DeferredToolRequests],
)
result = agent.run_sync("Pay invoice 7")
while isinstance(requests := result.output, DeferredToolRequests):
    for metadata in requests.metadata.values():
        override_payment(metadata["chap_task_id"])
    results = wait_results(gate, requests)
    result = agent.run_sync(message_history=result.all_messages(), deferred_tool_results=results)
print(result.output)

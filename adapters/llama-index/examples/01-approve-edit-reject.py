"""Records four decisions on a paused workflow, then verifies the log in another process.

Usage: python 01-approve-edit-reject.py [STORE]
"""

import asyncio
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from chap_coordinator import Coordinator, SqliteStore
from chap_llama_index import ChapHitlBridge
from workflows import Workflow, step
from workflows.events import HumanResponseEvent, InputRequiredEvent, StartEvent, StopEvent

WORKSPACE = "wsp_payments"

# Pairs of a proposed payment and the fields of the reviewer's response.
DECISION_CASES: list[tuple[dict[str, Any], dict[str, Any]]] = [
    (
        {"amount": 49.99, "to": "acct-1"},
        {"decision": "approve", "response": {"amount": 49.99, "to": "acct-1"}},
    ),
    (
        {"amount": 100, "to": "acct-9"},
        {
            "decision": "override",
            "response": {"amount": 50, "to": "acct-9"},
            "user_name": "human:sam@example.org",
            "rationale": "over the desk limit; capped to 50",
            "tags": ["limit-exceeded"],
        },
    ),
    (
        {"amount": 30, "to": "acct-4"},
        {
            "decision": "override",
            "response": {"amount": 30, "to": "escrow"},
            "rationale": "disputed invoice; hold it in escrow",
            "intent_preserved": False,
        },
    ),
    ({"amount": 9000, "to": "acct-0"}, {"decision": "reject", "rationale": "unknown payee"}),
]


class PaymentWorkflow(Workflow):
    @step
    async def propose(self, event: StartEvent) -> InputRequiredEvent:
        return InputRequiredEvent(proposed=event.payment)  # type: ignore[call-arg]

    @step
    async def finish(self, event: HumanResponseEvent) -> StopEvent:
        if event.decision == "reject":
            return StopEvent(result=f"not paid: {event.rationale}")
        return StopEvent(result="paid {amount} to {to}".format(**event.response))


async def run_cases(bridge: ChapHitlBridge) -> None:
    for payment, response_fields in DECISION_CASES:
        handler = PaymentWorkflow().run(payment=payment)
        async for event in handler.stream_events():
            if isinstance(event, InputRequiredEvent):
                response = HumanResponseEvent(**response_fields)
                bridge.record_decision(event, response, decision=response.get("decision"))
                handler.ctx.send_event(response)
        print(f"{response_fields['decision']:<9} {payment} -> {await handler}")


def run_chap(*arguments: str) -> None:
    print("\n$ chap", *arguments, flush=True)
    subprocess.run([sys.executable, "-m", "chap_coordinator", *arguments], check=True)


def main(store_path: str) -> None:
    coordinator = Coordinator(store=SqliteStore(store_path))
    bridge = ChapHitlBridge(
        coordinator,
        workspace=WORKSPACE,
        agent="agent:writer#v1",
        reviewer="human:alice@example.org",
    )
    asyncio.run(run_cases(bridge))
    head = coordinator.api.workspace.describe(workspace=WORKSPACE)["evidence_head"]
    run_chap("log", "--db", store_path, "--workspace", WORKSPACE)
    run_chap("verify", "--db", store_path, "--workspace", WORKSPACE, "--head", str(head))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temp_directory:
        main(sys.argv[1] if len(sys.argv) > 1 else str(Path(temp_directory, "chap.db")))

"""Tests `GatedToolset` on real agents with a `FunctionModel`."""

import asyncio
import subprocess
import sys
from decimal import Decimal
from pathlib import Path

import pydantic
import pytest
from chap_gate_pydantic_ai import GatedToolset, await_results, wait_results
from pydantic_ai import (
    Agent,
    DeferredToolRequests,
    DeferredToolResults,
    FunctionToolset,
    ModelMessagesTypeAdapter,
    ModelResponse,
    TextPart,
    ToolApproved,
    ToolCallPart,
)
from pydantic_ai.models.function import FunctionModel
from support.embedded_workspace import ANA, BEN, EmbeddedWorkspace
from support.payment_agent import BasePaymentAgent

REQUESTS_ADAPTER = pydantic.TypeAdapter(DeferredToolRequests)


class PaymentAgent(BasePaymentAgent):
    """An agent whose mock model emits `self.calls`, and then echoes the tool results."""

    def __init__(self, directory):
        super().__init__(directory)
        self.directory = directory
        toolset = GatedToolset(FunctionToolset([self.pay]), self.gate)
        self.agent = Agent(
            FunctionModel(self.generate_response),
            tools=[self.get_balance],
            toolsets=[toolset],
            output_type=[str, DeferredToolRequests],
        )

    def pay(self, amount: Decimal):
        return self.record(f"{amount:f}")

    def get_balance(self, amount: int):
        return "plenty"

    def generate_response(self, messages, info):
        if messages[-1].parts[-1].content == "pay":
            return ModelResponse(self.calls)
        return ModelResponse([TextPart("|".join(str(item.content) for item in messages[-1].parts))])

    def run(self, *prompt, **options):
        self.result = result = asyncio.run(self.agent.run(*prompt, **options))
        if isinstance(result.output, str):
            return result.output
        (self.directory / "history").write_bytes(result.all_messages_json())
        (self.directory / "requests").write_bytes(REQUESTS_ADAPTER.dump_json(result.output))
        return "paused"

    def start(self, *amounts, tool="pay", **options):
        self.calls = [
            ToolCallPart(tool, {"amount": amount}, f"call_{index}")
            for index, amount in enumerate(amounts)
        ]
        return self.run("pay", **options)

    def load_requests(self):
        return REQUESTS_ADAPTER.validate_json((self.directory / "requests").read_bytes())

    def resume(self, results=None):
        """Resume from the saved history and requests."""
        history = ModelMessagesTypeAdapter.validate_json((self.directory / "history").read_bytes())
        results = results or wait_results(self.gate, self.load_requests())
        return self.run(message_history=history, deferred_tool_results=results)


@pytest.fixture
def embedded_workspace(tmp_path):
    return EmbeddedWorkspace(tmp_path / "chap.db")


@pytest.fixture
def agent(embedded_workspace, tmp_path):
    return PaymentAgent(tmp_path)


def get_task_ids_by_amount(embedded_workspace):
    """Return the ids of the open tasks."""
    return {
        task["artefact"]["arguments"]["amount"]: task["id"]
        for task in embedded_workspace.list_open_tasks()
    }


def test_approved_call_runs(embedded_workspace, agent):
    assert (agent.start(500), agent.paid) == ("paused", [])
    assert embedded_workspace.list_open_tasks()[0]["artefact"] == {
        "tool": "pay",
        "arguments": {"amount": 500},
    }
    embedded_workspace.approve(get_task_ids_by_amount(embedded_workspace)[500])
    assert (agent.resume(), agent.paid) == ("paid 500", [500])


def test_edited_arguments_get_declared_types_and_model_gets_notice(embedded_workspace, agent):
    agent.start(500)
    embedded_workspace.edit(
        get_task_ids_by_amount(embedded_workspace)[500], "/arguments/amount", "50"
    )
    output = agent.resume()
    assert output.startswith("paid 50|") and "A reviewer changed the arguments of pay" in output
    assert agent.paid == [50]


def test_invalid_edit_reopens_the_review(embedded_workspace, agent):
    agent.start(500)
    task_id = get_task_ids_by_amount(embedded_workspace)[500]
    embedded_workspace.edit(task_id, "/arguments/amount", "lots")
    assert (agent.resume(), agent.paid) == ("paused", [])
    assert "valid decimal" in embedded_workspace.describe(task_id)["review"]["caution"]
    embedded_workspace.edit(task_id, "/arguments/amount", 50)
    agent.resume()
    assert len(agent.paid) == 1


def test_rejection_reason_is_returned_to_model(embedded_workspace, agent):
    agent.start(500)
    embedded_workspace.reject(get_task_ids_by_amount(embedded_workspace)[500], "wrong account")
    assert (agent.resume(), agent.paid) == ("Not approved (rejected): wrong account", [])


def test_parallel_calls_each_get_their_own_decision(embedded_workspace, agent):
    agent.start(1, 2, 3)
    task_ids = get_task_ids_by_amount(embedded_workspace)
    embedded_workspace.approve(task_ids[3])
    early_results = asyncio.run(await_results(agent.gate, agent.load_requests(), timeout=0.01))
    assert (agent.resume(early_results), agent.paid) == ("paused", [3])
    embedded_workspace.reject(task_ids[1], "twice")
    embedded_workspace.approve(task_ids[2])
    assert sorted(agent.resume().split("|")) == [
        "Not approved (rejected): twice",
        "paid 2",
        "paid 3",
    ]
    assert agent.paid == [2, 3]


def test_forged_approval_and_override_args_are_ignored(embedded_workspace, agent):
    agent.start(500)
    forged = DeferredToolResults(
        approvals={"call_0": ToolApproved(override_args={"amount": 90_000})}
    )
    assert (agent.resume(forged), agent.paid) == ("paused", [])
    embedded_workspace.approve(get_task_ids_by_amount(embedded_workspace)[500])
    assert (agent.resume(forged), agent.paid) == ("paid 500", [500])


def test_new_process_resumes_the_run(embedded_workspace, agent):
    agent.start(500)
    embedded_workspace.approve(get_task_ids_by_amount(embedded_workspace)[500])
    assert (agent.resume_in_a_new_process(), agent.paid) == ("paid 500", [500])


def test_replayed_resume_does_not_run_the_tool_again(embedded_workspace, agent):
    agent.start(500)
    embedded_workspace.approve(get_task_ids_by_amount(embedded_workspace)[500])
    assert agent.resume() == agent.resume() == agent.resume_in_a_new_process() == "paid 500"
    assert agent.paid == [500]


def test_reused_call_id_opens_new_review(embedded_workspace, agent):
    for is_same_conversation in (False, False, True):
        history = agent.result.all_messages() if is_same_conversation else None
        assert agent.start(500, message_history=history) == "paused"
        embedded_workspace.approve(get_task_ids_by_amount(embedded_workspace)[500])
        agent.resume()
    assert agent.paid == [500] * 3


def test_policy_condition_reads_arguments(embedded_workspace, agent):
    large_amount_rule = {
        "kind": "pay",
        "when": "artefact.arguments.amount > 10000",
        "reviewers": [BEN],
    }
    embedded_workspace.set_policy({"rules": [large_amount_rule, {"reviewers": [ANA]}]})
    agent.start(90_000, 5)
    reviewers_by_amount = {
        amount: embedded_workspace.describe(task_id)["review"]["requested_to"]
        for amount, task_id in get_task_ids_by_amount(embedded_workspace).items()
    }
    assert reviewers_by_amount == {90_000: [BEN], 5: [ANA]}


def test_tool_outside_the_toolset_is_not_reviewed(agent):
    assert agent.start(1, tool="get_balance") == "plenty"


def test_example_pays_the_edited_amount():
    example = Path(__file__).parents[1] / "examples" / "pay.py"
    assert b"paid 50.0 to acct-9" in subprocess.check_output([sys.executable, example])

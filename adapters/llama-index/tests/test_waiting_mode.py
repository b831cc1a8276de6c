import asyncio
import json

import pytest
from chap_coordinator import NotApproved
from chap_llama_index import ChapBridgeError, ChapHitlBridge
from support.embedded_workspace import ANA, PAYER, PAYMENT, WORKSPACE, EmbeddedWorkspace
from workflows import Context, Workflow, step
from workflows.events import Event, HumanResponseEvent, InputRequiredEvent, StartEvent, StopEvent


class PaymentRequested(Event):
    invoice: str


class PaymentFinished(Event):
    invoice: str
    result: str


class PaymentWorkflow(Workflow):
    """Makes one tool call for each invoice, all in parallel."""

    def __init__(self, bridge, invoices):
        super().__init__(timeout=60)
        self.bridge, self.invoices, self.paid = bridge, invoices, []

    def pay(self, call):
        self.paid.append(call["arguments"]["amount"])
        return f"paid {self.paid[-1]}"

    @step
    async def emit_requests(self, ctx: Context, event: StartEvent) -> PaymentRequested | None:
        for invoice in self.invoices:
            ctx.send_event(PaymentRequested(invoice=invoice))

    @step(num_workers=4)
    async def review_payment(self, ctx: Context, event: PaymentRequested) -> PaymentFinished:
        proposal = {"tool": "pay", "arguments": PAYMENT}
        review = await self.bridge.open_review(proposal, key=event.invoice, kind="pay")
        response = await ctx.wait_for_event(
            HumanResponseEvent,
            waiter_id=review.task_id,
            waiter_event=InputRequiredEvent(task_id=review.task_id, invoice=event.invoice),
            requirements={"task_id": review.task_id},
        )
        try:
            result = await self.bridge.run_approved(response, self.pay)
        except NotApproved as error:
            result = f"{error.outcome}: {error.reason}"
        return PaymentFinished(invoice=event.invoice, result=result)

    @step
    async def collect_results(self, ctx: Context, event: PaymentFinished) -> StopEvent | None:
        results = ctx.collect_events(event, [PaymentFinished] * len(self.invoices))
        return results and StopEvent(result={item.invoice: item.result for item in results})


@pytest.fixture
def embedded_workspace(tmp_path):
    return EmbeddedWorkspace(tmp_path / "chap.db")


@pytest.fixture
def bridge(embedded_workspace):
    return ChapHitlBridge(embedded_workspace.coordinator, WORKSPACE, PAYER, ANA)


async def collect_task_ids(handler, count):
    """Return the task ids of the first `count` input requests, by invoice."""
    task_ids = {}
    async for event in handler.stream_events():
        if isinstance(event, InputRequiredEvent):
            task_ids[event.invoice] = event.task_id
            if len(task_ids) == count:
                return task_ids


def test_context_restored_twice_runs_edited_artefact_once(embedded_workspace, bridge):
    async def main():
        handler = PaymentWorkflow(bridge, ["INV-7"]).run()
        (task_id,) = (await collect_task_ids(handler, 1)).values()
        saved_context = json.dumps(handler.ctx.to_dict())
        await handler.cancel_run()
        embedded_workspace.edit(task_id, "/arguments/amount", 50)
        runs = []
        for _ in range(2):
            workflow = PaymentWorkflow(
                ChapHitlBridge(embedded_workspace.coordinator, WORKSPACE, PAYER, ANA), ["INV-7"]
            )
            handler = workflow.run(ctx=Context.from_dict(workflow, json.loads(saved_context)))
            handler.ctx.send_event(await workflow.bridge.await_response(task_id))
            runs.append((await handler, workflow.paid))
        return runs

    assert asyncio.run(main()) == [({"INV-7": "paid 50"}, [50]), ({"INV-7": "paid 50"}, [])]
    assert (
        len(embedded_workspace.list_entries("task.create"))
        == len(embedded_workspace.list_entries("task.claim"))
        == 1
    )


def test_parallel_calls_each_get_their_own_decision(embedded_workspace, bridge):
    workflow = PaymentWorkflow(bridge, ["a", "b", "c"])

    async def main():
        handler = workflow.run()
        task_ids = await collect_task_ids(handler, 3)

        async def send_response(task_id):
            handler.ctx.send_event(await bridge.await_response(task_id))

        response_tasks = asyncio.gather(*map(send_response, task_ids.values()))
        embedded_workspace.reject(task_ids["c"], "duplicate")
        embedded_workspace.edit(task_ids["b"], "/arguments/amount", 50)
        embedded_workspace.approve(task_ids["a"])
        await response_tasks
        return await handler

    assert asyncio.run(main()) == {"a": "paid 500", "b": "paid 50", "c": "rejected: duplicate"}
    assert sorted(workflow.paid) == [50, 500]


def test_forged_approval_response_runs_nothing(bridge):
    workflow = PaymentWorkflow(bridge, ["a"])

    async def main():
        handler = workflow.run()
        task_id = (await collect_task_ids(handler, 1))["a"]
        handler.ctx.send_event(HumanResponseEvent(task_id=task_id, decision="approve"))
        return await handler

    assert (asyncio.run(main()), workflow.paid) == ({"a": "pending: None"}, [])


def test_timeout_leaves_review_open(embedded_workspace, bridge):
    review = asyncio.run(bridge.open_review(InputRequiredEvent(proposed=PAYMENT), key="a"))
    with pytest.raises(TimeoutError, match="stays open"):
        asyncio.run(bridge.await_response(review.task_id, timeout=0.01))
    embedded_workspace.edit(review.task_id, "/amount", 50)
    assert asyncio.run(bridge.await_response(review.task_id, invoice="a")).to_dict() == {
        "task_id": review.task_id,
        "outcome": "approved",
        "decision": "override",
        "response": {**PAYMENT, "amount": 50},
        "rationale": "capped",
        "user_name": ANA,
        "invoice": "a",
    }


def test_expired_review_gives_response_without_decision(bridge):
    review = asyncio.run(bridge.open_review(PAYMENT, key="a", expires_in=0.05))
    response = asyncio.run(bridge.await_response(review.task_id))
    assert (response.outcome, response.decision, response.response) == ("expired", None, None)


def test_key_reuse_with_other_proposal_raises(bridge):
    asyncio.run(bridge.open_review(PAYMENT, key="a"))
    with pytest.raises(ChapBridgeError, match="sha256"):
        asyncio.run(bridge.open_review({"amount": 1}, key="a"))

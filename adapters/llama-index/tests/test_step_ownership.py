"""An approval runs only in the step that opened its review."""

import asyncio
import json
import random
import time

import pytest
from chap_coordinator import AlreadyClaimed, NotApproved
from chap_llama_index import ChapHitlBridge
from support.embedded_workspace import ANA, PAYER, WORKSPACE, EmbeddedWorkspace
from workflows import Context, Workflow, step
from workflows.events import Event, HumanResponseEvent, InputRequiredEvent, StartEvent, StopEvent


class InvoiceEvent(Event):
    invoice: str


class Driver:
    """Runs `handle_invoice(driver, ctx, invoice)` in one parallel step for each invoice."""

    def __init__(self, invoices, handle_invoice):
        self.workspace = EmbeddedWorkspace(None)
        self.invoices, self.handle_invoice = invoices, handle_invoice
        self.task_ids, self.executions, self.results = {}, [], {}
        self.active_step_count = 0

    def start(self, saved_context=None):
        """Each start has a new bridge, as a new process would."""
        self.bridge = ChapHitlBridge(self.workspace.coordinator, WORKSPACE, PAYER, ANA)
        workflow = InvoiceWorkflow(self)
        self.handler = workflow.run(
            ctx=saved_context and Context.from_dict(workflow, saved_context)
        )

    async def stop(self):
        await self.handler.cancel_run()
        await asyncio.gather(self.handler, return_exceptions=True)

    async def suspend(self):
        saved_context = json.loads(json.dumps(self.handler.ctx.to_dict()))
        await self.stop()
        return saved_context

    async def restore(self):
        self.start(await self.suspend())

    async def wait_for_input_requests(self):
        """The framework discards a response that precedes its step's waiter."""
        request_count = 0
        async for event in self.handler.stream_events():
            request_count += isinstance(event, InputRequiredEvent)
            if request_count == len(self.invoices):
                return

    async def wait_until_idle(self):
        idle_count = 0
        while idle_count < 3:
            await asyncio.sleep(0.005)
            is_busy = self.active_step_count or await self.handler.ctx.running_steps()
            idle_count = 0 if is_busy else idle_count + 1

    async def send_response(self, name, **fields):
        response = await self.bridge.await_response(self.task_ids[name], timeout=0, **fields)
        self.handler.ctx.send_event(response)

    async def open_review(self, name):
        review = await self.bridge.open_review({"name": name}, key=name)
        self.task_ids[name] = review.task_id
        return review

    async def run_approved(self, name, response):
        def record_execution(artefact):
            self.executions.append((name, artefact["name"]))

        try:
            await self.bridge.run_approved(response, record_execution)
        except NotApproved as error:
            return error.outcome
        return "executed"


class InvoiceWorkflow(Workflow):
    def __init__(self, driver):
        super().__init__(timeout=None)
        self.driver = driver

    @step
    async def emit_invoices(self, ctx: Context, event: StartEvent) -> InvoiceEvent | None:
        for invoice in self.driver.invoices:
            ctx.send_event(InvoiceEvent(invoice=invoice))

    @step(num_workers=4)
    async def process_invoice(self, ctx: Context, event: InvoiceEvent) -> StopEvent | None:
        driver = self.driver
        driver.active_step_count += 1
        try:
            driver.results[event.invoice] = await driver.handle_invoice(driver, ctx, event.invoice)
        except AlreadyClaimed:
            pass  # The framework replays a step once for each event that resolves its waiter.
        finally:
            driver.active_step_count -= 1


async def wait_for_response(ctx, task_id, **requirements):
    return await ctx.wait_for_event(
        HumanResponseEvent,
        waiter_id=f"{task_id}{requirements or ''}",
        waiter_event=InputRequiredEvent(task_id=task_id),
        requirements={"task_id": task_id, **requirements},
        timeout=None,
    )


async def run_inline(driver, ctx, invoice):
    review = await driver.open_review(invoice)
    return await driver.run_approved(invoice, await wait_for_response(ctx, review.task_id))


async def branch_on_outcome(driver, ctx, invoice):
    review = await driver.open_review(invoice)
    response = await wait_for_response(ctx, review.task_id)
    if response.outcome != "approved":
        return response.outcome
    return await driver.run_approved(invoice, response)


async def run_in_nested_tasks(driver, ctx, invoice):
    review = await asyncio.create_task(driver.open_review(invoice))
    response = await wait_for_response(ctx, review.task_id)
    return await asyncio.create_task(driver.run_approved(invoice, response))


async def wait_without_requirements(driver, ctx, invoice):
    await driver.open_review(invoice)
    return await driver.run_approved(invoice, await ctx.wait_for_event(HumanResponseEvent))


async def wait_without_opening(driver, ctx, invoice):
    if invoice not in driver.task_ids:
        review = driver.bridge.gate.request({"name": invoice}, kind="transfer")
        driver.task_ids[invoice] = review.task_id
    response = await wait_for_response(ctx, driver.task_ids[invoice])
    return await driver.run_approved(invoice, response)


@pytest.mark.parametrize(
    "handle_invoice",
    [
        run_inline,
        branch_on_outcome,
        run_in_nested_tasks,
        wait_without_requirements,
        wait_without_opening,
    ],
)
def test_misdelivered_response_does_not_end_pending_step(handle_invoice):
    driver = Driver(["approved", "pending", "rejected"], handle_invoice)

    async def run_scenario():
        driver.start()
        await driver.wait_until_idle()
        driver.workspace.approve(driver.task_ids["approved"])
        driver.workspace.reject(driver.task_ids["rejected"], "duplicate")
        responses = [
            await driver.bridge.await_response(driver.task_ids[name])
            for name in ("approved", "rejected")
        ]
        await driver.restore()
        for response in responses:
            driver.handler.ctx.send_event(response)
        await driver.wait_until_idle()
        assert driver.results == {"approved": "executed", "rejected": "rejected"}
        driver.workspace.approve(driver.task_ids["pending"])
        await driver.send_response("pending")
        await driver.wait_until_idle()
        await driver.stop()

    asyncio.run(run_scenario())
    assert driver.executions == [("approved", "approved"), ("pending", "pending")]


def test_reviews_of_one_step_are_not_swapped():
    async def run_two_reviews(driver, ctx, invoice):
        names = ["pay", "refund"]
        reviews = await asyncio.gather(*map(driver.open_review, names))
        responses = [await wait_for_response(ctx, review.task_id) for review in reviews]
        return [await driver.run_approved(*pair) for pair in zip(names, responses, strict=True)]

    driver = Driver(["a"], run_two_reviews)

    async def run_scenario():
        driver.start()
        await driver.wait_until_idle()
        driver.workspace.reject(driver.task_ids["pay"], "duplicate")
        driver.workspace.approve(driver.task_ids["refund"])
        await driver.send_response("pay")
        await driver.wait_until_idle()
        await driver.restore()
        await driver.wait_until_idle()
        await driver.send_response("refund")  # It also overwrites the response for "pay".
        await driver.wait_until_idle()
        await driver.stop()

    asyncio.run(run_scenario())
    assert driver.results == {"a": ["rejected", "executed"]}
    assert driver.executions == [("refund", "refund")]


def test_step_cannot_run_response_for_another_review():
    async def run_other_review(driver, ctx, invoice):
        await driver.open_review(invoice)
        return await driver.run_approved(invoice, HumanResponseEvent(task_id=other.task_id))

    driver = Driver(["a"], run_other_review)
    other = driver.workspace.request({"name": "other"})
    driver.workspace.approve(other.task_id)

    async def run_scenario():
        driver.start()
        await driver.wait_until_idle()
        await driver.stop()

    asyncio.run(run_scenario())
    assert (driver.results, driver.executions) == ({"a": "pending"}, [])
    assert other.wait(0).claim is None


@pytest.mark.parametrize("restores_context", [False, True])
def test_replayed_revisions_find_their_rounds(restores_context):
    async def revise_until_approved(driver, ctx, invoice):
        review = await driver.open_review(invoice)
        for round_index in range(3):
            response = await wait_for_response(ctx, review.task_id, round_index=round_index)
            if response.outcome != "revise":
                break
            await review.arevise({"name": response.rationale})
        return await driver.run_approved(invoice, response)

    driver = Driver(["a"], revise_until_approved)

    async def run_scenario():
        driver.start()
        await driver.wait_until_idle()
        for round_index, comment in enumerate(["second", "third", None]):
            if restores_context:
                await driver.restore()
                await driver.wait_until_idle()
            if comment:
                driver.workspace.reject(driver.task_ids["a"], comment, request_revision=True)
            else:
                driver.workspace.approve(driver.task_ids["a"])
            await driver.send_response("a", round_index=round_index)
            await driver.wait_until_idle()
        await driver.stop()

    asyncio.run(run_scenario())
    assert driver.executions == [("a", "third")]
    assert len(driver.workspace.list_entries("task.complete")) == 3


class TwoStepWorkflow(Workflow):
    """One step waits for its own review, and another accepts every response."""

    def __init__(self, driver):
        super().__init__(timeout=None)
        self.driver = driver

    @step
    async def propose(self, event: StartEvent) -> InputRequiredEvent:
        return InputRequiredEvent(task_id=(await self.driver.open_review("delegated")).task_id)

    @step
    async def wait_inline(self, ctx: Context, event: StartEvent) -> StopEvent | None:
        review = await self.driver.open_review("inline")
        response = await wait_for_response(ctx, review.task_id)
        await asyncio.sleep(0.05)  # Lets `receive_response` try first.
        await self.driver.run_approved("inline", response)

    @step
    async def receive_response(self, event: HumanResponseEvent) -> StopEvent | None:
        await self.driver.run_approved("delegated", event)


def test_receiving_step_runs_only_delegated_review():
    driver = Driver([], None)

    async def run_scenario():
        driver.bridge = ChapHitlBridge(driver.workspace.coordinator, WORKSPACE, PAYER, ANA)
        driver.handler = TwoStepWorkflow(driver).run()
        for name in ("inline", "delegated"):
            await driver.wait_until_idle()
            driver.workspace.approve(driver.task_ids[name])
            await driver.send_response(name)
        await driver.wait_until_idle()
        await driver.stop()

    asyncio.run(run_scenario())
    assert sorted(driver.executions) == [("delegated", "delegated"), ("inline", "inline")]


async def wait_until(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline, "the condition is still false after 20 s"
        await asyncio.sleep(0.005)


async def run_with_random_restores(seed):
    generator = random.Random(seed)
    invoices = [f"INV-{index}" for index in range(20)]
    driver = Driver(invoices, generator.choice([run_inline, branch_on_outcome]))
    rejected = set(generator.sample(invoices, 5))
    restore_indexes = {generator.randrange(20) for _ in range(generator.randint(1, 2))}

    async def wait_for_results(count):
        await wait_until(lambda: len(driver.results) >= count)

    driver.start()
    await driver.wait_for_input_requests()
    for index, invoice in enumerate(generator.sample(invoices, 20)):
        if index in restore_indexes:
            await wait_for_results(index)  # Cancelling a claimed run would leave it unsettled.
            saved_context = await driver.suspend()
        if invoice in rejected:
            driver.workspace.reject(driver.task_ids[invoice], "duplicate")
        else:
            driver.workspace.approve(driver.task_ids[invoice])
        response = await driver.bridge.await_response(driver.task_ids[invoice])
        if index in restore_indexes:
            driver.start(saved_context)
        driver.handler.ctx.send_event(response)
        if index in restore_indexes:
            await wait_for_results(index + 1)
    await wait_for_results(20)
    await driver.stop()
    approved = sorted(set(invoices) - rejected)
    assert sorted(driver.executions) == [(name, name) for name in approved], f"seed={seed}"
    assert driver.results == {
        name: "rejected" if name in rejected else "executed" for name in invoices
    }, f"seed={seed}"


@pytest.mark.parametrize("first_seed", range(0, 200, 25))
def test_parallel_steps_run_own_approvals_across_random_restores(first_seed):
    for seed in range(first_seed, first_seed + 25):
        asyncio.run(run_with_random_restores(seed))

"""Gated payments through the real client, with concurrent callers at every step."""

import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial

from chap_coordinator import CoordinatorError, Gate, NotApproved, RunUnsettled, connect

PAYER, ANA, BEN = "agent:payer", "human:ana", "human:ben"
NOT_REVIEWABLE = -32010
TIMEOUT_SECONDS = 120


@dataclass
class Payment:
    """The responses that clients received for one payment, and the amounts that they paid."""

    workspace: str
    key: str
    task_ids: list = field(default_factory=list)
    acknowledged: list = field(default_factory=list)
    """The (method, sender) of each call that succeeded."""
    outcomes: list = field(default_factory=list)
    approved: int | None = None
    paid: list = field(default_factory=list)


class LoadGenerator:
    """Runs a worker for each (workspace, tokens) pair. A worker makes one payment at a time."""

    def __init__(self, url, worker_configs, seed):
        self.payments, self.errors, self.uses_large_payloads = [], [], False
        self._stopping, self._progress = threading.Event(), threading.Condition()
        self._threads = [
            threading.Thread(
                target=self._run_worker, args=[url, *config, f"{seed}-{number}"], daemon=True
            )
            for number, config in enumerate(worker_configs)
        ]
        for thread in self._threads:
            thread.start()

    def wait_for_payment(self):
        with self._progress:
            assert self.errors or self._progress.wait(TIMEOUT_SECONDS), "the load has stalled"

    def finish(self):
        self._stopping.set()
        for thread in self._threads:
            thread.join()

    def _run_worker(self, url, workspace, tokens, name):
        rng = random.Random(name)
        client = _PaymentClient(url, workspace, tokens)
        while not self._stopping.wait(rng.uniform(0.01, 0.1)):
            payment = Payment(workspace, f"{name}-{rng.getrandbits(48):x}")
            self.payments.append(payment)
            memo = (
                random.Random(payment.key)
                .randbytes(100_000 if self.uses_large_payloads else 8)
                .hex()
            )
            try:
                client.pay(payment, {"amount": rng.randrange(100, 1000), "memo": memo}, rng)
            except Exception as error:
                self.errors.append(f"{payment.key}: {error!r}")
            with self._progress:
                self._progress.notify_all()


def _run_concurrently(*functions):
    with ThreadPoolExecutor(len(functions)) as pool:
        for future in [pool.submit(function) for function in functions]:
            future.result()


class _PaymentClient:
    def __init__(self, url, workspace, tokens):
        self.clients = {
            uri: connect(url, token=token, retry_for=TIMEOUT_SECONDS)
            for uri, token in tokens.items()
        }
        self.gate = Gate(
            self.clients[PAYER], workspace=workspace, agent=PAYER, reviewers=[ANA, BEN]
        )

    def pay(self, payment, artefact, rng):
        _run_concurrently(*[partial(self.request, payment, artefact)] * 2)
        decisions = [
            partial(self.decide, payment, artefact, reviewer, decision, rng.uniform(0, 0.01))
            for reviewer, decision in [(ANA, "approve"), (BEN, rng.choice(["reject", "override"]))]
        ]
        _run_concurrently(*decisions, *[partial(self.run, payment)] * 2)

    def request(self, payment, artefact):
        review = self.gate.request(artefact, kind="transfer", key=payment.key)
        payment.task_ids.append(review.task_id)
        payment.acknowledged += [("task.create", PAYER), ("task.complete", PAYER)]

    def decide(self, payment, artefact, reviewer, decision, delay):
        override_params = {
            "diff": [{"op": "replace", "path": "/amount", "value": 50}],
            "rationale": "capped",
        }
        params, amount = {
            "approve": ({}, artefact["amount"]),
            "override": (override_params, 50),
            "reject": ({"comment": "not ours"}, None),
        }[decision]
        send = getattr(self.clients[reviewer].api.decide, decision)
        time.sleep(delay)
        try:
            send(workspace=payment.workspace, from_=reviewer, task_id=payment.task_ids[0], **params)
        except CoordinatorError as error:
            if error.code != NOT_REVIEWABLE:
                raise
            return
        payment.acknowledged.append((f"decide.{decision}", reviewer))
        payment.outcomes.append("approved" if amount else "rejected")
        payment.approved = amount

    def run(self, payment):
        def transfer(artefact):
            payment.acknowledged.append(("task.claim", PAYER))
            payment.paid.append(artefact["amount"])
            return artefact["amount"]

        review = self.gate.review(payment.task_ids[0])
        payment.outcomes.append(review.wait(TIMEOUT_SECONDS).outcome)
        try:
            review.run(transfer)
        except (NotApproved, RunUnsettled):
            return
        payment.acknowledged.append(("task.settle", PAYER))

"""Values that JSON cannot hold pass through the gate, and a refused edit reopens its review."""

import asyncio
import threading
import time
from datetime import timedelta
from typing import Annotated

import numpy
import pytest
from chap_coordinator import CoordinatorError, Gate, NotApproved
from pydantic import BaseModel, Field, field_validator
from support.embedded_workspace import ADMIN, ANA, BEN, PAYER, WORKSPACE
from support.guard_calls import guard_identity, open_review

# The value, its JSON form, an edit of that form, and the edited value.
CASES = {
    "integer": (2**64, "18446744073709551616", "18446744073709551617", 2**64 + 1),
    "long integer": (10**5000, "1" + "0" * 5000, "5", 5),
    "float": (6.02e23, "602000000000000000000000", "7" + "0" * 23, 7e23),
    "bytes": (b"%PDF\xff", "JVBERv8=", "YQ==", b"a"),
    "set": ({"ben", "ana"}, ["ana", "ben"], ["cy", "ana"], {"ana", "cy"}),
    "frozenset": (frozenset({(10, b"a")}), [[10, "YQ=="]], [], frozenset()),
    "duration": (timedelta(days=-1, seconds=0.5), "-PT23H59M59.5S", "P1W", timedelta(days=7)),
    "int64": (numpy.int64(2**62), "4611686018427387904", 3, numpy.int64(3)),
    "float32": (numpy.float32(0.5), 0.5, 2, numpy.float32(2)),
    "array": (numpy.array([[1, 2]], "int8"), [[1, 2]], [[3]], numpy.array([[3]], "int8")),
    "datetime64": (
        numpy.datetime64("2027-01-02"),
        "2027-01-02",
        "2027-01-03",
        numpy.datetime64("2027-01-03"),
    ),
}
for_each_case = pytest.mark.parametrize("case", CASES.values(), ids=CASES)


def assert_same_value(actual, expected):
    assert type(actual) is type(expected)
    assert getattr(actual, "dtype", None) == getattr(expected, "dtype", None)
    assert numpy.array_equal(actual, expected)


@for_each_case
@pytest.mark.parametrize("is_declared", [True, False])
def test_guard_converts_edit_and_stored_result(embedded_workspace, case, is_declared):
    value, form, edit, expected = case
    echo = guard_identity(embedded_workspace, type(value) if is_declared else None)
    task = open_review(embedded_workspace, echo, value)
    assert embedded_workspace.describe(task["id"])["pending_artefact"] == {"value": form}
    embedded_workspace.edit(task["id"], "/value", edit)
    assert_same_value(echo(value), expected)
    if is_declared:
        assert numpy.array_equal(echo(value), expected)


@for_each_case
@pytest.mark.parametrize("is_edited", [True, False])
def test_resumed_review_restores_value(embedded_workspace, case, is_edited):
    value, form, edit, expected = case
    task_id = embedded_workspace.request({"value": value, "text": form}).task_id
    embedded_workspace.edit(task_id, "/value", edit) if is_edited else embedded_workspace.approve(
        task_id
    )
    approved = asyncio.run(embedded_workspace.gate.review(task_id).arun(lambda artefact: artefact))
    assert_same_value(approved["value"], expected if is_edited else value)
    assert approved["text"] == form


def test_default_that_0_4_omitted_stays_omitted(embedded_workspace):
    @embedded_workspace.gate.guard(timeout=0)
    def pay(amount, delay=timedelta(days=1)): ...

    assert open_review(embedded_workspace, pay, 5)["artefact"] == {"amount": 5}


def test_wire_still_refuses_large_number(embedded_workspace):
    with pytest.raises((CoordinatorError, ValueError), match="input"):
        embedded_workspace.call(PAYER, "task.create", kind="k", assignee=PAYER, input={"id": 2**64})


def test_annotated_bound_is_checked_at_the_edit(embedded_workspace):
    echo = guard_identity(embedded_workspace, list[Annotated[int, Field(gt=0)]])
    with pytest.raises(CoordinatorError, match="/value/0 must be greater than 0"):
        embedded_workspace.edit(open_review(embedded_workspace, echo, [1])["id"], "/value/0", -1)


class Payment(BaseModel):
    amount: int

    @field_validator("amount")
    @classmethod
    def check_amount(cls, amount):
        if amount % 10:
            raise ValueError("must be a multiple of ten")
        return amount


def test_guard_waits_again_after_refusing_an_edit(embedded_workspace):
    paid = []

    @embedded_workspace.gate.guard(key=lambda payment: "once", timeout=30)
    def pay(payment: Payment):
        paid.append(payment.amount)

    def wait_for_open_task():
        deadline = time.monotonic() + 30
        while not (tasks := embedded_workspace.list_open_tasks()) and time.monotonic() < deadline:
            time.sleep(0.01)
        return tasks[0]["id"]

    caller = threading.Thread(target=pay, args=[Payment(amount=500)])
    caller.start()
    embedded_workspace.edit(wait_for_open_task(), "/payment/amount", 55)
    task_id = wait_for_open_task()
    assert "multiple of ten" in embedded_workspace.describe(task_id)["review"]["caution"]
    embedded_workspace.edit(task_id, "/payment/amount", 50)
    caller.join()
    assert paid == [50]


def test_empty_reviewers_are_refused(embedded_workspace):
    for create in (
        lambda: Gate(
            embedded_workspace.coordinator, workspace=WORKSPACE, agent=PAYER, reviewers=[]
        ),
        lambda: embedded_workspace.request(reviewers=()),
        lambda: embedded_workspace.gate.guard(reviewers=[]),
    ):
        with pytest.raises(CoordinatorError, match="reviewers must not be empty"):
            create()


def test_gate_does_not_rejoin_an_evicted_reviewer(embedded_workspace):
    embedded_workspace.call(ADMIN, "workspace.evict", uri=BEN)
    gate = Gate(
        embedded_workspace.coordinator, workspace=WORKSPACE, agent=PAYER, reviewers=[ANA, BEN]
    )
    review = gate.request({}, kind="transfer")
    with pytest.raises(CoordinatorError):
        embedded_workspace.approve(review.task_id, BEN)
    with pytest.raises(NotApproved, match="pending"):
        review.run(print)

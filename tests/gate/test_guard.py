import asyncio
import dataclasses
import datetime
import enum
import uuid
from collections.abc import Iterable
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Literal, NamedTuple, NewType, TypedDict

import pydantic
import pytest
from chap_coordinator import CoordinatorError
from support.embedded_workspace import EmbeddedWorkspace
from support.guard_calls import guard_identity, open_review


class Speed(enum.Enum):
    SLOW = 1
    FAST = 2


@dataclasses.dataclass
class LineItem:
    price: Decimal
    due: datetime.date


class Payee(pydantic.BaseModel, strict=True, extra="forbid"):
    name: str = pydantic.Field(alias="fullName")
    limit: Decimal = Decimal(1)

    @pydantic.computed_field
    def initial(self) -> str:
        return self.name[0]


class Webhook(pydantic.BaseModel):
    url: pydantic.HttpUrl


class Fee(NamedTuple):
    amount: Decimal | None


class Terms(TypedDict):
    due: datetime.date


DUE_DATE, SAMPLE_UUID = datetime.date(2030, 1, 2), uuid.UUID(int=7)
DUE_TIME = datetime.datetime(2030, 1, 2, 12, tzinfo=datetime.timezone.utc)


@pytest.fixture
def workspace():
    return EmbeddedWorkspace(None)


@pytest.mark.parametrize(
    ("annotation", "proposed", "edit", "expected"),
    [
        (float, 1.5, 50, 50.0),
        (Decimal, Decimal("500.00"), "49.90", Decimal("49.90")),
        (Decimal, Decimal(500), 49.99, Decimal("49.99")),
        (Decimal | None, None, "5", Decimal(5)),
        (Annotated[Decimal, "euros"], Decimal(1), "5", Decimal(5)),
        (NewType("Euros", Decimal), Decimal(1), "5", Decimal(5)),
        ("Decimal", Decimal(1), "5", Decimal(5)),
        (datetime.date, datetime.date.min, "2030-01-02", DUE_DATE),
        (datetime.datetime, datetime.datetime.min, "2030-01-02T12:00:00Z", DUE_TIME),
        (uuid.UUID, uuid.UUID(int=1), str(SAMPLE_UUID), SAMPLE_UUID),
        (Path, Path("a"), "b", Path("b")),
        (Speed, Speed.SLOW, 2, Speed.FAST),
        (Literal["a", "b"], "a", "b", "b"),
        (tuple[int, Decimal], (1, Decimal(1)), [2, "3"], (2, Decimal(3))),
        (
            list[LineItem],
            [],
            [{"price": "2", "due": "2030-01-02"}],
            [LineItem(Decimal(2), DUE_DATE)],
        ),
        (Iterable[Decimal], [], ["2"], [Decimal(2)]),
        (dict[uuid.UUID, float], {}, {str(SAMPLE_UUID): 2}, {SAMPLE_UUID: 2.0}),
        (dict[str, float] | None, None, {"a": 2}, {"a": 2.0}),
        (dict | None, {"a": 1}, {"b": [2]}, {"b": [2]}),
        (dict | None, {"a": 1}, None, None),
        (Fee, Fee(None), ["2"], Fee(Decimal(2))),
        (Terms, {}, {"due": "2030-01-02"}, {"due": DUE_DATE}),
        (Payee, Payee(fullName="Al"), {"name": "Bo", "limit": "1"}, Payee(fullName="Bo")),
        (
            Webhook,
            Webhook(url="http://a.test"),
            {"url": "http://b.test"},
            Webhook(url="http://b.test"),
        ),
    ],
)
def test_edit_and_stored_result_are_converted_to_the_annotated_type(
    workspace, annotation, proposed, edit, expected
):
    echo = guard_identity(workspace, annotation)
    workspace.edit(open_review(workspace, echo, proposed)["id"], "/value", edit)
    assert [repr(echo(proposed)) for _ in range(2)] == [repr(expected)] * 2


def test_edit_of_a_union_keeps_the_proposed_type(workspace):
    echo = guard_identity(workspace, str | Decimal)
    workspace.edit(open_review(workspace, echo, Decimal(1))["id"], "/value", "5")
    assert echo(Decimal(1)) == Decimal(5)


def test_edit_without_an_annotation_keeps_the_proposed_type(workspace):
    echo, proposed = guard_identity(workspace), {"lines": [LineItem(Decimal(1), DUE_DATE)]}
    workspace.edit(open_review(workspace, echo, proposed)["id"], "/value/lines/0/price", "2")
    assert echo(proposed) == {"lines": [LineItem(Decimal(2), DUE_DATE)]}


@pytest.mark.parametrize(
    ("annotation", "proposed", "edit"),
    [(int, 1, True), (int, 1, 1.5), (float, 1.0, "2"), (Speed, Speed.SLOW, 9), (Decimal, 1, "ten")],
)
def test_edit_of_the_wrong_type_is_refused_when_it_is_made(workspace, annotation, proposed, edit):
    echo = guard_identity(workspace, annotation)
    task_id = open_review(workspace, echo, proposed)["id"]
    with pytest.raises(CoordinatorError, match="/value must"):
        workspace.edit(task_id, "/value", edit)
    workspace.approve(task_id)
    assert echo(proposed) == proposed


@pytest.mark.parametrize("annotation", [int, int | None, Decimal, Literal[1]])
def test_type_error_omits_the_edited_value(workspace, annotation):
    task_id = open_review(workspace, guard_identity(workspace, annotation), 1)["id"]
    with pytest.raises(CoordinatorError, match="/value must") as raised:
        workspace.edit(task_id, "/value", "hunter2 " * 1000)
    assert "hunter2" not in str(raised.value)


def test_unedited_object_is_passed_as_a_copy_of_the_same_class(workspace):
    class VipPayee(Payee):
        level: int = 3

    echo, payee = guard_identity(workspace, Payee), VipPayee(fullName="Al")
    task = open_review(workspace, echo, payee)
    assert task["artefact"] == {"value": {"name": "Al", "limit": "1", "level": 3}}
    workspace.approve(task["id"])
    received = echo(payee)
    assert (type(received), received) == (VipPayee, payee)
    assert received is not payee


def test_edited_object_keeps_its_subclass(workspace):
    @dataclasses.dataclass
    class TaxedLineItem(LineItem):
        tax: int

    echo, line = guard_identity(workspace, LineItem), TaxedLineItem(Decimal(1), DUE_DATE, 20)
    workspace.edit(open_review(workspace, echo, line)["id"], "/value/tax", 7)
    assert echo(line) == TaxedLineItem(Decimal(1), DUE_DATE, 7)


def test_argument_mutation_during_review_is_ignored(workspace):
    line = LineItem(Decimal(1), DUE_DATE)

    @workspace.gate.guard
    async def buy(line: LineItem):
        return line.price

    async def main():
        buy_task = asyncio.create_task(buy(line))
        while not workspace.list_open_tasks():
            await asyncio.sleep(0.01)
        line.price = Decimal(90_000)
        workspace.approve(workspace.list_open_tasks()[0]["id"])
        return await buy_task

    assert asyncio.run(main()) == 1


def test_artefact_has_every_argument_except_self_and_excluded_ones(workspace):
    class Bank:
        @workspace.gate.guard(key="invoice", timeout=0, exclude=["session"])
        def transfer(self, invoice, /, session, *fees: Decimal, currency="EUR", **notes):
            return self, session, fees, currency, notes

    bank, session = Bank(), object()
    task = open_review(workspace, bank.transfer, 7, session, Decimal(1), memo="rent")
    expected_artefact = {"invoice": 7, "fees": ["1"], "currency": "EUR", "notes": {"memo": "rent"}}
    assert (task["kind"], task["artefact"]) == ("transfer", expected_artefact)
    workspace.edit(task["id"], "/fees/-", "2")
    result = bank.transfer(7, session, Decimal(1), memo="rent")
    assert result == (bank, session, (Decimal(1), Decimal(2)), "EUR", {"memo": "rent"})


def test_edit_cannot_add_an_argument(workspace):
    echo = guard_identity(workspace, int)
    task_id = open_review(workspace, echo, 1)["id"]
    with pytest.raises(CoordinatorError, match="/force is not allowed"):
        workspace.edit(task_id, "/force", True)


def test_invalid_guard_raises_at_decoration_time(workspace):
    with pytest.raises(ValueError, match="no parameter 'invoce'"):
        workspace.gate.guard(key="invoce")(lambda invoice: None)
    with pytest.raises(TypeError, match="generator"):
        workspace.gate.guard(lambda: (yield))

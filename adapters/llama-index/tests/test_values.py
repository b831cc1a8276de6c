"""What the log stores of a proposal or a typed response, and what the action receives."""

import asyncio
import dataclasses
import datetime
import json
from decimal import Decimal

import pydantic
import pytest
from chap_llama_index import ChapBridgeError, ChapHitlBridge
from support.embedded_workspace import ANA, PAYER, WORKSPACE, EmbeddedWorkspace
from workflows.events import Event, HumanResponseEvent, InputRequiredEvent

ZONE = datetime.timezone(datetime.timedelta(hours=2))
SECRET = "sk-4f9a81c2e7"


class Transfer(Event):
    to: str


class Payment(pydantic.BaseModel):
    cents: int
    memo: str
    token: pydantic.SecretStr
    dry_run: bool = pydantic.Field(False, exclude=True)

    @pydantic.field_validator("cents")
    @classmethod
    def convert_to_cents(cls, dollars):
        return dollars * 100


class Batch(pydantic.BaseModel):
    transfer: Transfer


@dataclasses.dataclass
class Schedule:
    transfer: Transfer


class PaymentRequest(InputRequiredEvent):
    amount: Decimal
    due: datetime.date | None = None
    proposed: dict | None = None
    dry_run: bool = pydantic.Field(False, exclude=True)


class PaymentResponse(HumanResponseEvent):
    amount: Decimal


@pytest.fixture
def workspace():
    return EmbeddedWorkspace(None)


@pytest.fixture
def bridge(workspace):
    return create_bridge(workspace)


def create_bridge(workspace):
    return ChapHitlBridge(workspace.coordinator, WORKSPACE, PAYER, ANA)


def open_review(bridge, event):
    return asyncio.run(bridge.open_review(event, key="INV-7")).task_id


def run_approved(bridge, task_id):
    """Return the values that the action receives."""
    received = []
    asyncio.run(bridge.run_approved({"task_id": task_id}, received.append))
    return received


def test_action_gets_snapshot_with_only_the_edit(workspace, bridge):
    payment = Payment(cents=5, memo="rent", token=SECRET, dry_run=True)
    proposed = {"z": payment, "at": datetime.datetime(2030, 1, 2, tzinfo=ZONE), "a": [1]}
    task_id = open_review(bridge, InputRequiredEvent(proposed=proposed))
    proposed["a"].append(2)
    payment.cents = 1
    workspace.edit(task_id, "/z/memo", "deposit")
    (received,) = run_approved(bridge, task_id)
    assert (list(received), received["at"].tzinfo, received["a"]) == (["z", "at", "a"], ZONE, [1])
    assert dict(received["z"]) == {**dict(payment), "cents": 500, "memo": "deposit"}


def test_edited_event_field_gets_declared_type(workspace, bridge):
    task_id = open_review(bridge, PaymentRequest(amount=5, dry_run=True, memo="rent"))
    assert workspace.describe(task_id)["input"] == {"amount": "5", "due": None, "memo": "rent"}
    workspace.edit(task_id, "/due", "2030-01-02")
    due = datetime.date(2030, 1, 2)
    expected = {"amount": Decimal(5), "due": due, "dry_run": True, "memo": "rent"}
    assert run_approved(bridge, task_id) == [expected]


def test_secret_in_error_is_not_logged(workspace, bridge):
    def raise_error(payment):
        raise RuntimeError(f"invalid token {payment['token'].get_secret_value()}")

    task_id = open_review(bridge, {"token": pydantic.SecretStr(SECRET)})
    workspace.approve(task_id)
    with pytest.raises(ValueError, match="masked secret"):
        run_approved(create_bridge(workspace), task_id)
    with pytest.raises(RuntimeError, match=SECRET):
        asyncio.run(bridge.run_approved({"task_id": task_id}, raise_error))
    bridge.record_decision({"token": pydantic.SecretStr(SECRET)}, {}, decision="approve")
    assert SECRET not in json.dumps(bridge.audit())


def test_revision_replaces_snapshot(workspace, bridge):
    review = asyncio.run(bridge.open_review({"token": pydantic.SecretStr("first")}, key="a"))
    workspace.reject(review.task_id, "rotate the token", request_revision=True)
    revision = {"token": pydantic.SecretStr(SECRET), "amount": Decimal(1)}
    asyncio.run(review.arevise(revision))
    workspace.approve(review.task_id)
    received = []
    review.run(received.append)
    assert received == [revision]


def test_nested_events_are_logged_and_edited_by_fields(workspace, bridge):
    transfer, fields = Transfer(to="acct-9", amount=500), {"to": "acct-9", "amount": 500}
    proposed = {
        "list": [Event(inner=transfer)],
        "model": Batch(transfer=transfer),
        "dataclass": Schedule(transfer),
    }
    wrapped = {"transfer": fields}
    expected = {"list": [{"inner": fields}], "model": wrapped, "dataclass": wrapped}
    task_id = open_review(bridge, proposed)
    recorded_id = bridge.record_decision(proposed, {}, decision="approve")
    assert [workspace.describe(item)["input"] for item in (task_id, recorded_id)] == [expected] * 2
    workspace.edit(task_id, "/model/transfer/amount", 50)
    (received,) = run_approved(bridge, task_id)
    inner = received["list"][0].inner
    assert (inner, inner.to, inner["to"]) == (fields, "acct-9", "acct-9")
    assert received["model"] == Batch(transfer=Transfer(to="acct-9", amount=50))
    assert (received["dataclass"], transfer.amount) == (Schedule(transfer), 500)


@pytest.mark.parametrize("amount", [500, 50])
def test_review_opened_by_0_4_0_is_found_and_runs_once(workspace, bridge, amount):
    artefact = {"to": "acct-9", "_data": {"amount": 500}}
    task_id = bridge.gate.request(artefact, kind="workflow_output", key="INV-7").task_id
    workspace.edit(task_id, "/_data/amount", amount) if amount == 50 else workspace.approve(task_id)
    event = InputRequiredEvent(proposed=Transfer(to="acct-9", amount=500))
    assert open_review(bridge, event) == task_id
    assert run_approved(bridge, task_id) == [{"to": "acct-9", "amount": amount}]
    assert run_approved(bridge, open_review(bridge, event)) == []
    with pytest.raises(ChapBridgeError, match="sha256"):
        open_review(bridge, InputRequiredEvent(proposed=Transfer(to="acct-9", amount=1)))


def test_decision_recorded_by_0_4_0_is_found_by_key(bridge):
    options = {"decision": "approve", "key": "INV-7"}
    task_id = bridge.record_decision({"to": "acct-9", "_data": {"amount": 500}}, {}, **options)
    event = InputRequiredEvent(proposed=Transfer(to="acct-9", amount=500))
    assert bridge.record_decision(event, {}, **options) == task_id


@pytest.mark.parametrize(
    "response",
    [
        PaymentResponse(amount=50),
        HumanResponseEvent(approved=False),
        HumanResponseEvent(response="no"),
        {"decision": "reject"},
    ],
)
def test_response_that_edits_or_rejects_is_not_logged_as_approval(bridge, response):
    entries = bridge.audit()
    with pytest.raises(ValueError, match="override or reject"):
        bridge.record_decision(PaymentRequest(amount=100), response, decision="approve")
    assert bridge.audit() == entries


def test_typed_response_supplies_the_edit(workspace, bridge):
    proposal = PaymentRequest(amount=100)
    bridge.record_decision(proposal, PaymentResponse(amount=100, ui=object()), decision="approve")
    bridge.record_decision(proposal, PaymentResponse(amount=50), decision="override")
    (entry,) = workspace.list_entries("decide.override")
    diff = entry["envelope"]["params"]["diff"]
    assert diff == [{"op": "replace", "path": "/amount", "value": "50"}]


class TextResponse(HumanResponseEvent):
    amount: int
    approved: bool
    response: str
    rationale: str


def test_await_response_fills_required_fields_after_rejection(workspace, bridge):
    task_id = open_review(bridge, {"amount": 1})
    workspace.reject(task_id, "duplicate")
    event = asyncio.run(bridge.await_response(task_id, TextResponse))
    assert (event.amount, event.approved, event.response) == (1, False, "duplicate")
    assert event.outcome == "rejected"


def test_await_response_builds_text_response_after_approval(workspace, bridge):
    task_id = open_review(bridge, {"amount": 1})
    workspace.approve(task_id)
    event = asyncio.run(bridge.await_response(task_id, TextResponse))
    assert (event.amount, event.approved, event.response) == (1, True, "approved")
    with pytest.raises(ValueError, match="rationale"):
        asyncio.run(bridge.await_response(task_id, TextResponse, rationale=1))


def test_await_response_builds_subclass_with_any_field(workspace, bridge):
    task_id = open_review(bridge, PaymentRequest(amount=100))
    workspace.edit(task_id, "/amount", "50")
    fields = {"user_name": "ana", "event_id": 1, "response": "ok"}
    response = asyncio.run(bridge.await_response(task_id, PaymentResponse, **fields))
    assert (type(response), response.amount) == (PaymentResponse, 50)
    assert response.to_dict().items() >= fields.items()


@pytest.mark.parametrize(
    "fields", [{"outcome": "approved"}, {"decision": "approve"}, {"response": {"amount": 1}}]
)
def test_await_response_refuses_field_that_contradicts_decision(workspace, bridge, fields):
    task_id = open_review(bridge, {"amount": 1})
    workspace.reject(task_id, "duplicate")
    with pytest.raises(ValueError, match=next(iter(fields))):
        asyncio.run(bridge.await_response(task_id, **fields))

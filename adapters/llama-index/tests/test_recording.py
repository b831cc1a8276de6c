import asyncio
import dataclasses
import datetime
import enum
import subprocess
import sys
import types
import uuid
from decimal import Decimal
from pathlib import Path
from typing import Annotated

import pydantic
import pytest
from chap_coordinator import Coordinator, content_hash, new_signing_key
from chap_llama_index import ChapBridgeError, ChapHitlBridge
from support import run_chap
from support.embedded_workspace import ANA, BEN, PAYER, WORKSPACE, EmbeddedWorkspace
from workflows import Workflow, step
from workflows.events import HumanResponseEvent, InputRequiredEvent, StartEvent, StopEvent

AGENT, ALICE, SAM = "agent:writer#v1", "human:alice@example.org", "human:sam@example.org"
PAYMENT = {"amount": 100, "to": "acct-9"}


def create_bridge(coordinator=None, **options):
    return ChapHitlBridge(coordinator or Coordinator(), "wsp_payments", AGENT, ALICE, **options)


@pytest.fixture
def bridge():
    return create_bridge()


def get_last_request(bridge, method=None):
    calls = [entry["envelope"] for entry in bridge.audit()]
    call = next(call for call in reversed(calls) if method in (None, call["method"]))
    return {**call["params"], "method": call["method"]}


class PaymentWorkflow(Workflow):
    @step
    async def propose(self, event: StartEvent) -> InputRequiredEvent:
        return InputRequiredEvent(proposed=PAYMENT)

    @step
    async def finish(self, event: HumanResponseEvent) -> StopEvent:
        return StopEvent(result=event.response)


def test_quick_start_logs_override():
    bridge = ChapHitlBridge(
        Coordinator(),
        workspace="wsp_payments",
        agent="agent:writer#v1",
        reviewer="human:alice@example.org",
    )

    async def run_quick_start(workflow):
        handler = workflow.run()
        async for event in handler.stream_events():
            if isinstance(event, InputRequiredEvent):
                response = HumanResponseEvent(
                    response={"amount": 50, "to": "acct-9"},
                    decision="override",
                    user_name="human:sam@example.org",
                    rationale="over the desk limit; capped to 50",
                    tags=["limit-exceeded"],
                )
                bridge.record_decision(event, response, decision=response.get("decision"))
                handler.ctx.send_event(response)
        return await handler

    assert asyncio.run(run_quick_start(PaymentWorkflow())) == {"amount": 50, "to": "acct-9"}
    entries = bridge.audit()
    assert [
        (item["seq"], item["envelope"]["method"], item["envelope"]["params"]["from"])
        for item in entries[1:]
    ] == [
        (1, "participant.join", AGENT),
        (2, "participant.join", ALICE),
        (3, "participant.join", SAM),
        (4, "task.create", AGENT),
        (5, "task.complete", AGENT),
        (6, "review.request", AGENT),
        (7, "decide.override", SAM),
    ]
    assert all(entry["prev_hash"] for entry in entries)
    assert get_last_request(bridge, "review.request")["to"] == SAM
    edit = get_last_request(bridge)
    assert edit["diff"] == [{"op": "replace", "path": "/amount", "value": 50}]
    assert (edit["tags"], edit["intent_preserved"]) == (["limit-exceeded"], True)
    assert edit["approved_artefact_digest"] == content_hash(PAYMENT)


class TypedRequest(InputRequiredEvent):
    amount: int
    proposed: dict | None = None


class TypedResponse(HumanResponseEvent):
    user_name: str
    rationale: str | None = None


@dataclasses.dataclass(slots=True)
class SlottedRequest:
    amount: int
    memo: str


@pytest.mark.parametrize(
    "event",
    [
        TypedRequest(amount=100, memo="rent"),
        InputRequiredEvent(amount=100, memo="rent"),
        {"amount": 100, "memo": "rent"},
        types.SimpleNamespace(amount=100, memo="rent"),
        SlottedRequest(100, "rent"),
    ],
)
def test_declared_and_dynamic_fields_are_both_read(bridge, event):
    bridge.record_decision(event, TypedResponse(user_name="sam", tags=["ok"]), decision="approve")
    assert get_last_request(bridge, "review.request")["artefact"] == {"amount": 100, "memo": "rent"}
    assert (get_last_request(bridge)["from"], get_last_request(bridge)["tags"]) == (
        "human:sam",
        ["ok"],
    )


class Speed(enum.Enum):
    FAST = "fast"


class Party(pydantic.BaseModel):
    limit: Decimal


class PremiumParty(Party):
    since: datetime.date


class Order(pydantic.BaseModel):
    party: Party


class Blob(pydantic.BaseModel):
    data: Annotated[bytes, pydantic.PlainSerializer(lambda data: data.hex())]


SAMPLE_DATE = datetime.date(2030, 1, 2)


@pytest.mark.parametrize(
    ("proposed", "logged"),
    [
        *[(value, value) for value in (0, "", [], {}, False, 49.99)],
        (Decimal("49.90"), "49.90"),
        (SAMPLE_DATE, "2030-01-02"),
        (datetime.datetime(2030, 1, 2, 3, 4, 5, 6), "2030-01-02T03:04:05.000006"),
        (uuid.UUID(int=1), "00000000-0000-0000-0000-000000000001"),
        ((Speed.FAST, 1), ["fast", 1]),
        (Blob(data=b"a"), {"data": "61"}),
        (SlottedRequest(1, "a"), {"amount": 1, "memo": "a"}),
        (
            Order(party=PremiumParty(limit=2, since=SAMPLE_DATE)),
            {"party": {"limit": "2", "since": "2030-01-02"}},
        ),
    ],
)
def test_proposal_is_recorded_losslessly(bridge, proposed, logged):
    bridge.record_decision(
        InputRequiredEvent(proposed=proposed, prefix="?"), {}, decision="approve"
    )
    assert get_last_request(bridge)["approved_artefact_digest"] == content_hash(logged)
    bridge.record_decision(TypedRequest(amount=1), {}, decision="approve", proposed=proposed)
    assert get_last_request(bridge, "review.request")["artefact"] == logged


@pytest.mark.parametrize("edit", [True, 0, "", [], None])
def test_type_change_or_empty_value_is_logged_as_edit(bridge, edit):
    bridge.record_decision({"n": 1}, {"response": {"n": edit}}, decision="override")
    assert repr(get_last_request(bridge)["diff"][0]["value"]) == repr(edit)


def test_empty_response_is_edit_and_unchanged_response_is_approval(bridge):
    bridge.record_decision({"proposed": "text"}, {"response": ""}, decision="override")
    assert get_last_request(bridge)["diff"] == [{"op": "replace", "path": "", "value": ""}]
    bridge.record_decision(PAYMENT, {"response": PAYMENT}, decision="override")
    assert get_last_request(bridge)["method"] == "decide.approve"


def test_keywords_take_precedence_over_event_fields(bridge):
    response = {"response": object(), "user_name": "sam", "rationale": "a", "tags": ["a"]}
    keywords = {"rationale": "b", "tags": [], "intent_preserved": False}
    bridge.record_decision(
        {}, response, decision="override", returned=[], approver="bo", **keywords
    )
    assert get_last_request(bridge).items() >= {**keywords, "from": "human:bo"}.items()


def test_intent_preserved_is_read_from_response(bridge):
    response = HumanResponseEvent(response={"refund": 1}, intent_preserved=False)
    bridge.record_decision(PAYMENT, response, decision="override")
    assert get_last_request(bridge)["intent_preserved"] is False


def test_text_response_approves_or_becomes_rejection_comment(bridge):
    bridge.record_decision(PAYMENT, HumanResponseEvent(response="yes"), decision="approve")
    assert (get_last_request(bridge)["method"], get_last_request(bridge)["from"]) == (
        "decide.approve",
        ALICE,
    )
    bridge.record_decision(PAYMENT, HumanResponseEvent(response="too much"), decision="reject")
    assert (get_last_request(bridge)["method"], get_last_request(bridge)["comment"]) == (
        "decide.reject",
        "too much",
    )


AMOUNT_PATCH = [{"op": "replace", "path": "/amount", "value": 50}]
CYCLIC_DICT = {}
CYCLIC_DICT["self"] = CYCLIC_DICT


@pytest.mark.parametrize(
    ("keywords", "error_pattern"),
    [
        ({"decision": "maybe"}, "approve.*override.*reject"),
        ({"decision": None}, "decision"),
        ({"approver": AGENT}, "is the agent"),
        ({"approver": "robot:x"}, "known scheme"),
        ({"proposed": {"lines": [1, {"at": object()}]}}, r"lines.1.*at"),
        ({"proposed": {"rate": float("nan")}}, "rate"),
        ({"proposed": {"id": 2**60}}, "id"),
        ({"proposed": CYCLIC_DICT}, "levels|deep"),
        ({"proposed": "x" * (18 << 20)}, "bytes|large"),
        ({"returned": {"amount": 50}}, "changes .amount"),
        ({"returned": {"amount": True}, "proposed": {"amount": 1}}, "changes .amount"),
        ({"returned": "pay 900", "proposed": "pay 100"}, "other content"),
        ({"returned": [2], "proposed": [1]}, "other content"),
        ({"returned": -900, "proposed": 100}, "other content"),
        ({"decision": "override"}, "needs `returned`"),
        ({"decision": "override", "diff": AMOUNT_PATCH, "returned": PAYMENT}, "does not give"),
        ({"decision": "override", "diff": [{"op": "remove", "path": "/x"}]}, "does not apply"),
    ],
)
def test_invalid_decision_raises_before_any_write(bridge, keywords, error_pattern):
    entries_before = bridge.audit()
    with pytest.raises(ValueError, match=error_pattern):
        bridge.record_decision(PAYMENT, {"user_name": "sam"}, **{"decision": "approve", **keywords})
    assert bridge.audit() == entries_before


def test_unauthorised_decision_is_rolled_back():
    embedded_workspace = EmbeddedWorkspace(None, {"rules": [{"reviewers": [BEN]}]})
    bridge = ChapHitlBridge(embedded_workspace.coordinator, WORKSPACE, PAYER, ANA)
    entries_before = bridge.audit()
    with pytest.raises(ChapBridgeError) as raised:
        bridge.record_decision(PAYMENT, {"user_name": "newcomer"}, decision="approve")
    assert (raised.value.code, bridge.audit()) == (-32011, entries_before)
    task_id = bridge.record_decision(PAYMENT, {"user_name": BEN}, decision="approve")
    assert embedded_workspace.describe(task_id)["outcome"] == "approved"


def test_repeated_key_returns_first_task(bridge):
    task_id = bridge.record_decision(PAYMENT, {"user_name": SAM}, decision="approve", key="INV-7")
    entries_before, second_bridge = bridge.audit(), create_bridge(bridge.coord)
    assert (
        second_bridge.record_decision(PAYMENT, {}, decision="approve", approver=SAM, key="INV-7")
        == task_id
    )
    for change in ({"decision": "reject"}, {"proposed": 1}, {"approver": ALICE}):
        with pytest.raises(ChapBridgeError):
            keywords = {"decision": "approve", "approver": SAM, **change}
            second_bridge.record_decision(PAYMENT, {}, key="INV-7", **keywords)
    assert bridge.audit() == entries_before


def test_on_envelope_receives_each_logged_request():
    observed_calls = []
    bridge = create_bridge(on_envelope=lambda *call: observed_calls.append(call))
    bridge.record_decision(PAYMENT, {}, decision="override", diff=AMOUNT_PATCH)
    logged = [entry["envelope"] for entry in bridge.audit()[3:]]
    assert observed_calls == [(call["method"], call["params"]) for call in logged]


def test_workspace_is_created_with_requested_profiles():
    bridge = create_bridge(profiles=["core/1.0", "review/1.0", "modes/1.0"])
    task_id = bridge.record_decision(PAYMENT, {}, decision="approve")
    assert "modes/1.0" in bridge.coord.api.workspace.describe(workspace="wsp_payments")["profiles"]
    assert bridge.gate.review(task_id).wait(0).approved


def test_signing_key_signs_the_agents_calls():
    bridge = create_bridge(signing_key=new_signing_key())
    bridge.record_decision(PAYMENT, {}, decision="approve")
    assert ["sig" in entry["envelope"] for entry in bridge.audit()[3:]] == [True, True, True, False]


def run_python(*arguments):
    process = subprocess.run([sys.executable, *arguments], capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    return process.stdout


def test_recording_needs_no_framework():
    script = """
import sys
sys.modules["workflows"] = sys.modules["pydantic"] = None
from chap_coordinator import Coordinator
from chap_llama_index import ChapHitlBridge
bridge = ChapHitlBridge(Coordinator(), "wsp_a", "agent:a", "ana")
print(bridge.record_decision({"amount": 1}, {"response": "yes"}, decision="approve"))
"""
    assert run_python("-c", script).startswith("tsk_")


def test_example_logs_four_decisions_and_verifies_them(tmp_path):
    example = Path(__file__).parents[1] / "examples" / "01-approve-edit-reject.py"
    output = run_python(example, tmp_path / "chap.db")
    assert "paid 50 to acct-9" in output and "$ chap verify" in output
    log = run_chap("log", "--db", tmp_path / "chap.db").stdout
    assert [log.count(f"decide.{item}") for item in ("approve", "override", "reject")] == [1, 2, 1]

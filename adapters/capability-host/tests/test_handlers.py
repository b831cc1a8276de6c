import asyncio
import enum
import functools
import sys
import threading
from decimal import Decimal
from typing import Literal

import pytest
from chap_coordinator.errors import NoJsonForm
from chp_core import CapabilityDescriptor, LocalCapabilityHost, capability


@pytest.fixture(params=["invoke", "ainvoke"])
def invoke(request):
    if request.param == "invoke":
        return lambda host, *arguments, **options: host.invoke(*arguments, **options)
    return lambda host, *arguments, **options: asyncio.run(host.ainvoke(*arguments, **options))


async def async_field_handler(n: int):
    await asyncio.sleep(0)
    return n


async def async_context_handler(ctx, payload):
    return payload["n"]


class CallableHandler:
    async def __call__(self, n: int):
        return n


HANDLERS_BY_SIGNATURE = {
    "ctx and payload": lambda ctx, payload: payload["n"],
    "payload": lambda payload: payload["n"],
    "fields": lambda n: n,
    "ctx and fields": lambda ctx, *, n: n,
    "any fields": lambda **payload: payload["n"],
    "async fields": async_field_handler,
    "async ctx and payload": async_context_handler,
    "returns a coroutine": lambda n: async_field_handler(n),
    "object": CallableHandler(),
    "partial": functools.partial(lambda base, n: base + n, 0),
}


@pytest.mark.parametrize("timeout", [None, 60])
@pytest.mark.parametrize("signature", HANDLERS_BY_SIGNATURE)
def test_every_handler_signature_is_supported(create_host, invoke, signature, timeout):
    host = create_host(store=":memory:").add_capability(
        handler=HANDLERS_BY_SIGNATURE[signature], timeout_s=timeout
    )
    assert invoke(host, "pay", {"n": 7}).data == 7


def test_invoke_runs_an_async_handler_inside_a_running_loop(create_host):
    async def main():
        return create_host().add_capability(handler=async_field_handler).invoke("pay", {"n": 7})

    assert asyncio.run(main()).data == 7


def test_decorated_method_registers(create_host):
    class Calculator:
        @capability(id="calculator.add", version="1", description="")
        def add(self, n: int):
            return n + 1

    host = create_host()
    assert host.register(Calculator().add).input_schema["required"] == ["n"]
    assert host.invoke("calculator.add", {"n": 1}).data == 2


class Speed(enum.Enum):
    FAST = "fast"


def typed_handler(
    amount: Decimal,
    to: list[str],
    speed: Speed = Speed.FAST,
    unit: Literal["eur"] = "eur",
    note: "str | None" = None,
):
    return amount, speed


@pytest.mark.parametrize(
    "invalid_fields",
    [{"to": "a"}, {"to": [1]}, {"speed": "slow"}, {"unit": "usd"}, {"note": 1}, {"x": 1}],
)
def test_input_schema_is_derived_from_the_signature(create_host, invalid_fields):
    host = create_host(store=":memory:").add_capability(handler=typed_handler)
    valid_payload = {"amount": Decimal("1.50"), "to": ["a"], "speed": "fast", "note": None}
    assert host.invoke("pay", valid_payload).data == (Decimal("1.50"), Speed.FAST)
    for invalid_payload in ({**valid_payload, **invalid_fields}, {"to": []}):
        assert host.invoke("pay", invalid_payload).denial.code == "input_schema_validation_failed"


@pytest.mark.parametrize("error", [ValueError("no"), ValueError("\udcff"), StopIteration()])
def test_handler_exception_is_a_failure(create_host, invoke, error):
    def raise_error():
        raise error

    host = create_host().add_capability(handler=raise_error)
    result = invoke(host, "pay")
    assert (result.outcome, result.success, result.data) == ("failure", False, None)
    assert type(error).__name__ in str(result.error)
    assert host.list_event_types(result) == ["execution_started", "execution_failed"]


def test_async_handler_is_cancelled_at_its_timeout(create_host, invoke):
    async def block_forever():
        await asyncio.Event().wait()

    result = invoke(create_host().add_capability(handler=block_forever, timeout_s=0.02), "pay")
    assert (result.outcome, result.error["type"]) == ("failure", "TimeoutError")


def test_sync_handler_timeout_is_indeterminate(create_host, invoke):
    release_event = threading.Event()
    result = invoke(
        create_host().add_capability(handler=lambda: release_event.wait(), timeout_s=0.02), "pay"
    )
    release_event.set()
    assert (result.outcome, result.error["type"]) == ("indeterminate", "TimeoutError")


def test_cancellation_is_recorded_and_propagated(create_host):
    async def block_forever():
        asyncio.current_task().cancel()
        await asyncio.Event().wait()

    host = create_host().add_capability(handler=block_forever)
    with pytest.raises(asyncio.CancelledError):
        asyncio.run(host.ainvoke("pay", correlation_id="c"))
    assert host.replay("c")[-1]["outcome"] == "indeterminate"


def test_nested_invocations_record_causation(create_host, invoke):
    def outer(ctx, payload):
        ctx.emit("checked", {"score": 0.5})
        return ctx.invoke("inner").data

    async def inner(ctx):
        return (await ctx.ainvoke("pay")).data

    host = (
        create_host().add_capability().add_capability("outer", outer).add_capability("inner", inner)
    )
    result = invoke(host, "outer", correlation_id="c", subject={"id": "ana", "type": "user"})
    events = host.replay("c")
    assert (result.data, events[1]["payload"]) == ("done", {"score": "0.5"})
    assert events[2]["correlation"]["causation_id"] == result.invocation_id
    assert events[3]["correlation"]["causation_id"] == events[2]["invocation_id"]
    assert {event["subject"]["id"] for event in events} == {"ana"}
    assert result.evidence_ids == [events[index]["event_id"] for index in (0, 1, -1)]


@pytest.mark.parametrize(
    "event_type", ["execution_completed", "approval_granted", "safety_action_approved"]
)
def test_handler_cannot_emit_reserved_event_types(create_host, event_type):
    host = create_host().add_capability(handler=lambda ctx: ctx.emit(event_type))
    assert host.list_event_types(host.invoke("pay")) == ["execution_started", "execution_failed"]


def test_payload_is_deep_copied_for_the_handler(create_host, invoke):
    caller_payload = {"to": ["ana"]}

    def handler(payload):
        caller_payload["to"].append("eve")
        payload["seen"] = True
        return payload["to"]

    assert invoke(create_host().add_capability(handler=handler), "pay", caller_payload).data == [
        "ana"
    ]
    assert "seen" not in caller_payload


def test_non_json_payload_raises_before_the_handler_runs(create_host):
    host = create_host().add_capability()
    with pytest.raises(NoJsonForm, match="amount"):
        host.invoke("pay", {"amount": float("nan")})
    assert host.handled_payloads == []


@pytest.mark.parametrize(
    "descriptor_fields",
    [
        {"risk": "huge"},
        {"timeout_s": 0},
        {"autonomy": {"tier": "aproval_required"}},
        {"autonomy": {"spend_limit": 5}},
        {"input_schema": {"type": "nothing"}},
        {"handler": lambda: (yield)},
        {"handler": lambda *values: None},
    ],
)
def test_invalid_descriptor_or_handler_is_rejected(create_host, descriptor_fields):
    host = create_host(store=":memory:")
    with pytest.raises((TypeError, ValueError)):
        host.add_capability(**descriptor_fields)
    assert host.add_capability().invoke("pay").success


def test_unresolvable_handler_annotation_accepts_any_value():
    """Python 3.14 defers annotations without the `__future__` import."""
    prefix = "" if sys.version_info >= (3, 14) else "from __future__ import annotations\n"
    namespace = {}
    exec(prefix + "def pay(invoice: Invoice, amount: int) -> Receipt: return amount", namespace)
    host = LocalCapabilityHost(store=":memory:")
    host.register(CapabilityDescriptor("pay", "1.0.0", "Pays."), namespace["pay"])
    assert host.invoke("pay", {"invoice": [7], "amount": 5}).data == 5
    assert host.invoke("pay", {"invoice": [7], "amount": "5"}).outcome == "denied"

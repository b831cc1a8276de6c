"""`guard` takes any callable, or refuses it when it decorates."""

import asyncio
import contextlib
import dataclasses
import functools
import sys
import time
from collections.abc import Awaitable
from decimal import Decimal

import pytest
from chap_coordinator import CoordinatorError, RunFailed
from langchain_core.tools import tool
from support.embedded_workspace import EmbeddedWorkspace
from support.guard_calls import build_replacement, call_with_approval, open_review


@pytest.fixture
def workspace():
    return EmbeddedWorkspace(None)


@pytest.fixture
def guard(workspace):
    return workspace.gate.guard(key="invoice", timeout=0)


def trace_calls(function):
    return functools.wraps(function)(lambda *args, **kwargs: function(*args, **kwargs))


def run_in_event_loop(function):
    return functools.wraps(function)(lambda *args: asyncio.run(function(*args)))


def pay(invoice: str, amount: Decimal) -> Decimal:
    return amount


async def pay_async(invoice: str, amount: Decimal) -> Decimal:
    return amount


def pay_later(invoice: str, amount: Decimal) -> Awaitable[Decimal]:
    return pay_async(invoice, amount)


class SyncTool:
    def __call__(self, invoice: str, amount: Decimal) -> Decimal:
        return amount

    def pay(self, invoice: str, amount: Decimal) -> Decimal:
        return amount


class AsyncTool:
    async def __call__(self, invoice: str, amount: Decimal) -> Decimal:
        return amount


@pytest.mark.parametrize(
    ("function", "kind", "is_async"),
    [
        (functools.partial(pay), "pay", False),
        (functools.partial(SyncTool.pay, SyncTool()), "pay", False),
        (functools.cache(pay), "pay", False),
        (SyncTool(), "SyncTool", False),
        (SyncTool().pay, "pay", False),
        (run_in_event_loop(pay_async), "pay_async", False),
        (AsyncTool(), "AsyncTool", True),
        (functools.partial(AsyncTool()), "AsyncTool", True),
        (trace_calls(pay_async), "pay_async", True),
        (functools.partial(trace_calls(pay_async)), "pay_async", True),
    ],
)
def test_callable_runs_once_with_declared_types(workspace, guard, function, kind, is_async):
    guarded = guard(function)
    call = run_in_event_loop(guarded) if is_async else guarded
    task = open_review(workspace, call, "INV-7", Decimal(5))
    workspace.edit(task["id"], "/amount", "4")
    assert task["kind"] == kind
    assert [repr(call("INV-7", Decimal(5))) for _ in range(2)] == ["Decimal('4')"] * 2


def test_function_that_declares_an_awaitable_is_async(workspace, guard):
    call = run_in_event_loop(guard(pay_later))
    assert call_with_approval(workspace, call, "INV-7", Decimal(5)) == 5
    assert Decimal(call("INV-7", Decimal(5))) == 5


def test_undeclared_coroutine_is_settled_after_it_runs(workspace, guard):
    guarded = guard(lambda invoice: pay_async(invoice, 5))
    assert asyncio.run(call_with_approval(workspace, guarded, "INV-7")) == 5
    assert workspace.list_entries("task.settle")[0]["envelope"]["params"]["result"] == 5


def migrate_rows(invoice):
    yield "started"
    raise OSError("connection closed")


async def stream_rows(invoice):
    yield "started"


def test_undeclared_generator_is_settled_after_it_runs(workspace, guard):
    guarded = guard(lambda invoice: migrate_rows(invoice))
    rows = call_with_approval(workspace, guarded, "INV-7")
    assert (next(rows), workspace.list_entries("task.settle")) == ("started", [])
    with pytest.raises(OSError, match="closed"):
        next(rows)
    with pytest.raises(RunFailed, match="closed"):
        guarded("INV-7")


@pytest.mark.parametrize(
    "function",
    [
        trace_calls(migrate_rows),
        trace_calls(stream_rows),
        functools.partial(migrate_rows),
        contextlib.contextmanager(migrate_rows),
        type("Migration", (), {"__call__": migrate_rows})(),
    ],
)
def test_generator_is_refused_at_decoration(guard, function):
    with pytest.raises(TypeError, match="generator"):
        guard(function)


@pytest.mark.parametrize("function", [tool(description="Pays.")(pay), property(pay), "pay"])
def test_tool_object_is_refused_at_decoration(guard, function):
    with pytest.raises(TypeError, match="guard takes a function"):
        guard(function)


def test_tool_decorator_above_guard_runs_the_edit(workspace, guard):
    invoke = tool(description="Pays.")(guard(pay)).invoke
    arguments, patch = {"invoice": "INV-7", "amount": "5"}, build_replacement("/amount", "4")
    assert call_with_approval(workspace, invoke, arguments, patch=patch) == Decimal(4)


def test_static_and_class_methods_keep_their_binding(workspace, guard):
    class Bank:
        pay_static = guard(staticmethod(pay))

        @guard
        @classmethod
        def get_name(cls, invoice):
            return cls.__name__

    assert call_with_approval(workspace, Bank().pay_static, "INV-7", Decimal(5)) == 5
    assert call_with_approval(workspace, Bank().get_name, "INV-8") == "Bank"


def define_account(guard):
    class Account:
        def __init__(self, name, balance=100):
            self.name, self.balance, self.created_at = name, balance, time.time_ns()

        @guard
        def pay(self, invoice):
            self.balance -= 5
            return self.name

    return Account


def test_second_instance_gets_neither_the_approval_nor_the_result(workspace, guard):
    account_class = define_account(guard)
    first, second = account_class("first"), account_class("second")
    workspace.approve(open_review(workspace, first.pay, "INV-7")["id"])
    for _ in range(2):
        with pytest.raises(CoordinatorError, match=r"INV-7.* belongs to instance"):
            second.pay("INV-7")
        assert first.pay("INV-7") == "first"
    assert (first.balance, second.balance) == (95, 100)


def test_instance_that_is_constructed_again_finds_its_review(workspace, guard):
    workspace.approve(open_review(workspace, define_account(guard)("first").pay, "INV-7")["id"])
    assert define_account(guard)("first").pay("INV-7") == "first"


def test_key_function_that_reads_self_identifies_the_instance(workspace):
    guard = workspace.gate.guard(key=lambda self, invoice: [self.name, invoice], timeout=0)
    account_class = define_account(guard)
    workspace.approve(open_review(workspace, account_class("first").pay, "INV-7")["id"])
    assert account_class("first", balance=7).pay("INV-7") == "first"
    assert call_with_approval(workspace, account_class("second").pay, "INV-7") == "second"


def test_excluding_self_lets_instances_share_a_key(workspace):
    account_class = define_account(workspace.gate.guard(key="invoice", timeout=0, exclude=["self"]))
    assert call_with_approval(workspace, account_class("first").pay, "INV-7") == "first"
    assert account_class("second").pay("INV-7") == "first"


@dataclasses.dataclass(slots=True)
class Mailer:
    sender: str

    def __call__(self, invoice):
        return self.sender


@pytest.mark.parametrize(
    "bind_sender",
    [
        Mailer,
        lambda sender: Mailer(sender).__call__,
        lambda sender: functools.partial(lambda sender, invoice: sender, sender),
    ],
)
def test_bound_values_identify_the_instance(workspace, guard, bind_sender):
    assert call_with_approval(workspace, guard(bind_sender("first")), "INV-7") == "first"
    with pytest.raises(CoordinatorError, match="belongs to instance"):
        guard(bind_sender("second"))("INV-7")


def test_annotation_that_does_not_resolve_is_ignored(workspace, guard):
    """Python 3.14 defers annotations without the `__future__` import."""
    prefix = "" if sys.version_info >= (3, 14) else "from __future__ import annotations\n"
    source = """
@dataclasses.dataclass
class Line:
    price: Decimal
    ledger: Ledger | None = None

def pay(invoice: Invoice, line: Line, amount: Decimal, notes: list[Note] = ()) -> Receipt:
    return [line.price, amount]
"""
    namespace = globals().copy()
    exec(prefix + source, namespace)
    patch = build_replacement("/amount", "4") + build_replacement("/line/price", "2")
    line = namespace["Line"](Decimal(1))
    actual = call_with_approval(workspace, guard(namespace["pay"]), "INV-7", line, 5, patch=patch)
    assert repr(actual) == repr([Decimal(2), Decimal(4)])

"""A guarded function gets the caller's own values, with only the reviewer's changes applied."""

import asyncio
import collections
import copy
import dataclasses
import datetime
import functools
import random
import types
from decimal import Decimal
from typing import Annotated, Any
from zoneinfo import ZoneInfo

import pydantic
import pytest
from chap_coordinator import CoordinatorError, NotApproved
from chap_coordinator._arguments.callables import identify_instance
from chap_coordinator._arguments.secrets import find_credentials
from chap_coordinator._arguments.snapshot import Snapshot
from pydantic import (
    BaseModel,
    Field,
    PrivateAttr,
    RootModel,
    SecretStr,
    field_serializer,
    field_validator,
    model_validator,
)
from support.embedded_workspace import EmbeddedWorkspace
from support.guard_calls import build_replacement, call_with_approval, guard_identity, open_review

BERLIN = ZoneInfo("Europe/Berlin")


@pytest.fixture
def workspace():
    return EmbeddedWorkspace(None)


@pytest.fixture
def edit_value(workspace):
    def apply_patch(value, patch, declared=None):
        return call_with_approval(
            workspace, guard_identity(workspace, declared), value, patch=patch
        )

    return apply_patch


class Transfer(BaseModel):
    memo: str = Field("rent", max_length=10)
    cents: int = Field(gt=0)
    account: str = "00112233"
    dry_run: bool = Field(False, exclude=True)
    _trace_id: str = PrivateAttr("none")

    @field_validator("cents")
    @classmethod
    def convert_to_cents(cls, dollars):
        return dollars * 100

    @field_serializer("account")
    def mask_account(self, account):
        return "****" + account[-4:]

    @functools.cached_property
    def label(self):
        return f"{self.memo}: {self.cents}"


def test_edit_leaves_other_fields_of_model_unchanged(edit_value):
    transfer = Transfer(cents=5, dry_run=True)
    transfer._trace_id = "trace-1"
    assert transfer.label == "rent: 500"
    edited = edit_value(transfer, build_replacement("/value/memo", "deposit"), Transfer)
    assert (edited.cents, edited.account, edited.dry_run) == (500, "00112233", True)
    assert (edited._trace_id, edited.label, transfer.memo) == ("trace-1", "deposit: 500", "rent")


def test_edited_field_and_stored_result_are_not_transformed_again(workspace):
    echo, transfer = guard_identity(workspace, Transfer), Transfer(cents=5)
    patch = build_replacement("/value/cents", 400)
    assert call_with_approval(workspace, echo, transfer, patch=patch).cents == 400
    assert echo(transfer).cents == 400


def test_added_item_has_approved_values_and_no_hidden_field_of_its_neighbour(edit_value):
    patch = [{"op": "add", "path": "/value/0", "value": {"cents": 300, "account": "99887766"}}]
    added, kept = edit_value([Transfer(cents=5, dry_run=True)], patch, list[Transfer])
    assert (added.cents, added.account, added.dry_run) == (300, "99887766", False)
    assert (kept.cents, kept.account, kept.dry_run) == (500, "00112233", True)


def test_masked_field_takes_the_edit(edit_value):
    edited = edit_value(Transfer(cents=5), build_replacement("/value/account", "99887766"))
    assert (edited.account, edited.cents) == ("99887766", 500)


@pytest.mark.parametrize(
    "patch",
    [
        build_replacement("/value/cents", -1),
        build_replacement("/value/cents", "many"),
        build_replacement("/value/memo", "longer than ten"),
        [{"op": "remove", "path": "/value/cents"}],
        [{"op": "add", "path": "/value/force", "value": True}],
        [{"op": "add", "path": "/value/dry_run", "value": False}],
    ],
)
@pytest.mark.parametrize("declared", [Transfer, None])
def test_edit_that_violates_model_is_refused(edit_value, patch, declared):
    # No schema covers an undeclared type or an excluded field, so the agent reopens the review.
    is_in_schema = declared and patch[0]["path"] != "/value/dry_run"
    message = f"{patch[0]['path']} (must|is)" if is_in_schema else "is under review again"
    with pytest.raises(CoordinatorError, match=message):
        edit_value(Transfer(cents=5, dry_run=True), patch, declared)


def test_removed_field_takes_its_default(edit_value):
    edited = edit_value(Transfer(memo="fee", cents=5), [{"op": "remove", "path": "/value/memo"}])
    assert edited.memo == "rent"


class Price(BaseModel):
    cents: int

    @field_serializer("cents")
    def format_dollars(self, cents):
        return cents / 100


class ReversiblePrice(Price):
    @field_validator("cents", mode="before")
    @classmethod
    def parse_dollars(cls, dollars):
        return round(dollars * 100)


@pytest.mark.parametrize("dollars", [0, 5])
def test_edit_of_serializer_output_is_converted_back(edit_value, dollars):
    edited = edit_value(ReversiblePrice(cents=dollars), build_replacement("/value/cents", 4))
    assert edited.cents == 400


def test_edit_of_irreversible_serializer_output_is_refused(edit_value):
    with pytest.raises(NotApproved, match=r"pending.*serializer"):
        edit_value(Price(cents=500), build_replacement("/value/cents", 4))


def test_model_validator_and_post_init_run_once(edit_value):
    calls = []

    class Order(BaseModel, frozen=True):
        memo: str
        parts: list["Order"] = []

        @model_validator(mode="after")
        def count_call(self):
            calls.append("model")
            return self

    @dataclasses.dataclass(frozen=True, slots=True)
    class Invoice:
        memo: str
        order: Order

        def __post_init__(self):
            calls.append("dataclass")

    patch = build_replacement("/value/memo", "b") + build_replacement("/value/order/memo", "c")
    edited = edit_value(Invoice("a", Order(memo="a")), patch)
    assert (edited.memo, edited.order.memo, calls) == ("b", "c", ["model", "dataclass"])


def test_validator_that_expects_raw_input_does_not_refuse_an_edit(edit_value):
    class Fee(BaseModel):
        amount: int

        @field_validator("amount", mode="before")
        @classmethod
        def parse_amount(cls, text):
            return int(text.removesuffix(" EUR"))

    assert edit_value(Fee(amount="5 EUR"), build_replacement("/value/amount", 4)).amount == 4


def test_aliases_extra_fields_and_root_models_are_editable(edit_value):
    class Payee(BaseModel, extra="allow", serialize_by_alias=True):
        full_name: str = Field(alias="fullName")
        limits: RootModel[list[Annotated[Decimal, Field(gt=0)]]]

    patch = [
        *build_replacement("/value/fullName", "Bo"),
        *build_replacement("/value/limits/0", "2"),
        *build_replacement("/value/note", "new"),
        {"op": "remove", "path": "/value/tag"},
    ]
    edited = edit_value(Payee(fullName="Al", limits=[1], note="old", tag=1), patch)
    assert edited == Payee(fullName="Bo", limits=[2], note="new")


@pytest.mark.parametrize(
    ("patch", "expected_cents"), [([], 500), (build_replacement("/value/0/cents", 4), 400)]
)
def test_raw_input_is_validated_once(edit_value, patch, expected_cents):
    (transfer,) = edit_value([{"cents": 5}], patch, list[Transfer] | None)
    assert (type(transfer), transfer.cents) == (Transfer, expected_cents)


def test_unedited_value_that_violates_its_annotation_is_passed_on(edit_value):
    edited = edit_value({"b": 1.5, "a": 1}, build_replacement("/value/a", 2), dict[str, int])
    assert list(edited.items()) == [("b", 1.5), ("a", 2)]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("2027-07-01T10:00:00", "2027-07-01T10:00:00+02:00 Europe/Berlin"),
        ("2027-01-02T10:00:00+01:00", "2027-01-02T10:00:00+01:00 Europe/Berlin"),
        ("2027-01-02T10:00:00Z", "2027-01-02T10:00:00+00:00 UTC"),
    ],
)
def test_edited_time_stays_aware(edit_value, text, expected):
    class Slot(BaseModel):
        start: datetime.datetime

    slot = Slot(start=datetime.datetime(2027, 1, 1, 9, tzinfo=BERLIN))
    addition = {"op": "add", "path": "/value/-", "value": {"start": text}}
    edited = edit_value([slot], [*build_replacement("/value/0/start", text), addition])
    assert [f"{slot.start.isoformat()} {slot.start.tzinfo}" for slot in edited] == [expected] * 2


@pytest.mark.parametrize(
    "create_mapping",
    [
        collections.OrderedDict,
        collections.UserDict,
        collections.Counter,
        types.MappingProxyType,
        functools.partial(collections.defaultdict, int),
    ],
)
def test_edited_mapping_keeps_its_class_and_order(edit_value, create_mapping):
    proposed = create_mapping({"b": 1, "a": 2})
    edited = edit_value(proposed, build_replacement("/value/a", 3))
    assert (type(edited), list(edited.items())) == (type(proposed), [("b", 1), ("a", 3)])
    assert proposed["a"] == 2


def test_edit_of_shared_object_changes_one_path(edit_value):
    row = {"amount": 1}
    edited = edit_value([row, row], build_replacement("/value/1/amount", 2))
    assert edited == [{"amount": 1}, {"amount": 2}]


def test_mutation_while_function_runs_changes_nothing(workspace):
    transfer, rows = Transfer(cents=5), [{"amount": 5}]

    @workspace.gate.guard(key=lambda *_: "once", timeout=0)
    async def pay(transfer: Transfer, rows: list):
        mutate_arguments()
        return transfer.cents, rows

    def mutate_arguments():
        transfer.cents, rows[0]["amount"] = 9000, 9000

    result = call_with_approval(workspace, lambda: asyncio.run(pay(transfer, rows)))
    assert result == (500, [{"amount": 5}])


def test_endless_nesting_is_refused_before_any_review(workspace):
    cycle = []
    cycle.append(cycle)
    for value in (cycle, functools.reduce(lambda inner, _: [inner], range(5000), [])):
        with pytest.raises(ValueError, match="deep"):
            guard_identity(workspace)(value)
    assert workspace.list_open_tasks() == []


class Node(BaseModel):
    id: int
    cents: int
    child: Any
    token: SecretStr
    hidden: int = Field(exclude=True)

    @field_validator("cents")
    @classmethod
    def convert_to_cents(cls, dollars):
        return dollars * 100


@dataclasses.dataclass
class Pair:
    id: int
    child: Any

    def __post_init__(self):
        self.id += 1


def generate_scalar(rng, cls=None):
    number = rng.randrange(10**9)
    scalars = {
        int: number,
        float: float(number),
        str: f"text {number}",
        Decimal: Decimal(number) / 100,
        datetime.datetime: datetime.datetime.fromtimestamp(number // 3600 * 3600 + 10**9, BERLIN),
    }
    return scalars[cls or rng.choice(list(scalars))]


def generate_value(rng, depth):
    if depth == 0:
        return generate_scalar(rng)
    children = [generate_value(rng, rng.randrange(depth)) for _ in range(rng.randint(1, 4))]
    number = generate_scalar(rng, int)
    return rng.choice(
        [
            children,
            tuple(children),
            dict(zip(rng.sample("zyxwv", len(children)), children, strict=True)),
            Pair(number, children),
            Node(id=number, cents=number, child=children, token=str(number), hidden=number),
        ]
    )


def generate_edit(rng, value, path):
    """Returns one patch operation, and the value that it must produce."""
    if isinstance(value, (Node, Pair)):
        name = rng.choice(["child", "child", "cents" if isinstance(value, Node) else "id"])
        operation, field = generate_edit(rng, getattr(value, name), f"{path}/{name}")
        expected = copy.copy(value)
        setattr(expected, name, field)
        return operation, expected
    if not isinstance(value, (dict, list, tuple)):
        scalar = generate_scalar(rng, type(value))
        text = scalar if type(scalar) in (int, float) else str(scalar)
        return {"op": "replace", "path": path, "value": text}, scalar
    expected = dict(value) if isinstance(value, dict) else list(value)
    key = rng.choice(list(value)) if isinstance(value, dict) else rng.randrange(len(value))
    action = rng.random()
    if action < 0.15:
        operation = {"op": "remove", "path": f"{path}/{key}"}
        del expected[key]
    elif action < 0.3 and key not in (0, *"zyxwv"):
        operation = {"op": "move", "from": f"{path}/{key}", "path": f"{path}/0"}
        expected.insert(0, expected.pop(key))
    else:
        operation, expected[key] = generate_edit(rng, value[key], f"{path}/{key}")
    return operation, type(value)(expected)


def reveal_value(value):
    """Spells out what `==` ignores: classes, key order, time zones and secrets."""
    if isinstance(value, (Node, Pair)):
        return type(value), reveal_value(vars(value))
    if isinstance(value, (dict, list, tuple)):
        items = value.items() if isinstance(value, dict) else enumerate(value)
        return type(value), [(key, reveal_value(item)) for key, item in items]
    return value.get_secret_value() if isinstance(value, SecretStr) else repr(value)


def test_generated_edit_changes_only_its_path():
    for seed in range(500):
        rng, workspace = random.Random(seed), EmbeddedWorkspace(None)
        value = generate_value(rng, depth=4)
        before = reveal_value(value)
        operation, expected = generate_edit(rng, value, "/value")
        actual = call_with_approval(workspace, guard_identity(workspace), value, patch=[operation])
        assert reveal_value(actual) == reveal_value(expected), (seed, operation)
        assert reveal_value(value) == before, seed


def test_item_keeps_hidden_fields_when_list_is_rewritten(workspace):
    echo = guard_identity(workspace, list[Node])
    nodes = [Node(id=n, cents=n, child=f"row {n}", token=f"t{n}", hidden=n) for n in range(4)]
    task = open_review(workspace, echo, nodes)
    _, second, third, fourth = task["artefact"]["value"]
    workspace.edit(task["id"], "/value", [fourth, {**second, "cents": 7}, third])
    actual = [(node.hidden, node.token.get_secret_value(), node.cents) for node in echo(nodes)]
    assert actual == [(3, "t3", 300), (1, "t1", 7), (2, "t2", 200)]


def test_derived_attribute_follows_edit(edit_value):
    @dataclasses.dataclass
    class Payment:
        dollars: int

        def __post_init__(self):
            self.cents, self.nonce = self.dollars * 100, random.random()

    class Refund(BaseModel):
        dollars: int
        _cents: int = PrivateAttr()

        def model_post_init(self, context):
            self._cents = self.dollars * 100

    patch, payment = build_replacement("/value/dollars", 2), Payment(900)
    edited = edit_value(payment, patch)
    assert (edited.cents, edited.nonce, payment.cents) == (200, payment.nonce, 90_000)
    assert Snapshot(Refund(dollars=900)).apply_approved({"dollars": 2})._cents == 200


@pytest.mark.parametrize(
    ("proposed", "approved", "message"),
    [
        ({"old": SecretStr("s3cret")}, {"new": "**********"}, "masked secret"),
        (
            [{"amount": 1, "pin": SecretStr("1111")}, {"amount": 2, "pin": SecretStr("2222")}],
            [{"amount": 3, "pin": "**********"}],
            "hidden values",
        ),
    ],
)
def test_edit_that_loses_track_of_a_secret_is_refused(proposed, approved, message):
    with pytest.raises(ValueError, match=message):
        Snapshot(proposed).apply_approved(approved)


def test_keyword_argument_reaches_decorator_as_keyword(workspace):
    def pay(account, amount):
        return account, amount

    @functools.wraps(pay)
    def read_keyword(*args, **kwargs):
        return kwargs["amount"], pay(*args, **kwargs)

    call = functools.partial(workspace.gate.guard(key="account", timeout=0)(read_keyword), amount=9)
    patch = build_replacement("/amount", 2)
    assert call_with_approval(workspace, call, "a", patch=patch) == (2, ("a", 2))


def test_instances_with_different_nested_configuration_differ():
    class Bank:
        def __init__(self, config):
            self.config, self.cache = config, {"last": str(random.random())}

    first, second, third = (Bank({"region": region}) for region in ("eu", "eu", "us"))
    assert identify_instance(first) == identify_instance(second) != identify_instance(third)


def test_nested_credentials_and_excluded_dataclass_fields_are_hidden_values():
    @pydantic.dataclasses.dataclass
    class Card:
        number: str = Field(exclude=True)

    client = types.SimpleNamespace(config={"api_key": "hunter22", "region": "eu"})
    assert find_credentials(client) == ["hunter22"]
    assert Snapshot(Card("4242 4242")).hidden_values == ["4242 4242"]

"""Workloads for both implementations. All numbers are integers, as the reference requires."""

import json
from collections.abc import Callable, Sequence
from typing import Any

from chap_coordinator import Coordinator, CoordinatorOptions
from chap_coordinator.storage.sqlite import SqliteStore

JsonObject = dict[str, Any]
Dispatch = Callable[[JsonObject], JsonObject]

WORKSPACE, AGENT, REVIEWER, ADMIN = "wsp_bench", "agent:payer", "human:ana", "human:root"
OVERRIDE_PATCH = [{"op": "replace", "path": "/amount", "value": 50}]


def build_small_artefact(index: int) -> JsonObject:
    """About 200 bytes."""
    return {
        "invoice": f"INV-{index:07}",
        "amount": 4820 + index,
        "currency": "EUR",
        "payee": {"name": "Example Freight BV", "account": "NL00EXMP0000000000"},
        "memo": "Freight for December, Rotterdam to Lyon",
        "urgent": False,
    }


def build_large_artefact(index: int, line_count: int = 200) -> JsonObject:
    """About 100 bytes for each line."""
    items = [
        {
            "sku": f"SKU-{index + line:05}",
            "name": f'Câble "renforcé" № {line}, 東京',
            "quantity": line % 9 + 1,
            "price": 1999 + 37 * line,
            "taxed": line % 3 == 0,
        }
        for line in range(line_count)
    ]
    return {**build_small_artefact(index), "items": items}


def build_long_string_artefact(index: int) -> JsonObject:
    return {"amount": index, "body": f'Dear {index},\nthe café said "yes" to all of it. ' * 450}


def build_nested_artefact(index: int) -> JsonObject:
    inner: JsonObject = {"leaf": index}
    for level in range(25):
        inner = {"level": level, "children": [inner]}
    return {"amount": index, "tree": inner}


def build_many_keys_artefact(index: int) -> JsonObject:
    return {"amount": index, **{f"field_{key * 7919 % 1000}": key for key in range(1000)}}


SHAPES: dict[str, Callable[[int], JsonObject]] = {
    "small": build_small_artefact,
    "large": build_large_artefact,
    "one long string": build_long_string_artefact,
    "deep nesting": build_nested_artefact,
    "a thousand keys": build_many_keys_artefact,
    "ten times small": lambda index: build_large_artefact(index, line_count=18),
    "ten times large": lambda index: build_large_artefact(index, line_count=2000),
}


def build_artefacts(shape: str) -> list[JsonObject]:
    """Returns distinct artefacts, so that consecutive sign-offs differ."""
    return [SHAPES[shape](index) for index in range(8)]


def get_round_size(shape: str) -> int:
    """Returns the sign-off count per in-memory coordinator: at most 1,000, or about 1 MB."""
    return max(4, min(1000, 1_000_000 // len(json.dumps(SHAPES[shape](0)))))


def build_envelope(sender: str, method: str, /, **params: Any) -> JsonObject:
    params = {"workspace": WORKSPACE, "from": sender, **params}
    return {"jsonrpc": "2.0", "id": "1", "method": method, "params": params}


def unwrap_result(response: JsonObject) -> Any:
    if "result" not in response:
        raise RuntimeError(f"JSON-RPC response has no result: {response}")
    return response["result"]


def open_coordinator(path: str | None = None) -> Coordinator:
    store = SqliteStore(path) if path else None
    return Coordinator(CoordinatorOptions(store=store, enable_chain=True))


def create_workspace(path: str | None = None, profiles: Sequence[str] = ()) -> Coordinator:
    """Creates a workspace with an admin, a reviewer and an agent; in memory if `path` is None."""
    coordinator = open_coordinator(path)
    profile_ids = [f"{name}/1.0" for name in ("core", "review", *profiles)]
    for call in (
        build_envelope(ADMIN, "workspace.create", profiles=profile_ids),
        build_envelope(ADMIN, "participant.join", type="human", role="admin"),
        build_envelope(REVIEWER, "participant.join", type="human", role="reviewer"),
        build_envelope(AGENT, "participant.join", type="agent", role="drafter"),
    ):
        unwrap_result(coordinator.dispatch(call))
    return coordinator


def run_sign_off(dispatch: Dispatch, artefact: JsonObject) -> Any:
    """Sends four calls, inlined to avoid helper overhead. An error response raises KeyError."""
    # fmt: off
    task_id = dispatch({"jsonrpc": "2.0", "id": "1", "method": "task.create", "params": {
        "workspace": WORKSPACE, "from": AGENT, "kind": "payment", "assignee": AGENT,
        "input": artefact,
    }})["result"]["task_id"]
    dispatch({"jsonrpc": "2.0", "id": "2", "method": "task.complete", "params": {
        "workspace": WORKSPACE, "from": AGENT, "task_id": task_id, "output": artefact,
    }})["result"]
    dispatch({"jsonrpc": "2.0", "id": "3", "method": "review.request", "params": {
        "workspace": WORKSPACE, "from": AGENT, "task_id": task_id, "to": [REVIEWER],
        "artefact": artefact,
    }})["result"]
    dispatch({"jsonrpc": "2.0", "id": "4", "method": "decide.override", "params": {
        "workspace": WORKSPACE, "from": REVIEWER, "task_id": task_id, "diff": OVERRIDE_PATCH,
        "rationale": "over the limit",
    }})["result"]
    # fmt: on
    return task_id


def run_typed_sign_off(api: Any, artefact: JsonObject) -> None:
    """Runs a sign-off through `coordinator.api`, which the reference lacks."""
    task_id = api.task.create(
        workspace=WORKSPACE, from_=AGENT, kind="payment", assignee=AGENT, input=artefact
    )["task_id"]
    api.task.complete(workspace=WORKSPACE, from_=AGENT, task_id=task_id, output=artefact)
    api.review.request(
        workspace=WORKSPACE, from_=AGENT, task_id=task_id, to=[REVIEWER], artefact=artefact
    )
    api.decide.override(
        workspace=WORKSPACE,
        from_=REVIEWER,
        task_id=task_id,
        diff=OVERRIDE_PATCH,
        rationale="over the limit",
    )


def build_sign_off_calls(artefact: JsonObject, task_id: object) -> list[JsonObject]:
    """Returns the envelopes that `run_sign_off` sends, for a batch or a load generator."""
    calls: list[JsonObject] = []

    def record_call(call: JsonObject) -> JsonObject:
        calls.append(call)
        return {"result": {"task_id": task_id}}

    run_sign_off(record_call, artefact)
    return calls

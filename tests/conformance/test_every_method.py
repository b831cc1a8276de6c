"""Idempotency (D8) and parameter validation (D10), for each method in `chap schema`."""

import json

import pytest
from conformance.valid_calls import ADMIN, prepare_valid_call
from conformance.wire import call_expecting_result, get_reply_code
from support import run_chap

SCHEMA = json.loads(run_chap("schema").stdout)
METHODS = {method["name"]: method for method in SCHEMA["methods"]}
WRITE_METHODS = [name for name, method in METHODS.items() if method["writes"]]
SAMPLES_BY_TYPE = {
    "string": "text",
    "integer": 7,
    "number": 0.5,
    "boolean": True,
    "array": [],
    "object": {},
}
COMMON_PARAMS = {name: {"type": "string"} for name in ("workspace", "from", "idempotency_key")}


def list_alternatives(schema):
    if "$ref" in schema:
        return list_alternatives(SCHEMA["$defs"][schema["$ref"].split("/")[-1]])
    options = schema.get("anyOf") or schema.get("oneOf")
    return (
        [leaf for option in options for leaf in list_alternatives(option)] if options else [schema]
    )


def get_allowed_types(schema):
    types = set()
    for option in list_alternatives(schema):
        declared = option.get("type", list(SAMPLES_BY_TYPE))
        types |= {declared} if isinstance(declared, str) else set(declared)
    return types | ({"integer"} if "number" in types else set())


def generate_mistyped(schema, valid, path):
    """Yields each (path, value) in which one part of `valid` has a type that `schema` forbids."""
    for name, sample in SAMPLES_BY_TYPE.items():
        if name not in get_allowed_types(schema):
            yield path, sample
    options = list_alternatives(schema)
    for option in options:
        for name, property_schema in option.get("properties", {}).items():
            valid_object = valid or {}
            for error_path, value in generate_mistyped(
                property_schema, valid_object.get(name), f"{path}.{name}".lstrip(".")
            ):
                yield error_path, {**valid_object, name: value}
        if "items" in option:
            first = valid[0] if isinstance(valid, list) and valid else None
            for error_path, value in generate_mistyped(option["items"], first, f"{path}[0]"):
                # A parameter that takes a URI or a list of URIs is reported at its own path.
                yield path if "string" in get_allowed_types(schema) else error_path, [value]


def read_state(coordinator):
    reads = ["workspace.describe", "workspace.pending", "task.list", "audit.read"]
    return [call_expecting_result(coordinator, ADMIN, read) for read in reads]


def with_params(call, **params):
    return {**call, "params": {**call["params"], **params}}


@pytest.mark.parametrize("method", METHODS)
def test_mistyped_parameter_is_rejected_with_its_path_and_changes_nothing(method):
    coordinator, call = prepare_valid_call(method)
    before = read_state(coordinator)
    [schema] = list_alternatives(METHODS[method]["params"])
    schema = {**schema, "properties": COMMON_PARAMS | schema.get("properties", {})}
    failures = []
    for path, params in generate_mistyped(schema, call["params"], ""):
        reply = coordinator.dispatch({**call, "params": params})
        error_path = reply.get("error", {}).get("data", {}).get("path")
        if (get_reply_code(reply), error_path) != (-32602, path or "params"):
            failures.append((path, params, reply))
    assert not failures
    assert read_state(coordinator) == before
    assert "result" in coordinator.dispatch(call)


@pytest.mark.parametrize(
    "method", [name for name, spec in METHODS.items() if "required" in spec["params"]]
)
def test_missing_parameter_is_rejected_with_its_path(method):
    coordinator, call = prepare_valid_call(method)
    for name in METHODS[method]["params"]["required"]:
        params = {key: value for key, value in call["params"].items() if key != name}
        error = coordinator.dispatch({**call, "params": params})["error"]
        assert (error["code"], error["data"]["path"]) == (-32602, name)


@pytest.mark.parametrize("method", WRITE_METHODS)
def test_repeated_write_returns_cached_result_and_adds_no_entry(method):
    coordinator, call = prepare_valid_call(method)
    call = with_params(call, idempotency_key="once")

    def read_log():
        return call_expecting_result(
            coordinator, ADMIN, "audit.read", workspace=call["params"]["workspace"]
        )

    first = coordinator.dispatch(call)["result"]
    log_after_first_call = read_log()
    assert log_after_first_call["entries"][-1]["envelope"] == call

    retry = {**with_params(call, ts="2030-01-01T00:00:00Z"), "id": 2}
    assert coordinator.dispatch(retry) == {"jsonrpc": "2.0", "id": 2, "result": first}
    error = coordinator.dispatch(with_params(call, another="parameter"))["error"]
    assert (error["code"], error["data"]["path"]) == (-32602, "idempotency_key")
    assert read_log() == log_after_first_call


def test_idempotency_key_is_reusable_by_another_sender_and_after_error():
    coordinator, call = prepare_valid_call("task.create")
    call = with_params(call, idempotency_key="shared")
    assert (
        get_reply_code(coordinator.dispatch(with_params(call, assignee="agent:nobody"))) == -32602
    )
    first = coordinator.dispatch(call)["result"]
    other = coordinator.dispatch(with_params(call, **{"from": ADMIN}))["result"]
    assert other["task_id"] != first["task_id"]

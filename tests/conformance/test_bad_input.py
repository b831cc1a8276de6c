"""Any invalid input returns a descriptive JSON-RPC error and leaves the log unchanged."""

import json
import random

import pytest
from chap_coordinator import Coordinator
from conformance.wire import build_request, call_expecting_result, canonicalize, get_reply_code

AGENT, MAX_CALL_BYTES = "agent:payer", 17 << 20


def build_create_request(value):
    return build_request(AGENT, "task.create", kind="pay", assignee=AGENT, input=value)


def build_raw_request(input_text):
    return canonicalize(build_create_request("HERE")).replace(b'"HERE"', input_text)


def build_nested_list(levels):
    value = []
    for _ in range(levels - 1):
        value = [value]
    return value


def make_cyclic(container):
    if isinstance(container, list):
        container.append(container)
    else:
        container["self"] = container
    return container


def build_doubling_list(times):
    value = ["x"]
    for _ in range(times):
        value = [value, value]
    return value


@pytest.fixture
def coordinator():
    coordinator = Coordinator()
    call_expecting_result(coordinator, AGENT, "participant.join", type="agent")
    return coordinator


def read_entries(coordinator):
    return call_expecting_result(coordinator, AGENT, "audit.read")["entries"]


BAD_INPUTS = {
    "empty text": (lambda: "", -32700, ""),
    "truncated": (lambda: build_raw_request(b"1")[:-2], -32700, ""),
    "trailing text": (lambda: build_raw_request(b"1") + b"{}", -32700, "trailing"),
    "trailing comma": (lambda: build_raw_request(b"[1,]"), -32700, "column"),
    "NaN in text": (lambda: build_raw_request(b"NaN"), -32700, "column"),
    "raw control character": (lambda: build_raw_request(b'"a\x00"'), -32700, "column"),
    "not UTF-8": (lambda: build_raw_request(b'"\xff"'), -32700, ""),
    "duplicate key": (lambda: build_raw_request(b'{"n":1,"n":2}'), True, "twice"),
    "duplicate key, escaped": (lambda: build_raw_request(b'{"n":1,"\\u006e":2}'), True, "twice"),
    "duplicate sender": (lambda: build_raw_request(b'1,"from":"human:ana"'), True, "twice"),
    "surrogate escape": (lambda: build_raw_request(b'"\\ud800"'), True, "surrogate"),
    "trailing surrogate escape": (lambda: build_raw_request(b'"\\udc00"'), True, "surrogate"),
    "surrogate in a str": (lambda: build_create_request({"note": "\ud800"}), True, "surrogate"),
    "surrogate in a key": (lambda: build_create_request({"\udc00": 1}), True, "surrogate"),
    "surrogate in text": (
        lambda: build_raw_request(b'"?"').decode().replace("?", "\ud800"),
        True,
        "surr",
    ),
    "cyclic list": (lambda: build_create_request(make_cyclic([])), -32600, "64"),
    "cyclic dict": (lambda: build_create_request(make_cyclic({})), -32600, "64"),
    "exponentially shared lists": (
        lambda: build_create_request(build_doubling_list(50)),
        -32600,
        str(MAX_CALL_BYTES),
    ),
    "large object": (
        lambda: build_create_request("x" * MAX_CALL_BYTES),
        -32600,
        str(MAX_CALL_BYTES),
    ),
    "large text": (
        lambda: build_raw_request(b'"%s"' % (b"x" * MAX_CALL_BYTES)),
        -32600,
        str(MAX_CALL_BYTES),
    ),
    "65 levels": (lambda: build_create_request(build_nested_list(63)), -32600, "64"),
    "65 levels of text": (lambda: build_raw_request(b"[" * 63 + b"]" * 63), -32600, "64"),
    "100,000 levels of text": (
        lambda: build_raw_request(b"[" * 10**5 + b"]" * 10**5),
        -32600,
        "64",
    ),
    "NaN": (lambda: build_create_request({"amount": float("nan")}), -32602, "amount"),
    "infinity": (lambda: build_create_request({"amount": float("inf")}), -32602, "amount"),
    "2^53": (lambda: build_create_request({"amount": 2**53}), -32602, "amount"),
    "huge integer": (lambda: build_create_request({"amount": -(10**400)}), -32602, "amount"),
    "2^53 + 1 in text": (
        lambda: build_raw_request(b'{"amount":9007199254740993}'),
        -32602,
        "amount",
    ),
    "infinite in text": (lambda: build_raw_request(b'{"amount":1e999}'), -32602, "amount"),
    "no JSON form": (lambda: build_create_request({"payee": object()}), -32602, "payee"),
    "not an object": (lambda: "7", -32600, "json-rpc"),
    "None": (lambda: None, -32600, "json-rpc"),
    "no version": (lambda: {"id": 1, "method": "audit.read"}, -32600, "json-rpc"),
}


@pytest.mark.parametrize(
    ("build_input", "code", "expected_text"), BAD_INPUTS.values(), ids=BAD_INPUTS
)
def test_bad_input_returns_descriptive_error(coordinator, build_input, code, expected_text):
    error = coordinator.dispatch(build_input())["error"]
    assert error["code"] in ((-32700, -32600, -32602) if code is True else (code,))
    assert expected_text in error["message"].lower()
    assert len(error["message"]) < 500
    assert len(read_entries(coordinator)) == 1
    assert "result" in coordinator.dispatch(build_create_request("fine"))


def test_one_bad_call_aborts_its_batch(coordinator):
    replies = coordinator.dispatch_batch(
        [build_create_request("fine"), build_create_request(make_cyclic([]))]
    )
    assert all("error" in reply for reply in replies)
    assert get_reply_code(replies[1]) == -32600
    assert len(read_entries(coordinator)) == 1


def test_input_at_limits_is_stored_unchanged(coordinator):
    largest = "x" * (MAX_CALL_BYTES - len(canonicalize(build_create_request(""))))
    for value in (largest, build_nested_list(62), [2**53 - 1, 1 - 2**53, 5e-324, "\0😀"]):
        created = coordinator.dispatch(build_create_request(value))["result"]
        assert (
            call_expecting_result(coordinator, AGENT, "task.describe", **created)["input"] == value
        )
        assert read_entries(coordinator)[-1]["envelope"] == build_create_request(value)
    assert get_reply_code(coordinator.dispatch(build_create_request(largest + "x"))) == -32600


def test_mutated_json_is_rejected_or_parsed_as_python_parses_it(coordinator):
    rng, accepted_count = random.Random(1), 0
    for _ in range(5000):
        text = bytearray(b'{"a":[1,-2.5e3,true,null],"b\\n":"\\ud83d\\ude00\xc3\xa9","c":{}}')
        for _ in range(rng.randint(1, 2)):
            text[rng.randrange(len(text))] = rng.choice(b'{}[]",:\\u09eE-+. \x00\xff')
        reply = coordinator.dispatch(build_raw_request(bytes(text)))
        if "result" in reply:
            accepted_count += 1
            task = call_expecting_result(coordinator, AGENT, "task.describe", **reply["result"])
            assert task["input"] == json.loads(text)
        else:
            assert get_reply_code(reply) in (-32700, -32600, -32602)
    assert accepted_count > 100

"""Runs the files in scenarios/, each on a new workspace with its `members` (URI to role).

A step's `save` names result fields, which later steps use as "$NAME". A step must be accepted
unless its `expect` says otherwise:

    {"result": {...}}   the result has at least these fields
    {"error": CODE}     refused with this code; `true` stands for any code but -32603
    {"methods": [...]}  an audit.read returned exactly these calls
    {"absent": TEXT}    accepted, and the reply does not contain TEXT
"""

import json
from pathlib import Path

import pytest
from chap_coordinator import Coordinator
from conformance.wire import PROFILES, build_request, call_expecting_result, get_reply_code

SCENARIO_FILES = sorted(Path(__file__).with_name("scenarios").glob("*.json"))
SCENARIOS = [
    scenario for path in SCENARIO_FILES for scenario in json.loads(path.read_text("utf-8"))
]
parametrize_scenarios = pytest.mark.parametrize(
    "scenario", SCENARIOS, ids=lambda scenario: f"{scenario['rule']} {scenario['name']}"
)


def substitute_variables(value, variables):
    if isinstance(value, list):
        return [substitute_variables(item, variables) for item in value]
    if isinstance(value, dict):
        return {key: substitute_variables(item, variables) for key, item in value.items()}
    return variables.get(value, value)


def matches_expectation(expected, reply):
    if "error" in expected:
        code = get_reply_code(reply)
        return (
            code not in (None, -32603) if expected["error"] is True else code == expected["error"]
        )
    if "error" in reply:
        return False
    result = reply["result"]
    if "methods" in expected:
        return [entry["envelope"]["method"] for entry in result["entries"]] == expected["methods"]
    if "absent" in expected:
        return expected["absent"] not in json.dumps(reply)
    return all(result.get(name) == value for name, value in expected.get("result", {}).items())


def run_scenario(scenario, store):
    coordinator = Coordinator(store=store, **scenario.get("options", {}))
    profiles = [name for name in PROFILES if name != "audit-scitt/1.0"]
    settings = {"profiles": profiles, **scenario.get("workspace", {})}
    call_expecting_result(coordinator, None, "workspace.create", **settings)
    for uri, role in scenario["members"].items():
        call_expecting_result(
            coordinator, uri, "participant.join", type=uri.split(":")[0], role=role
        )

    variables = {}
    for number, step in enumerate(scenario["steps"], start=1):
        step = substitute_variables(step, variables)
        reply = coordinator.dispatch(build_request(step["from"], step["method"], **step["params"]))
        assert matches_expectation(step.get("expect", {}), reply), (
            f"step {number}: {step}\ngot {reply}"
        )
        variables |= {
            f"${name}": reply["result"][key] for name, key in step.get("save", {}).items()
        }

"""The scenario yields the same responses, and so the same chain head, in every language."""

import json
import subprocess
from pathlib import Path

import pytest
from chap_coordinator import Coordinator

SCENARIO = Path(__file__).with_name("scenario.jsonl")
CALLS = [json.loads(line) for line in SCENARIO.read_bytes().splitlines()]


@pytest.fixture(scope="module")
def python_responses():
    coordinator = Coordinator(deterministic_ids=True, deterministic_clock=True)
    return [coordinator.dispatch(call) for call in CALLS]


def test_only_marked_calls_fail_and_the_chain_verifies(python_responses):
    error_ids = [response["id"] for response in python_responses if "error" in response]
    assert error_ids == [call["id"] for call in CALLS if str(call["id"]).startswith("refused")]
    assert python_responses[-1]["result"]["status"] == "verified"


@pytest.mark.parametrize("language", ["rust", "node", "kotlin", "ruby"])
def test_responses_and_chain_head_match_python(language, python_responses, request):
    command = [*request.getfixturevalue(language)["scenario"], SCENARIO]
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout
    responses = [json.loads(line) for line in output.splitlines()]
    assert responses == python_responses
    assert responses[-1]["result"]["chain_head"].startswith("sha256:")

"""The values that a reviewed tool receives."""

import datetime
import json
from typing import Annotated

import pydantic
import pytest
from chap_gate_pydantic_ai import GatedToolset, wait_results
from pydantic_ai import (
    Agent,
    DeferredToolRequests,
    FunctionToolset,
    ModelResponse,
    TextPart,
    ToolCallPart,
)
from pydantic_ai.models.function import FunctionModel
from support.embedded_workspace import EmbeddedWorkspace

SECRET = pydantic.SecretStr("sk-4f9a81c2e7")
ZONE = datetime.timezone(datetime.timedelta(hours=2))
Cents = Annotated[int, pydantic.AfterValidator(lambda dollars: dollars * 100)]


@pytest.mark.parametrize("is_json_text", [False, True])
def test_tool_gets_proposed_values_with_only_the_edit(is_json_text):
    workspace, received = EmbeddedWorkspace(None), []
    due = datetime.datetime(2030, 1, 2, tzinfo=ZONE)
    arguments = {"cents": 5, "due": due, "labels": {"z": 1.0, "a": 2}}

    def pay(cents: Cents, due: datetime.datetime, labels: dict, token: pydantic.SecretStr = SECRET):
        received.append((cents, due.isoformat(), repr(labels)))
        return f"used {token.get_secret_value()}"

    def generate_response(messages, info):
        if len(messages) > 1:
            return ModelResponse([TextPart("done")])
        call_arguments = json.dumps(arguments, default=str) if is_json_text else arguments
        return ModelResponse([ToolCallPart("pay", call_arguments, "call_0")])

    agent = Agent(
        FunctionModel(generate_response),
        toolsets=[GatedToolset(FunctionToolset([pay]), workspace.gate)],
        output_type=[str, DeferredToolRequests],
    )
    paused = agent.run_sync("pay")
    workspace.edit(workspace.list_open_tasks()[0]["id"], "/arguments/labels/a", 3)
    results = wait_results(workspace.gate, paused.output)
    agent.run_sync(message_history=paused.all_messages(), deferred_tool_results=results)
    assert received == [(500, due.isoformat(), "{'z': 1.0, 'a': 3}")]
    assert SECRET.get_secret_value() not in json.dumps(workspace.list_entries())

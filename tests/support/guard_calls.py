"""Helpers that open and decide the review of a function guarded with `timeout=0`."""

from decimal import Decimal  # noqa: F401 (a string `annotation` resolves in this module)

import pytest
from chap_coordinator import NotApproved

from .embedded_workspace import ANA


def open_review(workspace, function, *args, **kwargs):
    """Calls `function`, and returns the task that its call opened."""
    with pytest.raises(NotApproved, match="pending"):
        function(*args, **kwargs)
    return workspace.list_open_tasks()[-1]


def call_with_approval(workspace, function, *args, patch=(), **kwargs):
    """Opens the review, approves it with the JSON Patch `patch`, and calls `function` again."""
    task_id = open_review(workspace, function, *args, **kwargs)["id"]
    if patch:
        workspace.call(ANA, "decide.override", task_id=task_id, diff=patch, rationale="edited")
    else:
        workspace.approve(task_id)
    return function(*args, **kwargs)


def build_replacement(path, value):
    return [{"op": "replace", "path": path, "value": value}]


def guard_identity(workspace, annotation=None):
    """Returns a guarded function that returns its one argument, `value`."""

    def echo(value):
        return value

    if annotation is not None:
        echo.__annotations__ = {"value": annotation, "return": annotation}
    return workspace.gate.guard(key=lambda value: "once", timeout=0)(echo)

"""Pauses a graph for reviews, and resumes it. Neither direction carries a decision."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Iterable
from typing import Any

from chap_coordinator import Gate
from langchain_core.runnables import RunnableConfig
from langgraph._internal._constants import (
    CONFIG_KEY_RESUME_MAP,
    CONFIG_KEY_SCRATCHPAD,
    CONFIG_KEY_SEND,
    RESUME,
)
from langgraph.types import Command, Interrupt, interrupt

_TASK_IDS = "chap_task_ids"
# Resume values. Both are stored in checkpoints.
_RESUME = "chap:resume"
_DECIDED = "chap:decided"


def pause_until_decided(gate: Gate, task_ids: list[str], config: RunnableConfig) -> None:
    """Interrupt the graph while a review is pending, whatever value an early resume has.

    LangGraph gives a task's resume values to its `interrupt` calls by index. A replay that no
    longer interrupts here would pass our values on to the next tool that does. So this function
    always occupies one index, and stores `_DECIDED` there before any tool runs.
    """
    if not task_ids:
        return
    statuses = gate.wait_all(task_ids, 0)
    pending = [status.task_id for status in statuses if status.outcome == "pending"]
    configurable = config.get("configurable", {})
    if (scratchpad := configurable.get(CONFIG_KEY_SCRATCHPAD)) is not None:
        index, values = scratchpad.interrupt_counter(), scratchpad.resume
        if not pending and index < len(values) and _is_marker(values[index], _DECIDED):
            # A repeated resume command is appended as the value for the tool that now waits.
            values[index:] = [value for value in values[index:] if not _is_marker(value, _RESUME)]
            if configurable.get(CONFIG_KEY_RESUME_MAP):
                # This resume is by id, so a value with no id is left over from an earlier one.
                scratchpad.get_null_resume(True)
        else:
            scratchpad.get_null_resume(True)
            values[index:] = [] if pending else [_DECIDED]
        configurable[CONFIG_KEY_SEND]([(RESUME, list(values))])
    if pending:
        interrupt({_TASK_IDS: pending})


def _is_marker(value: Any, marker: str) -> bool:
    return isinstance(value, str) and value == marker


def hide_resume_values(config: RunnableConfig) -> None:
    """Keep `interrupt` in the tool that runs with `config` from reading other tools' values."""
    configurable = config.get("configurable", {})
    if (scratchpad := configurable.get(CONFIG_KEY_SCRATCHPAD)) is not None:
        isolated = dataclasses.replace(
            scratchpad,
            resume=[],
            interrupt_counter=itertools.count().__next__,
            get_null_resume=lambda consume=False: None,
        )
        hidden = {CONFIG_KEY_SCRATCHPAD: isolated, CONFIG_KEY_RESUME_MAP: None}
        config["configurable"] = {**configurable, **hidden}


def wait_resume(
    gate: Gate, interrupts: Iterable[Interrupt], timeout: float | None = None
) -> Command[Any]:
    """Wait for the reviews behind `interrupts`, and return the command that resumes the graph.

    After `timeout` seconds the command is still returned, and the graph pauses again.
    """
    task_ids, command = _build_resume(interrupts)
    gate.wait_all(task_ids, timeout)
    return command


async def await_resume(
    gate: Gate, interrupts: Iterable[Interrupt], timeout: float | None = None
) -> Command[Any]:
    """`wait_resume` for async code."""
    task_ids, command = _build_resume(interrupts)
    await gate.await_all(task_ids, timeout)
    return command


def _build_resume(interrupts: Iterable[Interrupt]) -> tuple[list[str], Command[Any]]:
    """Return the task ids that `interrupts` wait for, and the command that resumes them."""
    task_ids = {
        item.id: item.value[_TASK_IDS]
        for item in interrupts
        if isinstance(item.value, dict) and _TASK_IDS in item.value
    }
    if not task_ids:
        raise ValueError(f"no value in `interrupts` has {_TASK_IDS!r}, so none waits for a review")
    # Keyed by interrupt id, so that the graph's other interrupts stay pending.
    command: Command[Any] = Command(resume=dict.fromkeys(task_ids, _RESUME))
    return list(itertools.chain.from_iterable(task_ids.values())), command

"""Populates a store and returns a sample of its task ids."""

import random
from collections.abc import Callable
from typing import Any

from ..workloads import (
    AGENT,
    REVIEWER,
    JsonObject,
    build_envelope,
    build_sign_off_calls,
    build_small_artefact,
    create_workspace,
    run_sign_off,
    unwrap_result,
)

_TASKS_PER_BATCH = 250
_SAMPLE_SIZE = 10_000


def add_sign_offs(coordinator: Any, task_count: int) -> list[str]:
    if hasattr(coordinator, "dispatch_batch"):
        return _dispatch_in_batches(coordinator, build_sign_off_calls, task_count)
    return [
        run_sign_off(coordinator.dispatch, build_small_artefact(task_index))
        for task_index in range(task_count)
    ]


def populate_sign_offs(path: str, task_count: int) -> list[str]:
    return _populate_store(path, lambda coordinator: add_sign_offs(coordinator, task_count))


def populate_open_reviews(path: str, task_count: int) -> list[str]:
    def build_calls(artefact: JsonObject, task_id: object) -> list[JsonObject]:
        return [
            build_envelope(AGENT, "task.create", kind="payment", assignee=AGENT, input={}),
            build_envelope(
                AGENT, "review.request", task_id=task_id, to=[REVIEWER], artefact=artefact
            ),
        ]

    return _populate_store(
        path, lambda coordinator: _dispatch_in_batches(coordinator, build_calls, task_count)
    )


def _populate_store(path: str, add_tasks: Callable[[Any], list[str]]) -> list[str]:
    coordinator: Any = create_workspace(path)
    task_ids = add_tasks(coordinator)
    coordinator.options.store.close()
    return random.Random(0).sample(task_ids, min(_SAMPLE_SIZE, len(task_ids)))


def _dispatch_in_batches(
    coordinator: Any, build_calls: Callable[[JsonObject, object], list[JsonObject]], task_count: int
) -> list[str]:
    task_ids = []
    for start in range(0, task_count, _TASKS_PER_BATCH):
        batch: list[JsonObject] = []
        create_indexes = []
        for task_index in range(start, min(task_count, start + _TASKS_PER_BATCH)):
            create_indexes.append(len(batch))
            batch += build_calls(
                build_small_artefact(task_index), {"$ref": f"{len(batch)}.task_id"}
            )
        responses = coordinator.dispatch_batch(batch)
        task_ids += [unwrap_result(responses[index])["task_id"] for index in create_indexes]
    return task_ids

"""One round of calls for each profile, with each call timed separately."""

import time
from collections import defaultdict
from collections.abc import Callable
from typing import Any

from ..config import Metrics
from ..workloads import (
    ADMIN,
    AGENT,
    OVERRIDE_PATCH,
    REVIEWER,
    build_envelope,
    build_small_artefact,
    create_workspace,
    unwrap_result,
)

Call = Callable[..., Any]
ARTEFACT = build_small_artefact(0)


def _create_task(call: Call, **params: Any) -> Any:
    task_params = {"kind": "payment", "assignee": AGENT, "input": ARTEFACT}
    return call(AGENT, "task.create", **task_params, **params)["task_id"]


def _run_core_round(call: Call) -> None:
    task_id = _create_task(call)
    call(AGENT, "task.update", task_id=task_id, state="in_progress")
    call(AGENT, "task.complete", task_id=task_id, output=ARTEFACT)
    call("human:guest", "participant.join", type="human")
    call("human:guest", "workspace.describe")
    call("human:guest", "participant.leave")
    call(REVIEWER, "audit.read", range={"from_seq": 0, "to_seq": 4})


def _run_review_round(call: Call) -> None:
    def create_review() -> Any:
        task_id = _create_task(call)
        call(AGENT, "review.request", task_id=task_id, to=[REVIEWER], artefact=ARTEFACT)
        return task_id

    call(REVIEWER, "decide.approve", task_id=create_review())
    call(REVIEWER, "decide.reject", task_id=create_review(), comment="wrong payee")
    call(
        REVIEWER,
        "decide.override",
        task_id=create_review(),
        diff=OVERRIDE_PATCH,
        rationale="over the limit",
    )
    call(REVIEWER, "abstain.declare", task_id=create_review(), reason="not mine")
    successor = {"kind": "payment", "assignee": ADMIN, "input": ARTEFACT}
    call(REVIEWER, "escalate.raise", original_task_id=create_review(), new_task=successor)


def _run_whisper_round(call: Call) -> None:
    question = {"question": "Pay today?", "deadline_ms": 600_000, "default_if_lapsed": "no"}
    whisper = call(AGENT, "whisper.ask", task_id=_create_task(call), to=[REVIEWER], **question)
    call(REVIEWER, "whisper.answer", whisper_id=whisper["whisper_id"], answer="yes")


def _run_deliberation_round(call: Call) -> None:
    deliberation = call(
        ADMIN, "deliberate.open", to=[REVIEWER], rule="all_approve", question="Pay?"
    )
    reference = {"deliberation_id": deliberation["deliberation_id"]}
    call(REVIEWER, "deliberate.comment", **reference, comment="The goods came.")
    call(REVIEWER, "deliberate.vote", **reference, vote="yea")
    call(ADMIN, "deliberate.close", **reference)


def _run_handoff_round(call: Call) -> None:
    for method in ("handoff.accept", "handoff.decline"):
        handoff = call(
            AGENT, "handoff.propose", to=REVIEWER, tasks=[{"task_id": _create_task(call)}]
        )
        call(REVIEWER, method, handoff_id=handoff["handoff_id"])


def _run_control_round(call: Call) -> None:
    task_id = _create_task(call)
    call(ADMIN, "control.pause", task_id=task_id)
    call(ADMIN, "control.resume", task_id=task_id)
    successor = {"kind": "payment", "assignee": AGENT, "input": ARTEFACT}
    result = call(ADMIN, "control.supersede", task_id=task_id, successor_task=successor)
    call(ADMIN, "control.cancel", task_id=result["new_task_id"])
    snapshot_id = call(ADMIN, "control.snapshot")["snapshot_artefact_id"]
    call(ADMIN, "control.set_mode_ceiling", new_ceiling="production")
    call(ADMIN, "control.rollback", to_snapshot_artefact_id=snapshot_id)


def _run_routing_round(call: Call) -> None:
    task_id = _create_task(call, routing_hints={"criticality": "low", "confidence": "0.9"})
    call(ADMIN, "task.route", task_id=task_id, candidates=[AGENT])
    call(ADMIN, "review.depth", task_id=task_id)
    call(ADMIN, "escalate.auto", task_id=task_id)


PROFILE_ROUNDS = {
    "core": _run_core_round,
    "review": _run_review_round,
    "whisper": _run_whisper_round,
    "deliberation": _run_deliberation_round,
    "handoff": _run_handoff_round,
    "control": _run_control_round,
    "routing": _run_routing_round,
}


def measure_methods(profile: str, round_count: int) -> Metrics:
    """Returns calls per second by method. A fixed `round_count` keeps state sizes comparable."""
    dispatch = create_workspace(profiles=list(PROFILE_ROUNDS)[2:]).dispatch
    durations: dict[str, list[float]] = defaultdict(list)

    def call_and_time(sender: str, method: str, /, **params: Any) -> Any:
        request = build_envelope(sender, method, **params)
        start = time.perf_counter()
        response = dispatch(request)
        elapsed = time.perf_counter() - start
        durations[method].append(elapsed)
        return unwrap_result(response)

    for count in (round_count // 5, round_count):
        durations.clear()
        for _ in range(count):
            PROFILE_ROUNDS[profile](call_and_time)
    if profile != "core":
        durations.pop("task.create", None)
    return {method: len(times) / sum(times) for method, times in durations.items()}

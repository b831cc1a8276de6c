"""Random histories in which humans and agents call every method on a few tasks."""

import random

from conformance.wire import (
    PROFILES,
    build_request,
    call_expecting_result,
    compute_digest,
    format_clock_time,
)

ADMIN = "human:root"
HUMANS = [ADMIN, "human:ana", "human:ben", "human:cy", "human:dee"]
AGENTS = ["agent:payer", "agent:helper"]
AMOUNTS = [5, 500, 90_000]
LARGE_AMOUNT = 1000


def generate_policy(rng):
    strict_rule = {
        "kind": "pay",
        "when": f"artefact.amount > {LARGE_AMOUNT}",
        "reviewers": ["group:treasury"],
    }
    strict_rule["rule"] = rng.choice(["quorum:2", "all_approve"])
    rules = [strict_rule, {"kind": "p*", "expires_in": rng.choice([12, 60])}, {"kind": "note"}]
    return {"groups": {"treasury": HUMANS[1:4]}, "rules": rules[: rng.choice([0, 1, 2, 3, 3])]}


def list_candidate_calls(rng, task, now, latest_results):
    """Returns (weight, likely sender, method, params) for each call that could apply to `task`."""
    assignee, human, any_member = task["assignee"], rng.choice(HUMANS), rng.choice(HUMANS + AGENTS)
    task_ref, artefact = {"task_id": task["id"]}, {"amount": rng.choice(AMOUNTS)}
    digest_param = rng.choice(
        [{}, {"approved_artefact_digest": compute_digest(task.get("pending_artefact"))}]
    )
    edit = {"diff": [{"op": "replace", "path": "/amount", "value": artefact["amount"]}]}
    request = {"artefact": task.get("pending_artefact", artefact), "to": [human, any_member]}
    request |= rng.choice([{}, {"rule": "all_approve"}, {"deadline": format_clock_time(now + 9)}])
    successor = {"kind": rng.choice([task["kind"]] * 4 + ["note"])}
    successor |= {"assignee": rng.choice([assignee, any_member])}
    successor |= rng.choice([{}, {}, {"review_required": False}, {"reviewers": HUMANS[2:]}])
    target = rng.choice([task_ref, {"scope": "participant", "participant_uri": any_member}])
    question = {"question": "?", "deadline_ms": 30_000, "default_if_lapsed": "no", "to": human}
    deliberation = {"to": HUMANS, "rule": "quorum:1", "deadline": format_clock_time(now + 30)}
    is_open, is_done = task["state"] == "review_requested", task["state"] == "completed"
    update = rng.choice(["in_progress", "in_progress", "completed", "declined", "cancelled"])
    return [
        (
            4 if is_open or is_done else 25,
            assignee,
            "task.complete",
            task_ref | {"output": artefact},
        ),
        (70 if is_open else 2, human, "decide.approve", task_ref | digest_param),
        (
            12 if is_open else 1,
            human,
            "decide.override",
            task_ref | digest_param | edit | {"rationale": "r"},
        ),
        (3, human, "decide.reject", task_ref | {"request_revision": rng.random() < 0.8}),
        (1, human, "abstain.declare", task_ref | {"reason": "unsure"}),
        (1, human, "review.acknowledge", task_ref),
        (4, rng.choice([assignee, human]), "review.request", task_ref | request),
        (5, assignee, "task.update", task_ref | {"state": update}),
        (25 if is_done else 2, assignee, "task.claim", task_ref),
        (2, assignee, "task.settle", task_ref | {"result": "paid"}),
        (1, human, "task.resolve", task_ref | {"succeeded": False, "note": "not paid"}),
        (3, human, "decide.revoke", task_ref),
        (0.5, assignee, "task.withdraw", task_ref),
        (3, any_member, "escalate.raise", {"original_task_id": task["id"], "new_task": successor}),
        (
            12 if is_done else 2,
            any_member,
            "control.supersede",
            task_ref | {"successor_task": successor},
        ),
        (0.5, any_member, "control.cancel", task_ref),
        (2, any_member, "control.pause", target),
        (30 if task["state"] == "paused" else 6, human, "control.resume", target),
        (3, any_member, "task.route", task_ref | {"candidates": [rng.choice(HUMANS + AGENTS)]}),
        (
            4,
            assignee,
            "handoff.propose",
            {"to": "group:treasury", "tasks": [task_ref]},
        ),
        (8, any_member, "handoff.accept", {"handoff_id": latest_results.get("handoff_id")}),
        (1, any_member, "whisper.ask", task_ref | question),
        (
            1,
            human,
            "whisper.answer",
            {"whisper_id": latest_results.get("whisper_id"), "answer": "yes"},
        ),
        (1, any_member, "deliberate.open", task_ref | deliberation),
        (
            1,
            human,
            "deliberate.vote",
            {"deliberation_id": latest_results.get("deliberation_id"), "vote": "yea"},
        ),
        (
            1,
            any_member,
            "review.depth",
            task_ref | {"artefact_routing_hints": {"criticality": "low"}},
        ),
        (0.5, any_member, "control.snapshot", {}),
        (0.5, rng.choice(HUMANS[1:]), "participant.leave", {}),
        (3, human, "participant.join", {"type": "human"}),
        (0.5, ADMIN, "workspace.set_policy", {"policy": generate_policy(rng)}),
    ]


def run_random_history(coordinator, seed, length=150):
    """Runs random calls on a coordinator with a deterministic clock. Returns the claim results."""
    rng, ticks, tasks, claims = random.Random(seed), 0, [], []

    latest_results = {}

    def send(sender, method, **params):
        nonlocal ticks
        ticks += 1
        reply = coordinator.dispatch(build_request(sender, method, **params))
        assert reply.get("error", {}).get("code") != -32603, (seed, method, params, reply)
        latest_results.update(reply.get("result", {}))
        return reply.get("result", {})

    rule = rng.choice(["any_one_approves", "quorum:2", "quorum:2", "all_approve"])
    send(
        ADMIN,
        "workspace.create",
        profiles=PROFILES + ["modes/1.0"] * (seed % 5 == 0),
        review_rule=rule,
    )
    for uri in HUMANS + AGENTS:
        role = "admin" if uri == ADMIN else "member"
        assert send(uri, "participant.join", type=uri.split(":")[0], role=role)
    if seed % 2:
        assert send(ADMIN, "workspace.set_policy", policy=generate_policy(rng))

    for _ in range(length):
        if not tasks or rng.random() < 0.06:
            task_params = {"kind": rng.choice(["pay", "pay", "post", "note"]), "input": {}}
            task_params |= {"assignee": rng.choice(AGENTS * 2 + HUMANS[1:])}
            task_params |= rng.choice(
                [{}, {"reviewers": HUMANS[1:4]}, *[{"review_required": True}] * 3]
            )
            task_params |= rng.choice([{}, {"expires_in": rng.choice([6, 20, 90])}])
            result = send(rng.choice(AGENTS), "task.create", **task_params)
            tasks += [result["task_id"]] if result else []
            continue
        task_id = rng.choice(tasks[-2:] if rng.random() < 0.85 else tasks)
        candidates = list_candidate_calls(
            rng, send(ADMIN, "task.describe", task_id=task_id), ticks, latest_results
        )
        [(_, sender, method, params)] = rng.choices(
            candidates, [candidate[0] for candidate in candidates]
        )
        if rng.random() < 0.15:
            sender = rng.choice(HUMANS + AGENTS)
        result = send(sender, method, **params)
        tasks += [result["new_task_id"]] if "new_task_id" in result else []
        claims += [result] if method == "task.claim" and result else []
    return claims


def read_log(coordinator):
    return call_expecting_result(coordinator, ADMIN, "audit.read")["entries"]

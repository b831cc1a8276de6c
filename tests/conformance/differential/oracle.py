"""Runs on the reference's interpreter: reads one JSON command a line, and prints one response."""

import json
import sys

from chap_coordinator import Coordinator


def dispatch_call(coordinator, envelope, lapse_at):
    if lapse_at:
        # The reference lapses whispers only on request, and a request would advance its clock.
        coordinator._frozen_now = lapse_at
        coordinator.check_whisper_lapses(envelope["params"]["workspace"])
    return coordinator.dispatch(envelope)


def describe_state(workspace):
    def extract_fields(collection, *fields):
        return {
            key: {field: getattr(item, field) for field in fields}
            for key, item in getattr(workspace, collection, {}).items()
        }

    tasks = extract_fields("tasks", "state", "assignee", "delegator", "review_required", "review")
    for key, extra_fields in extract_fields(
        "tasks", "pending_artefact", "output", "supersedes"
    ).items():
        tasks[key].update(extra_fields)
    return {
        "paused": getattr(workspace, "state", None) == "paused",
        "profiles": getattr(workspace, "profiles", []),
        "mode_ceiling": getattr(workspace, "mode_ceiling", None),
        "head": getattr(workspace, "chain_head", None),
        "tasks": tasks,
        "members": extract_fields("members", "type", "role", "paused", "keys"),
        "whispers": extract_fields("whispers", "state", "askee"),
        "deliberations": extract_fields("deliberations", "state", "participants"),
        "handoffs": extract_fields("handoffs", "state", "proposer", "recipient", "tasks"),
        "snapshots": extract_fields("snapshots", "content"),
    }


def main():
    for line in sys.stdin:
        command, reply = json.loads(line), None
        if "options" in command:
            options, workspace, history = command["options"], command["workspace"], []
        if "call" in command:
            history.append(command["call"])
            reply = dispatch_call(coordinator, *command["call"])  # noqa: F821
        else:
            del history[command["keep"] :]
            coordinator = Coordinator(
                **options, verify_scitt_receipt=lambda receipt: receipt["genuine"]
            )
            for call in history:
                dispatch_call(coordinator, *call)
        state = describe_state(coordinator.get_workspace(workspace))
        print(json.dumps({"reply": reply, "state": state}, default=vars), flush=True)


if __name__ == "__main__":
    main()

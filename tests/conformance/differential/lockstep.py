"""Sends each call to both coordinators, and rolls back any call on which they may diverge."""

import json
import random
import subprocess
from collections import Counter
from pathlib import Path

from chap_coordinator import Coordinator
from conformance.differential.calls import SHORT_DEADLINE_MS, CallGenerator
from conformance.differential.differences import Case, find_allowed_difference, normalise_reply
from conformance.wire import WORKSPACE, get_reply_code

SHARED_OPTIONS = {"deterministic_ids": True, "deterministic_clock": True, "enable_chain": True}
OUR_OPTIONS = {
    "record_refusals": True,
    "integers_only": True,
    "max_envelope_bytes": 1 << 20,  # The default of the reference.
    "verify_scitt_receipt": lambda receipt: receipt["genuine"],
}


class ReferenceProcess:
    def __init__(self, python):
        command = [python, "-I", Path(__file__).with_name("oracle.py")]
        self.process = subprocess.Popen(command, stdin=-1, stdout=-1, text=True)

    def send_command(self, **command):
        print(json.dumps(command), file=self.process.stdin, flush=True)
        return json.loads(self.process.stdout.readline())

    def close(self):
        self.process.communicate(timeout=30)


class ComparisonStats:
    def __init__(self):
        self.sent, self.accepted, self.codes, self.allowed = (Counter() for _ in range(4))
        self.compared_head_count, self.mismatches = 0, []

    def __str__(self):
        lines = [
            f"{self.sent.total()} calls: {self.accepted.total()} accepted by both, "
            f"{self.codes.total()} refused by both with {len(self.codes)} codes, "
            f"{self.allowed.total()} allowed differences, {len(self.mismatches)} unexplained; "
            f"{self.compared_head_count} final heads compared"
        ]
        lines += [
            f"{self.accepted[method]:7} of {count:6} {method}"
            for method, count in sorted(self.sent.items())
        ]
        lines += [f"{count:7} {name}" for name, count in sorted(self.allowed.items())]
        return "\n".join(lines)


class CoordinatorPair:
    """Both coordinators, always in the state that replaying `history` produces."""

    def __init__(self, reference, seed, stats):
        self.reference, self.seed, self.stats = reference, seed, stats
        self.generator = CallGenerator(random.Random(seed), is_signed=seed % 4 == 3)
        self.options = SHARED_OPTIONS | {"require_signatures": self.generator.is_signed}
        self.history = []
        self.rewind(options=self.options, workspace=WORKSPACE)

    def rewind(self, **setup):
        self.state = self.reference.send_command(keep=len(self.history), **setup)["state"]
        self.ours = Coordinator(**self.options, **OUR_OPTIONS)
        for case in self.history:
            self.ours.dispatch(case.call.envelope)

    def send(self, call):
        response = self.reference.send_command(call=[call.envelope, call.lapse_at])
        request = json.dumps(call.envelope) if len(self.history) % 2 else call.envelope
        ours = self.ours.dispatch(request)
        case = Case(call, self.state, self.history, ours, response["reply"])
        self.stats.sent[case.method] += 1
        replies_match = normalise_reply(case, ours) == normalise_reply(case, case.theirs)
        if difference := find_allowed_difference(case, replies_match):
            self.stats.allowed[difference] += 1
        elif not replies_match:
            self.stats.mismatches.append((self.seed, case))
        else:
            self.history.append(case)
            self.state = self.generator.state = response["state"]
            if get_reply_code(ours):
                self.stats.codes[get_reply_code(ours)] += 1
            else:
                self.stats.accepted[case.method] += 1
            return ours.get("result", {})
        self.rewind()
        return {}

    def run(self, length):
        for call in self.generator.generate_setup_calls():
            self.send(call)
        for _ in range(length):
            result = self.send(self.generator.generate_call(self.state))
            if result.get("deadline_ms") == SHORT_DEADLINE_MS:
                self.send(self.generator.build_lapse_call(len(self.history) + 1))
        self.compare_final_state()

    def compare_final_state(self):
        head = self.state["head"]
        view = self.ours.get_workspace(WORKSPACE)
        assert view.chain_head == head, f"seed {self.seed}"
        self.stats.compared_head_count += 1
        for key, task in self.state["tasks"].items():
            for field in ("state", "assignee", "output", "supersedes"):
                assert getattr(view.tasks[key], field) == task[field], (self.seed, key, field)

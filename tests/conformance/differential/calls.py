"""Generates calls from the reference's state. Most are valid in it, and the rest are corrupted."""

from dataclasses import dataclass

from conformance.wire import (
    PROFILES,
    build_request,
    compute_digest,
    derive_jwk,
    format_clock_time,
    sign_request,
)

ADMIN = "human:root"
MEMBERS = [
    ADMIN,
    "human:ana",
    "human:ben",
    "human:cy",
    "agent:payer",
    "agent:helper",
    "service:ops",
]
NON_MEMBER = "human:stranger"
MODES = ["shadow", "trial", "production"]
FUTURE_TIME, PAST_TIME, INVALID_TIME = "2099-01-01T00:00:00Z", "2001-01-01T00:00:00Z", "next week"
SHORT_DEADLINE_MS = 500
# These parameters accept any JSON value.
UNTYPED_PARAMS = {
    "input",
    "output",
    "artefact",
    "confidence",
    "default_if_lapsed",
    "answer",
    "weight",
}
UNTYPED_PARAMS |= {"answer_option"}
SAMPLE_VALUES = [
    {"amount": 500, "to": "acct-9"},
    {"amount": -(2**53) + 1, "lines": [1, [2], {"é": None}], "note": 'ü\n"\u2028😀\x7f'},
    {"amount": 0, "lines": []},
    [1, True],
    "text",
]
SAMPLE_DIFFS = [
    [{"op": "replace", "path": "/amount", "value": 7}],
    [{"op": "add", "path": "/a~1b", "value": [1]}, {"op": "copy", "from": "/a~1b", "path": "/c"}],
    [{"op": "add", "path": "/lines/-", "value": 3}, {"op": "remove", "path": "/lines/0"}],
    [
        {"op": "test", "path": "/amount", "value": 0},
        {"op": "move", "from": "/amount", "path": "/n"},
    ],
    [{"op": "replace", "path": "", "value": {"amount": 1}}],
    [{"op": "add", "path": "/__proto__", "value": 1}],
    [{"op": "explode", "path": "/amount"}],
    [],
]
METHOD_WEIGHTS = {
    "task.create": 10,
    "review.request": 9,
    "task.complete": 5,
    "decide.approve": 5,
    **dict.fromkeys(["task.update", "decide.override", "deliberate.vote", "control.resume"], 4),
    **dict.fromkeys(["participant.join", "handoff.propose", "decide.reject", "audit.read"], 3),
    **dict.fromkeys(["whisper.ask", "whisper.answer", "deliberate.open", "handoff.accept"], 2),
    **dict.fromkeys(["abstain.declare", "escalate.raise", "control.pause", "task.route"], 2),
    **dict.fromkeys(["workspace.create", "workspace.describe", "workspace.set_profiles"], 1),
    **dict.fromkeys(["participant.leave", "participant.rotate_key", "participant.revoke_key"], 1),
    **dict.fromkeys(["audit.verify_chain", "audit.verify_receipt", "audit.submit_to_scitt"], 1),
    **dict.fromkeys(["deliberate.comment", "deliberate.close", "handoff.decline"], 1),
    **dict.fromkeys(["control.cancel", "control.supersede", "control.snapshot"], 1),
    **dict.fromkeys(["control.rollback", "control.set_mode_ceiling"], 1),
    **dict.fromkeys(["review.depth", "escalate.auto"], 1),
}


@dataclass
class Call:
    envelope: dict
    mistyped: str | None = None
    missing: str | None = None
    lapse_at: str | None = None


def get_initial_kid(uri):
    return uri.replace(":", "-")


class CallGenerator:
    def __init__(self, random, is_signed):
        self.random, self.is_signed = random, is_signed
        self.state, self.sent = {"members": {}}, []

    def generate_setup_calls(self):
        profiles = PROFILES + ["modes/1.0"] * self.is_sampled(0.25)
        settings = self.sample_params(
            mode=self.choose(MODES), routing_policy_uri="urn:p", min_acr="gold"
        )
        yield self.build_call(ADMIN, "workspace.create", profiles=profiles, **settings)
        for uri in MEMBERS:
            role = {"role": "admin"} if uri == ADMIN else {}
            yield self.build_call(uri, "participant.join", **self.build_join_params(uri), **role)

    def build_call(self, sender, method, /, **params):
        return Call(self.sign(build_request(sender, method, **params) | {"id": self.generate_id()}))

    def generate_call(self, state):
        self.state = state
        if self.sent and self.is_sampled(0.015):
            return self.choose(self.sent[-8:])
        [method] = self.random.choices(list(METHOD_WEIGHTS), METHOD_WEIGHTS.values())
        if state["paused"] and self.is_sampled(0.3):
            return self.build_call(ADMIN, "control.resume", scope="workspace")
        generate_params = getattr(self, f"generate_{method.split('.')[0]}_params")
        sender, params = generate_params(method.split(".")[1])
        if self.is_sampled(0.12):
            sender = self.choose([*MEMBERS, NON_MEMBER])
        call = Call(build_request(sender, method, **params) | {"id": self.generate_id()})
        if self.is_sampled(0.1):
            self.corrupt_call(call)
        call.envelope = self.sign(call.envelope, may_fail=True)
        self.sent.append(call)
        return call

    def corrupt_call(self, call):
        params = call.envelope["params"]
        name = self.choose(sorted(params))
        match self.random.randrange(7):
            case 0 | 1 if name not in UNTYPED_PARAMS:
                call.mistyped = name
                params[name] = self.choose([7, True]) if isinstance(params[name], str) else "?"
                if name in ("to", "candidates"):
                    params[name] = 7
            case 2 | 3:
                call.missing = name
                del params[name]
            case 4:
                params["extension"] = self.choose([0.5, 2**53, {"kept": [1]}])
            case 5 if call.envelope["method"] not in ("participant.join", "workspace.create"):
                params["workspace"] = "wsp_unknown"
            case _:
                call.envelope |= self.choose([{"jsonrpc": "1.0"}, {"method": "no.such"}, {"x": 1}])

    def sign(self, call, may_fail=False):
        if not self.is_signed or call["method"] in ("workspace.create", "participant.join"):
            return call
        kid = self.get_current_kid(call["params"].get("from"))
        match self.random.randrange(100) if may_fail else None:
            case 0:
                return call
            case 1:
                return sign_request(call, "unregistered")
            case 2:
                return sign_request(call, kid) | {"id": "changed"}
            case 3:
                return call | {"sig": "ed25519"}
            case 4 | 5:
                return sign_request(call, get_initial_kid(str(call["params"].get("from"))))
        return sign_request(call, kid)

    def get_current_kid(self, uri):
        keys = self.state["members"].get(str(uri), {}).get("keys")
        return keys[-1]["kid"] if keys else get_initial_kid(str(uri))

    def generate_id(self):
        return self.random.getrandbits(40)

    def is_sampled(self, probability):
        return self.random.random() < probability

    def choose(self, options):
        return self.random.choice(list(options))

    def choose_usual(self, default, *alternatives):
        return self.choose(alternatives) if self.is_sampled(0.1) else default

    def sample_params(self, probability=0.4, **params):
        return {name: value for name, value in params.items() if self.is_sampled(probability)}

    def choose_several(self, options, max_count=3):
        return self.random.sample(options, self.random.randint(1, max_count))

    def choose_object(self, collection, *states):
        """Returns an object's id and fields, usually of an object in one of `states`."""
        objects = self.state[collection]
        matching_ids = [key for key, item in objects.items() if item.get("state") in states]
        key = self.choose(
            matching_ids if matching_ids and self.is_sampled(0.9) else [*objects, "unknown"]
        )
        return key, objects.get(key, {})

    def choose_recipient(self, uris):
        return self.choose([uri for uri in uris if uri in MEMBERS] or MEMBERS)

    def sample_deadline(self):
        return self.sample_params(
            0.3, deadline=self.choose_usual(FUTURE_TIME, PAST_TIME, INVALID_TIME)
        )

    def sample_supplied_id(self, name):
        return self.sample_params(0.2, **{name: f"own-{self.random.randrange(3)}"})

    def sample_routing_hints(self):
        criticality = self.choose(["low", "medium", "high", "critical", "odd"])
        confidence = self.choose(["0.5", "0.65", "0.9", "0.99", 0, 1, "sure"])
        return self.sample_params(0.8, confidence=confidence, criticality=criticality)

    def build_join_params(self, uri):
        extras = self.sample_params(
            display_name="Näme", scopes=["pay"], capabilities={"tools": ["a"]}
        )
        return {
            "type": uri.split(":")[0],
            "jwks": {"keys": [derive_jwk(get_initial_kid(uri))]},
            **extras,
        }

    def build_successor(self):
        details = self.sample_params(mode=self.choose(MODES), input={"n": 2})
        return {
            "kind": "retry",
            "assignee": self.choose_usual(self.choose(MEMBERS), NON_MEMBER),
            **details,
        }

    def generate_workspace_params(self, action):
        if action == "set_profiles":
            profiles = [name for name in PROFILES if self.is_sampled(0.95)]
            signing_profiles = ["security-signed/1.0"] * self.is_signed
            return ADMIN, {
                "profiles": profiles + signing_profiles + ["acme/2.0"] * self.is_sampled(0.3)
            }
        return ADMIN, {}

    def generate_participant_params(self, action):
        uri = self.choose(MEMBERS[1:])
        match action:
            case "join":
                uri = self.choose(
                    [uri for uri in MEMBERS if uri not in self.state["members"]] or MEMBERS
                )
                role = self.sample_params(role=self.choose_usual("reviewer", "admin"))
                return uri, self.build_join_params(uri) | role | self.sample_params(
                    0.05, type="agent"
                )
            case "rotate_key":
                old_kid = self.choose_usual(
                    self.get_current_kid(uri), "unknown", get_initial_kid(uri)
                )
                return uri, {"old_kid": old_kid, "new_jwk": derive_jwk(f"key-{self.generate_id()}")}
            case "revoke_key":
                params = {
                    "target_uri": uri,
                    "kid": self.choose_usual(get_initial_kid(uri), "unknown"),
                }
                return self.choose([uri, ADMIN]), params | self.sample_params(reason="lost")
        return uri, {}

    def generate_task_params(self, action):
        key, task = self.choose_object("tasks", "created", "in_progress")
        sender, params = task.get("assignee", ADMIN), {"task_id": key}
        match action:
            case "create":
                assignee = self.choose_usual(self.choose(MEMBERS[4:]), NON_MEMBER, *MEMBERS)
                params = {"kind": "pay", "input": self.choose(SAMPLE_VALUES), "assignee": assignee}
                params |= self.sample_params(
                    review_required=self.is_sampled(0.7), routing_hints=self.sample_routing_hints()
                )
                params |= self.sample_params(
                    0.1, idempotency_key=self.choose("abcdef"), mode=self.choose(MODES)
                )
                return self.choose(MEMBERS), params | self.sample_deadline()
            case "update":
                if self.is_sampled(0.2):
                    params["task_id"], task = self.choose_object(
                        "tasks", "review_requested", "paused"
                    )
                states = ["in_progress"] * 4 + ["completed", "declined", "cancelled", "paused"]
                params |= {"state": self.choose(states), **self.sample_params(progress_note="half")}
            case "complete":
                params |= {
                    "output": self.choose(SAMPLE_VALUES),
                    **self.sample_params(confidence="0.9"),
                }
            case "route":
                params["candidates"] = self.choose_usual(
                    self.choose_several([*MEMBERS, NON_MEMBER]), []
                )
        return task.get("assignee", sender), params

    def generate_review_params(self, action):
        key, task = self.choose_object("tasks", "created", "in_progress", "review_requested")
        if action == "depth":
            return self.choose(MEMBERS), {
                "task_id": key,
                **self.sample_params(artefact_routing_hints=self.sample_routing_hints()),
            }
        is_open = task.get("state") == "review_requested" and self.is_sampled(0.8)
        params = {
            "task_id": key,
            "artefact": task["pending_artefact"] if is_open else self.choose(SAMPLE_VALUES),
            "to": self.choose_usual(
                self.choose_several(MEMBERS[:4]), "group:all", "human:ana", MEMBERS[3:6], []
            ),
        }
        rule = self.choose_usual(
            self.choose(["any_one_approves", "all_approve", "quorum:2"]), "quorum:0"
        )
        sender = self.choose_usual(task.get("assignee", ADMIN), ADMIN)
        return sender, params | self.sample_params(rule=rule) | self.sample_deadline()

    def generate_decide_params(self, action):
        key, task = self.choose_object("tasks", "review_requested")
        params = {"task_id": key}
        if action != "declare":
            artefact_digest = compute_digest(
                self.choose_usual(task.get("pending_artefact"), "something else")
            )
            params |= self.sample_params(
                approved_artefact_digest=artefact_digest, tags=["t"], comment="seen"
            )
        match action:
            case "reject":
                params |= self.sample_params(0.6, request_revision=self.is_sampled(0.8))
            case "override":
                params |= {"diff": self.choose(SAMPLE_DIFFS), "rationale": "why"}
                params |= self.sample_params(
                    intent_preserved=True, policy_refs=["p"], logical_id="lgl_1"
                )
            case "declare":
                params |= {"reason": "unsure", **self.sample_params(category="out_of_authority")}
        return self.choose_recipient((task.get("review") or {}).get("requested_to", [])), params

    generate_abstain_params = generate_decide_params

    def generate_escalate_params(self, action):
        key, _ = self.choose_object("tasks", "created", "abstained", "review_requested")
        if action == "raise":
            return self.choose(MEMBERS), {
                "original_task_id": key,
                "new_task": self.build_successor(),
            }
        target = self.choose([ADMIN, "group:oncall", NON_MEMBER])
        return self.choose(MEMBERS), {
            "task_id": key,
            **self.sample_params(0.8, default_escalation_target=target),
        }

    def generate_audit_params(self, action):
        seq_range = self.sample_params(
            0.7, from_seq=self.random.randrange(30), to_seq=self.random.randrange(60)
        )
        filters = self.sample_params(
            0.3,
            method=self.choose(METHOD_WEIGHTS),
            task_id=self.choose_object("tasks")[0],
            outcome=self.choose_usual(self.choose(["accepted", "refused"]), "odd"),
            **{"from": self.choose(MEMBERS)},
        )
        return self.choose(MEMBERS), {
            "read": self.sample_params(0.7, range=seq_range, filter=filters),
            "verify_chain": self.sample_params(0.1, from_seq=1),
            "verify_receipt": {"receipt": {"genuine": self.is_sampled(0.7)}},
            "submit_to_scitt": {"range": seq_range, **self.sample_params(issuer="service:ops")},
        }[action]

    def generate_whisper_params(self, action):
        if action == "answer":
            key, whisper = self.choose_object("whispers", "pending", "lapsed")
            answer_params = self.sample_params(
                0.7, answer_option=self.choose(["a", 1, True, "z"]), answer="yes"
            )
            return self.choose_recipient(whisper.get("askee", [])), {
                "whisper_id": key,
                **answer_params,
            }
        return self.choose(MEMBERS), {
            "task_id": self.choose_object("tasks", "created")[0],
            "to": self.choose_usual(self.choose_several(MEMBERS), "group:all", "human:ana"),
            "question": "Which?",
            "deadline_ms": self.choose([SHORT_DEADLINE_MS, 10**9, 10**9, 10**9]),
            "default_if_lapsed": self.choose(["a", None, {"k": 1}]),
            **self.sample_params(options=[{"id": "a", "label": "A"}, {"id": 1}], urgency="high"),
            **self.sample_supplied_id("whisper_id"),
        }

    def generate_deliberate_params(self, action):
        key, deliberation = self.choose_object("deliberations", "open")
        params = {"deliberation_id": key}
        match action:
            case "open":
                rules = ["any_one_approves", "all_approve", "quorum:2", "weighted_vote:2.5"]
                rule = self.choose_usual(self.choose([*rules, "weighted_vote_with_veto:1"]), "coin")
                params = {"to": self.choose_several(MEMBERS[:4]), "rule": rule}
                params |= self.sample_params(
                    0.6, weights={ADMIN: 3}, veto={"human:ana": True}, question="?"
                )
                params |= self.sample_deadline() | self.sample_supplied_id("deliberation_id")
            case "comment":
                params["comment"] = "I wonder"
            case "vote":
                params["vote"] = self.choose_usual(
                    self.choose(["yea", "yea", "nay", "abstain"]), "maybe"
                )
                params |= self.sample_params(veto_invoked=True, weight=9)
        return self.choose_recipient(deliberation.get("participants", [])), params

    def generate_handoff_params(self, action):
        if action == "propose":
            key, task = self.choose_object("tasks", "created", "in_progress", "review_requested")
            return task.get("assignee", ADMIN), {
                "to": self.choose_usual(self.choose(MEMBERS), "group:all", NON_MEMBER),
                "tasks": self.choose_usual(
                    [{"task_id": key, **self.sample_params(title="Pay")}], []
                ),
                **self.sample_params(summary="yours"),
                **self.sample_supplied_id("handoff_id"),
            }
        key, handoff = self.choose_object("handoffs", "proposed")
        offered_ids = [task["task_id"] for task in handoff.get("tasks", [])]
        accept_params = self.sample_params(
            accepted_task_ids=self.choose_usual(offered_ids, [], ["unknown"])
        )
        params = (
            accept_params
            if action == "accept"
            else self.sample_params(reason="busy", suggested_target=ADMIN)
        )
        return self.choose_recipient([handoff.get("recipient")]), {"handoff_id": key, **params}

    def generate_control_params(self, action):
        key, _ = self.choose_object(
            "tasks", "paused" if action == "resume" else "review_requested", "created"
        )
        parts = self.choose_several(
            ["members", "open_tasks", "mode_ceiling", "policy", "audit", "all"]
        )
        params = {"task_id": key}
        match action:
            case "pause" | "resume":
                paused = [uri for uri, member in self.state["members"].items() if member["paused"]]
                member = {"scope": "participant", "participant_uri": self.choose(paused or MEMBERS)}
                params = self.choose_usual(self.choose([params, member]), {"scope": "workspace"})
            case "supersede":
                required = self.sample_params(review_required=self.is_sampled(0.5))
                params["successor_task"] = self.build_successor() | required
            case "snapshot":
                params = self.sample_params(include=self.choose_usual(parts, []), label="before")
            case "rollback":
                params = {"to_snapshot_artefact_id": self.choose_object("snapshots")[0]}
                params |= self.sample_params(what_to_restore=self.choose_usual(parts, []))
            case "set_mode_ceiling":
                params = {"new_ceiling": self.choose([*MODES, "production", "production", "wild"])}
        return self.choose_usual(self.choose(MEMBERS[:4]), *MEMBERS), params | self.sample_params(
            reason="because"
        )

    def build_lapse_call(self, ticks):
        """Returns a read, at which both coordinators lapse the whisper that was just asked."""
        call = self.build_call(ADMIN, "workspace.describe")
        call.lapse_at = format_clock_time(ticks)
        return call

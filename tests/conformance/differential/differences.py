"""Each allowed difference between our replies and the reference's, with the rule behind it.

A rule is CHAP 0.3.5, one of D1 to D10 in docs/compatibility.md, `v2`: one of rules version 2, or
`ours`: a further one.

A predicate sees the call, the reference's state before it, and both replies. It never reads our
coordinator's state.
"""

import json
from dataclasses import dataclass

from conformance.differential.calls import INVALID_TIME, MODES, PAST_TIME, Call
from conformance.wire import compute_digest, get_reply_code

DECISION_METHODS = ("decide.approve", "decide.reject", "decide.override", "abstain.declare")
READ_METHODS = ("workspace.describe", "audit.read", "audit.verify_chain", "audit.verify_receipt")
READ_METHODS += ("audit.submit_to_scitt",)
ACCEPTED = None


@dataclass
class Case:
    call: Call
    state: dict
    history: list
    ours: dict
    theirs: dict

    def __post_init__(self):
        self.method, self.params = self.call.envelope["method"], self.call.envelope["params"]
        self.sender = str(self.params.get("from"))
        self.member = self.state["members"].get(self.sender, {})
        self.task_id = str(self.params.get("task_id", self.params.get("original_task_id")))
        self.task = self.state["tasks"].get(self.task_id, {})
        self.review = self.task.get("review") or {}
        self.is_required = bool(self.task.get("review_required"))
        self.is_admin = self.member.get("role") == "admin"
        self.is_human = self.member.get("type") == "human"
        self.error_path = self.ours.get("error", {}).get("data", {}).get("path")

    def find_earlier_cases(self, *methods):
        for case in self.history:
            if "result" in case.theirs and case.method in methods:
                yield case

    def get_authors(self):
        return self.get_past_authors() | {self.task["assignee"], *self.get_assignee_at_opening()}

    def find_review_openings(self):
        for case in self.find_earlier_cases("task.complete", "review.request"):
            if "review_id" in case.theirs["result"] and "amended" not in case.theirs["result"]:
                yield case

    def get_assignee_at_opening(self):
        return [
            case.task["assignee"]
            for case in self.find_review_openings()
            if case.task_id == self.task_id
        ][-1:]

    def get_past_authors(self):
        """Returns the members who submitted or reassigned this task or a predecessor."""
        lineage, key = set(), self.task_id
        while key:
            lineage.add(key)
            key = self.state["tasks"][key]["supersedes"]
        authors = set()
        for case in self.find_earlier_cases("task.complete", "review.request"):
            is_submission = case.method == "task.complete" or case.sender == case.task["assignee"]
            if case.task_id in lineage and is_submission:
                authors.add(case.sender)
        for case in self.find_earlier_cases("task.route", "escalate.raise", "control.supersede"):
            if case.task_id in lineage and case.sender == case.task["assignee"]:
                authors.add(case.sender)
        for case in self.find_earlier_cases("handoff.accept"):
            if lineage & set(case.theirs["result"]["task_ids"]):
                authors.add(case.state["handoffs"][case.params["handoff_id"]]["proposer"])
        return authors

    def get_requested_reviewers(self):
        to = self.params.get("to", [])
        return [to] if isinstance(to, str) else to

    def is_awaiting_decision(self):
        if self.review:
            return [decision["kind"] for decision in self.review["decisions"][-1:]] != ["reject"]
        return self.is_required and self.task["supersedes"] is not None

    def find_first_with_key(self):
        key = self.params.get("idempotency_key")
        matching_cases = (
            case
            for case in self.find_earlier_cases("task.create")
            if case.params.get("idempotency_key") == key
        )
        return next(matching_cases, None) if key else None


def normalise_reply(case, reply):
    """Returns the reply without an error's message and without the fields that we add."""
    if "error" in reply:
        return reply["id"], get_reply_code(reply)
    result = json.loads(json.dumps(reply["result"]), parse_float=_parse_number)
    if case.method == "workspace.describe":
        for setting in ("signature_policy", "join_policy", "review_rule"):  # 0.3.5
            result.pop(setting, None)
    if case.method == "audit.read":
        for entry in result["entries"]:
            entry.pop("assigned", None)  # D9
    if case.method == "audit.submit_to_scitt":
        # Ours: the reference signs nothing, and has placeholders for these.
        for statement in result.get("statements", []):
            statement.pop("cose_sign1", None)
            del statement["signature"], statement["protected"]["kid"]
    if case.method == "review.depth":
        result["rationale"]["hints_used"].sort()  # An object's keys have no order.
    return reply["id"], json.dumps(result, sort_keys=True)


def _parse_number(text):
    return int(float(text)) if float(text).is_integer() else float(text)


DIFFERENCES = []


def allowed_difference(rule, methods, our_code, is_deferred=False):
    """Registers a predicate. `our_code` is our error code, or `...` for any.

    A deferred difference appears in later replies, and not in this one.
    """

    def register(predicate):
        name = f"{rule}: {predicate.__name__.replace('_', ' ')}"
        DIFFERENCES.append((name, methods, our_code, is_deferred, predicate))

    return register


def find_allowed_difference(case, replies_match):
    for name, methods, our_code, is_deferred, predicate in DIFFERENCES:
        is_candidate = (is_deferred or not replies_match) and (
            not methods or case.method in methods
        )
        if is_candidate and our_code in (..., get_reply_code(case.ours)) and predicate(case):
            return name
    return None


@allowed_difference("D10", (), -32602)
def mistyped_parameter_is_rejected_with_its_path(case):
    return case.call.mistyped and case.error_path == case.call.mistyped


@allowed_difference("D10", (), -32602)
def malformed_parameter_is_rejected_before_state_is_read(case):
    invalid_values = {"to": [], "rule": "quorum:0", "vote": "maybe", "new_ceiling": "wild"}
    is_malformed = (
        case.error_path in invalid_values
        and case.params.get(case.error_path) == invalid_values[case.error_path]
    )
    return (
        get_reply_code(case.theirs)
        and case.error_path
        and (case.error_path == case.call.missing or is_malformed)
    )


@allowed_difference("0.3.5", DECISION_METHODS, -32011)
def author_cannot_decide(case):
    return case.task and case.sender in {*case.get_past_authors(), *case.get_assignee_at_opening()}


@allowed_difference("0.3.5", DECISION_METHODS, -32011)
def only_humans_decide_required_review(case):
    return case.is_required and not case.is_human


@allowed_difference("0.3.5", ["task.complete"], -32011)
def only_assignee_opens_required_review(case):
    return case.is_required and case.sender != case.task["assignee"]


@allowed_difference("0.3.5", ["task.complete"], ..., is_deferred=True)
def authors_are_excluded_from_required_review(case):
    if (
        not case.is_required
        or get_reply_code(case.theirs)
        or get_reply_code(case.ours) not in (ACCEPTED, -32011)
    ):
        return False
    humans = {uri for uri in case.state["members"] if uri.startswith("human:")} - {case.sender}
    return case.get_authors() & set(case.review.get("requested_to", humans))


@allowed_difference("0.3.5", ["review.request"], -32011)
def review_request_cannot_open_required_review(case):
    return case.is_required and case.task["state"] != "review_requested"


@allowed_difference("0.3.5", ["review.request"], -32011)
def review_request_adds_only_humans_and_not_from_author(case):
    return case.is_required and any(
        uri in case.get_authors() or not uri.startswith("human:")
        for uri in [case.sender, *case.get_requested_reviewers()]
    )


@allowed_difference("0.3.5", ["review.request"], -32602)
def group_cannot_be_added_to_required_review(case):
    return (
        case.is_required
        and case.error_path == "to"
        and case.get_requested_reviewers() == ["group:all"]
    )


@allowed_difference("0.3.5", ["task.complete"], ...)
def revised_artefact_starts_new_round(case):
    if not case.review or case.is_required or get_reply_code(case.theirs):
        return False
    if get_reply_code(case.ours) == -32011:
        return ({case.sender} | case.get_authors()) & set(case.review["requested_to"])
    return case.ours.get("result", {}).get("state") == "review_requested"


@allowed_difference("0.3.5", ["task.update"], -32602)
def update_cannot_decline_or_complete_task_under_review(case):
    if case.params.get("state") == "completed":
        return case.review
    return case.params.get("state") == "declined" and case.task and case.is_awaiting_decision()


@allowed_difference("0.3.5", ["task.update"], -32011)
def only_author_withdraws_task_from_review(case):
    return case.task.get("state") == "review_requested" and case.sender not in case.get_authors()


@allowed_difference("0.3.5", ["control.cancel", "control.supersede", "task.update"], -32011)
def author_cannot_end_required_review(case):
    is_cancellation = case.params.get("state", "cancelled") == "cancelled"
    return (
        is_cancellation
        and case.is_required
        and case.is_awaiting_decision()
        and case.sender in case.get_authors()
    )


@allowed_difference("0.3.5", ["escalate.raise", "control.supersede"], ACCEPTED, is_deferred=True)
def successor_inherits_review(case):
    is_guarded = case.review and (
        case.method == "escalate.raise" or case.review["rule"] != "any_one_approves"
    )
    return case.ours == case.theirs and is_guarded and not case.is_required


@allowed_difference("0.3.5", ["participant.join"], -32602)
def uri_must_match_member_type(case):
    return case.error_path == "from" and not case.sender.startswith(f"{case.params.get('type')}:")


@allowed_difference("0.3.5", ["participant.join"], -32011)
def only_first_member_takes_admin_role(case):
    return (
        case.params.get("role") == "admin"
        and not case.member
        and any(case.find_earlier_cases(case.method))
    )


@allowed_difference("0.3.5", ["participant.join"], -32011)
def member_cannot_rejoin_with_other_keys(case):
    registered_keys = [key["jwk"] for key in case.member.get("keys", [])]
    return case.member and all(key not in registered_keys for key in case.params["jwks"]["keys"])


@allowed_difference("ours", ["participant.rotate_key"], -32602)
def new_key_requires_new_kid(case):
    kids = [key["kid"] for key in case.member.get("keys", [])]
    return not get_reply_code(case.theirs) and case.params["new_jwk"]["kid"] in kids


@allowed_difference("0.3.5", (), -32011)
def pause_is_hidden_from_non_members(case):
    return case.state["paused"] and not case.member and get_reply_code(case.theirs) == -32063


@allowed_difference("ours", ["participant.join"], -32602)
def joining_signed_workspace_requires_key(case):
    is_signed = "security-signed/1.0" in case.state["profiles"]
    return is_signed and not case.member and "jwks" not in case.params


@allowed_difference("0.3.5", (), -32075)
def signed_call_takes_effect_once(case):
    return "sig" in case.call.envelope and any(
        earlier_case.call.envelope | {"sig": 0} == case.call.envelope | {"sig": 0}
        for earlier_case in case.find_earlier_cases(case.method)
    )


@allowed_difference("0.3.5", ["whisper.ask", "deliberate.open", "handoff.propose"], -32602)
def supplied_id_must_be_unused(case):
    return case.params.get(case.error_path) in case.state.get(
        str(case.error_path).replace("_id", "s"), ()
    )


@allowed_difference("0.3.5", ["handoff.accept"], -32050)
def handoff_accepts_only_tasks_assigned_to_proposer(case):
    handoff = case.state["handoffs"][case.params["handoff_id"]]
    holders = {case.state["tasks"][task["task_id"]]["assignee"] for task in handoff["tasks"]}
    return holders != {handoff["proposer"]}


@allowed_difference("D4", ["decide.override"], ACCEPTED)
def override_counts_as_one_approval(case):
    if get_reply_code(case.theirs):
        return False
    needs_others = case.review["rule"] == "quorum:2" or (
        case.review["rule"] == "all_approve"
        and set(case.review["requested_to"]) - {case.sender, "group:all"}
    )
    return needs_others and case.ours["result"] == case.theirs["result"] | {
        "state": "review_requested"
    }


@allowed_difference("D5", (), -32602)
def deadline_must_be_rfc_3339(case):
    return case.error_path == "deadline" and case.params.get("deadline") == INVALID_TIME


@allowed_difference("D5", ["review.request", "deliberate.open"], ACCEPTED, is_deferred=True)
def past_deadline_lapses(case):
    return case.params.get("deadline") == PAST_TIME and case.ours == case.theirs


@allowed_difference("D6", ["review.request"], -32011)
def unrelated_member_cannot_request_review(case):
    involved_uris = [
        case.task.get("assignee"),
        case.task.get("delegator"),
        *case.review.get("requested_to", []),
    ]
    return case.task and not case.is_admin and not {case.sender, "group:all"} & set(involved_uris)


@allowed_difference("D6", ["review.request"], -32602)
def quorum_requires_enough_reviewers(case):
    return (
        case.error_path == "rule"
        and case.params["rule"] == "quorum:2"
        and len(case.get_requested_reviewers()) < 2
    )


@allowed_difference(
    "D7", ["control.resume", "control.rollback", "control.set_mode_ceiling"], -32061
)
def relaxing_control_requires_human_or_admin(case):
    if case.method == "control.set_mode_ceiling":
        is_raised = MODES.index(case.params["new_ceiling"]) > MODES.index(
            case.state["mode_ceiling"]
        )
        return is_raised and not (case.is_human or case.is_admin)
    return not (case.is_human or case.is_admin)


@allowed_difference("D7", ["control.resume"], -32061)
def paused_member_cannot_resume(case):
    return case.member.get("paused")


@allowed_difference("D7", ["participant.leave"], -32011)
def paused_member_cannot_leave(case):
    return case.member.get("paused")


@allowed_difference("D7", ["escalate.raise", "control.supersede"], ACCEPTED, is_deferred=True)
def successor_of_paused_task_created_by_agent_is_paused(case):
    is_paused = case.task.get("state") == "paused"
    return is_paused and case.ours == case.theirs and not (case.is_human or case.is_admin)


@allowed_difference("D7", [*DECISION_METHODS, "deliberate.vote"], -32063)
def paused_member_cannot_decide(case):
    return case.member.get("paused")


@allowed_difference("D7", [*READ_METHODS, "participant.revoke_key"], ...)
def reads_and_key_revocation_work_while_paused(case):
    return case.state["paused"] and get_reply_code(case.theirs) == -32063


@allowed_difference("D8", ["task.create"], ...)
def idempotency_key_is_scoped_to_sender_and_request(case):
    first = case.find_first_with_key()
    if (
        not first
        or case.theirs.get("result", {}).get("task_id") != first.theirs["result"]["task_id"]
    ):
        return False
    return first.sender != case.sender or (
        first.params != case.params and get_reply_code(case.ours) == -32602
    )


@allowed_difference("D8", ["task.create"], ACCEPTED)
def repeated_call_returns_cached_result_while_paused(case):
    first = case.find_first_with_key()
    return case.state["paused"] and first and first.params == case.params


@allowed_difference("D8", ["task.create"], -32602)
def reused_idempotency_key_is_detected_while_paused(case):
    keys = {
        earlier.params.get("idempotency_key")
        for earlier in case.find_earlier_cases(case.method)
        if earlier.sender == case.sender
    }
    return (
        case.state["paused"]
        and case.error_path == "idempotency_key"
        and case.params[case.error_path] in keys
    )


@allowed_difference("ours", ["task.route"], -32011)
def agent_cannot_route_reviewed_task_of_another_member(case):
    return (
        case.review
        and case.sender != case.task["assignee"]
        and not (case.is_human or case.is_admin)
    )


REPLACING_METHODS = ["escalate.raise", "control.supersede"]


@allowed_difference(
    "ours", [*REPLACING_METHODS, "control.pause", "control.cancel", "review.request"], -32602
)
def replaced_reviewed_task_cannot_be_changed(case):
    is_replaced = case.task.get("state") in ("escalated", "superseded")
    return is_replaced and (case.review or case.is_required)


@allowed_difference("ours", DECISION_METHODS, ...)
def null_artefact_has_digest(case):
    if (
        get_reply_code(case.theirs) != -32602
        or not case.review
        or case.task["pending_artefact"] is not None
    ):
        return False
    is_correct_digest = case.params.get("approved_artefact_digest") == compute_digest(None)
    return get_reply_code(case.ours) == (ACCEPTED if is_correct_digest else -32074)


@allowed_difference("D9", ["audit.read"], ACCEPTED)
def task_filter_matches_every_entry_about_task(case):
    task_id = case.params.get("filter", {}).get("task_id")
    if not task_id or get_reply_code(case.theirs):
        return False
    theirs = {entry["seq"] for entry in case.theirs["result"]["entries"]}
    entries = case.ours["result"]["entries"]
    extra = [json.dumps(entry) for entry in entries if entry["seq"] not in theirs]
    is_superset = len(extra) == len(entries) - len(theirs) > 0
    return is_superset and all(task_id in text or "handoff.accept" in text for text in extra)


@allowed_difference("v2", (), -32602)
def unknown_parameter_is_rejected(case):
    lenient_methods = (*READ_METHODS, "task.create", "task.update", "task.complete")
    return case.error_path == "extension" and case.method not in lenient_methods


@allowed_difference("v2", ["abstain.declare"], ACCEPTED)
def abstention_leaves_review_open_for_other_reviewers(case):
    if get_reply_code(case.theirs) or case.ours["result"] != {"state": "review_requested"}:
        return False
    others = set(case.review["requested_to"]) - {case.sender}
    if case.review["rule"] == "all_approve":
        return case.sender not in case.review["requested_to"]
    return "group:all" in others or len(others) >= (2 if case.review["rule"] == "quorum:2" else 1)


def list_open_reviews(case):
    for task in case.state["tasks"].values():
        if task["review"] and task["state"] in ("review_requested", "paused"):
            yield task


@allowed_difference("v2", ["participant.leave"], ACCEPTED, is_deferred=True)
def removed_member_drops_out_of_open_reviews(case):
    return case.ours == case.theirs and any(
        {case.sender, "group:all"} & set(task["review"]["requested_to"])
        for task in list_open_reviews(case)
    )


@allowed_difference("v2", ["participant.leave"], ACCEPTED, is_deferred=True)
def open_reviews_of_removed_agent_are_withdrawn(case):
    is_assignee = any(task["assignee"] == case.sender for task in list_open_reviews(case))
    return case.ours == case.theirs and is_assignee and not case.is_human


@allowed_difference("v2", ["deliberate.open"], -32602)
def veto_holder_must_be_participant(case):
    return case.error_path == "veto" and set(case.params["veto"]) - set(case.params["to"])


@allowed_difference("v2", ["deliberate.close"], ACCEPTED)
def veto_counts_under_every_rule(case):
    result = case.ours["result"]
    votes = [
        earlier.sender
        for earlier in case.find_earlier_cases("deliberate.vote")
        if earlier.params["deliberation_id"] == case.params["deliberation_id"]
        and earlier.params.get("veto_invoked")
    ]
    is_vetoed = result["vetoes"] and set(result["vetoes"]) <= set(votes)
    return is_vetoed and result == case.theirs["result"] | {
        "outcome": "rejected",
        "vetoes": result["vetoes"],
    }


@allowed_difference("v2", ["handoff.propose", "handoff.accept", "task.route"], -32011)
def task_cannot_be_transferred_to_its_approver(case):
    if case.method == "task.route":
        tasks, assignee = [case.params], case.theirs.get("result", {}).get("selected")
    elif case.method == "handoff.propose":
        tasks, assignee = case.params["tasks"], case.params["to"]
    else:
        tasks, assignee = case.state["handoffs"][case.params["handoff_id"]]["tasks"], case.sender
    reviews = [case.state["tasks"][task["task_id"]]["review"] for task in tasks]
    return any(
        {assignee, "group:all"} & set(review["requested_to"]) for review in reviews if review
    )


@allowed_difference("v2", ["decide.approve", "decide.override"], -32011)
def assignee_cannot_approve(case):
    return case.sender == case.task.get("assignee")

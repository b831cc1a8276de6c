import re
from decimal import Decimal

import pytest
from chap_coordinator import CoordinatorError
from support.embedded_workspace import ADMIN, ANA, BEN, CY, PAYER, PAYMENT, EmbeddedWorkspace

GROUPS = {"treasury": [ANA, BEN]}
LARGE_TRANSFER_RULE = {
    "kind": "transfer",
    "when": "artefact.amount > 10000",
    "reviewers": ["group:treasury"],
}
POLICY = {
    "groups": GROUPS,
    "rules": [
        {**LARGE_TRANSFER_RULE, "rule": "quorum:2", "expires_in": 3600},
        {"kind": "transfer", "reviewers": [ANA, CY]},
        {"kind": "mail.*", "reviewers": [CY]},
    ],
}


@pytest.fixture
def embedded_workspace():
    return EmbeddedWorkspace(None, POLICY)


def get_reviewers_and_rule(embedded_workspace, review):
    review_record = embedded_workspace.describe(review.task_id)["review"]
    return review_record["requested_to"], review_record["rule"]


@pytest.mark.parametrize(
    ("policy", "path"),
    [
        ({"rule": []}, "policy.rule"),
        ({"rules": [{}, {"reviewer": [ANA]}]}, "policy.rules[1].reviewer"),
        ({"rules": [{"when": "artefact.amount >"}]}, "policy.rules[0].when"),
        ({"rules": [{"when": "artifact.amount > 1"}]}, "policy.rules[0].when"),
        ({"rules": [{"when": "artefact.a > 1 && amount > 1"}]}, "policy.rules[0].when"),
        ({"rules": [{"when": "kind == 'transfer' && artifact.a > 1"}]}, "policy.rules[0].when"),
        ({"rules": [{"when": "1 + 1"}]}, "policy.rules[0].when"),
        ({"rules": [{"when": "(" * 900 + "true" + ")" * 899}]}, "policy.rules[0].when"),
        ({"rules": [{"kind": "transfer "}]}, "policy.rules[0].kind"),
        ({"rules": [{"kind": "a["}]}, "policy.rules[0].kind"),
        ({"rules": [{"rule": "quorum:0"}]}, "policy.rules[0].rule"),
        (
            {"groups": GROUPS, "rules": [{**LARGE_TRANSFER_RULE, "rule": "quorum:3"}]},
            "policy.rules[0].rule",
        ),
        ({"rules": [{"reviewers": [ANA, ANA], "rule": "quorum:2"}]}, "policy.rules[0].rule"),
        ({"groups": {"desk": [ANA]}, "rules": [LARGE_TRANSFER_RULE]}, "policy.rules[0].reviewers"),
        ({"rules": [LARGE_TRANSFER_RULE]}, "policy.rules[0].reviewers"),
        ({"rules": [{"reviewers": []}]}, "policy.rules[0].reviewers"),
        ({"rules": [{"reviewers": [PAYER]}]}, "policy.rules[0].reviewers"),
        ({"groups": {"bots": [PAYER]}}, "policy.groups.bots"),
        ({"rules": [{"expires_in": -1}]}, "policy.rules[0].expires_in"),
        ({"rules": [{"kind": "mail.*"}, {"kind": "mail.send"}]}, "policy.rules[1]"),
        ({"max_open_reviews": 0}, "policy.max_open_reviews"),
        ({"claim_within": "1h"}, "policy.claim_within"),
    ],
)
def test_invalid_policy_error_names_the_path_and_keeps_the_current_policy(
    embedded_workspace, policy, path
):
    with pytest.raises(CoordinatorError, match=re.escape(path)) as raised:
        embedded_workspace.set_policy(policy)
    assert raised.value.code == -32602
    assert embedded_workspace.call(ADMIN, "workspace.describe")["policy"] == POLICY


@pytest.mark.parametrize("sender", [PAYER, ANA])
def test_only_an_admin_sets_policy(embedded_workspace, sender):
    with pytest.raises(CoordinatorError, match="admin"):
        embedded_workspace.call(sender, "workspace.set_policy", policy={})


@pytest.mark.parametrize("amount", [0, 10_000, 9_999.99, "5", Decimal("9999.99")])
def test_first_true_rule_sets_the_reviewers(embedded_workspace, amount):
    review = embedded_workspace.request({"amount": amount})
    assert get_reviewers_and_rule(embedded_workspace, review) == ([ANA, CY], "any_one_approves")
    with pytest.raises(CoordinatorError, match="Not an addressed reviewer"):
        embedded_workspace.approve(review.task_id, BEN)


@pytest.mark.parametrize("amount", [10_001, 10_000.01, 2**53 - 1, Decimal("10000.01")])
def test_large_amount_matches_the_strict_rule(embedded_workspace, amount):
    review = embedded_workspace.request({"amount": amount})
    assert get_reviewers_and_rule(embedded_workspace, review) == ([ANA, BEN], "quorum:2")


@pytest.mark.parametrize(
    "artefact",
    [{}, {"Amount": 1}, [], "text", 0, *({"amount": value} for value in ["NaN", None, [1], True])],
)
def test_unknown_condition_also_requires_the_next_true_rule(embedded_workspace, artefact):
    rules = [{"when": "artefact.amount < 100", "reviewers": [BEN]}, {"reviewers": [ANA]}]
    embedded_workspace.set_policy({"rules": rules})
    review = embedded_workspace.request(artefact)
    [unknown] = embedded_workspace.describe(review.task_id)["review"]["unknown_conditions"]
    assert "artefact.amount" in unknown["cause"]
    embedded_workspace.approve(review.task_id, BEN)
    assert review.wait(0).outcome == "pending"
    embedded_workspace.approve(review.task_id, ANA)
    assert review.wait(0).outcome == "approved"


@pytest.mark.parametrize(
    ("when", "matching", "non_matching"),
    [
        ("!(double(artefact.n) <= 100.0)", {"n": "100.01"}, {"n": "99.99"}),
        ("artefact.n + 0.2 == 0.3", {"n": Decimal("0.1")}, {"n": 0.11}),
        ('!(artefact.to in ["a", "b"])', {"to": ["a"]}, {"to": "a"}),
        ("has(artefact.urgent) && artefact.urgent", {"urgent": True}, {}),
        ("artefact.exists(line, line.price > 5)", [{"price": 1}, {"price": 5.5}], [{"price": 1}]),
        ('assignee.startsWith("agent:pay") && artefact == 1', 1, 2),
        ("artefact.distinct().size() < artefact.size()", [*range(450), 7], [*range(450)]),
    ],
)
def test_condition_selects_the_rule_by_artefact(embedded_workspace, when, matching, non_matching):
    embedded_workspace.set_policy(
        {"rules": [{"when": when, "reviewers": [BEN]}, {"reviewers": [CY]}]}
    )
    assert [
        get_reviewers_and_rule(embedded_workspace, embedded_workspace.request(artefact))[0]
        for artefact in (matching, non_matching)
    ] == [[BEN], [CY]]


@pytest.mark.parametrize("kind", ["transfer ", "transfer\n", "wire", "*", ""])
def test_kind_without_a_matching_rule_is_rejected(embedded_workspace, kind):
    with pytest.raises(CoordinatorError, match=r"No rule|kind"):
        embedded_workspace.request(kind=kind)


@pytest.mark.parametrize("kind", ["mail.send", "MAIL.Send", "mail.a/b", "mail.a\nb"])
def test_kind_is_matched_as_a_glob(embedded_workspace, kind):
    assert get_reviewers_and_rule(embedded_workspace, embedded_workspace.request(kind=kind))[0] == [
        CY
    ]


def test_policy_overrides_review_required_false(embedded_workspace):
    task = {"kind": "transfer", "input": {}, "assignee": PAYER, "review_required": False}
    task_id = embedded_workspace.call(PAYER, "task.create", **task)["task_id"]
    submitted = embedded_workspace.call(PAYER, "task.complete", task_id=task_id, output=PAYMENT)
    assert submitted["state"] == "review_requested"


def test_edit_reevaluates_the_policy(embedded_workspace):
    review = embedded_workspace.request({"amount": 100})
    embedded_workspace.edit(review.task_id, "/amount", 90_000, reviewer=CY)
    assert get_reviewers_and_rule(embedded_workspace, review) == ([ANA, BEN], "quorum:2")
    embedded_workspace.approve(review.task_id, ANA)
    assert review.wait(0).outcome == "pending"
    embedded_workspace.approve(review.task_id, BEN)
    assert review.run(lambda payment: payment) == {"amount": 90_000}


def test_edit_resets_approvals_and_each_reviewer_counts_once(embedded_workspace):
    review = embedded_workspace.request({"amount": 20_000})
    embedded_workspace.approve(review.task_id, ANA)
    embedded_workspace.edit(review.task_id, "/amount", 90_000, reviewer=BEN)
    embedded_workspace.approve(review.task_id, BEN)
    assert review.wait(0).outcome == "pending"
    embedded_workspace.approve(review.task_id, ANA)
    assert review.wait(0).decided_by == [BEN, ANA]


def test_only_an_admin_adds_a_reviewer(embedded_workspace):
    task_id = embedded_workspace.request().task_id
    addition = {"task_id": task_id, "artefact": PAYMENT, "to": BEN}
    with pytest.raises(CoordinatorError, match="only an admin"):
        embedded_workspace.call(ANA, "review.request", **addition)
    embedded_workspace.call(ADMIN, "review.request", **addition)
    embedded_workspace.approve(task_id, BEN)
    assert embedded_workspace.describe(task_id)["outcome"] == "approved"


def test_request_cannot_extend_the_policy_deadline(embedded_workspace):
    embedded_workspace.set_policy({"rules": [{"expires_in": 0.05}]})
    assert embedded_workspace.request(expires_in=3600).wait(60).outcome == "expired"


def test_group_expands_to_its_members_and_unknown_group_is_rejected(embedded_workspace):
    embedded_workspace.set_policy({"groups": GROUPS})
    assert get_reviewers_and_rule(
        embedded_workspace, embedded_workspace.request(reviewers="group:treasury")
    )[0] == [
        ANA,
        BEN,
    ]
    with pytest.raises(CoordinatorError, match="not a defined group"):
        embedded_workspace.request(reviewers="group:everyone")

import json

import pytest
from chap_coordinator.proof import verify
from conformance.wire import compute_digest, derive_jwk
from proof.sample_log import AGENT, ANA, BEN, encode_base64, get_error_code, write_jsonl
from support import run_chap


@pytest.fixture
def verify_bundle(tmp_path):
    return lambda bundle, **evidence: verify(
        write_jsonl(tmp_path / "proof.json", bundle), **evidence
    )


def list_methods(bundle):
    return [item["entry"]["envelope"]["method"] for item in bundle["entries"]]


def find_entry(bundle, method):
    return bundle["entries"][list_methods(bundle).index(method)]["entry"]


def test_bundle_reports_approver_digest_time_and_run(sample_log):
    bundle_text = run_chap("prove", sample_log.task_ids[0], *sample_log.target_args).stdout
    output = run_chap(
        "verify", "-", "--key", sample_log.get_checkpoint()["verifier_key"], stdin=bundle_text
    ).stdout
    approval = find_entry(json.loads(bundle_text), "decide.approve")
    payment_digest = compute_digest({"amount": 500, "to": "acct-first"})
    time_prefix = f"At {approval['arrived']} (seq {approval['seq']})"
    assert f"{time_prefix}, {ANA} approved {payment_digest}, signed with" in output
    assert f"{AGENT} reported that {payment_digest} ran" in output
    assert "cannot show that no entry was left out" in output


def test_bundle_contains_no_data_of_other_tasks(sample_log):
    task_id, other_task_id = (
        sample_log.request_payment("acct-mine").task_id,
        sample_log.request_payment("acct-other").task_id,
    )
    profiles = ["core/1.0", "review/1.0", "handoff/1.0", "control/1.0"]
    run_chap("token", "create", BEN, "--role", "admin", *sample_log.target_args)
    sample_log.call(BEN, "workspace.set_profiles", profiles=profiles)
    tasks = [{"task_id": task_id}, {"task_id": other_task_id, "status_summary": "for acct-other"}]
    sample_log.call("agent:next", "participant.join", type="agent")
    handoff = sample_log.call(AGENT, "handoff.propose", to="agent:next", tasks=tasks)
    sample_log.call("agent:next", "handoff.accept", handoff_id=handoff["handoff_id"])
    sample_log.call(BEN, "control.snapshot")
    sample_log.call(BEN, "decide.approve", task_id=task_id)
    text = json.dumps(sample_log.prove(task_id))
    assert "acct-mine" in text
    for secret in (other_task_id, "acct-other", *sample_log.task_ids, "acct-first", "acct-second"):
        assert secret not in text


def test_override_is_reported_and_cannot_be_omitted(sample_log, verify_bundle):
    review = sample_log.request_payment("acct-9")
    diff = [{"op": "replace", "path": "/amount", "value": 50}]
    sample_log.call(BEN, "decide.override", task_id=review.task_id, diff=diff, rationale="capped")
    review.run(lambda payment: "paid")
    bundle = sample_log.prove(review.task_id)
    assert f"{compute_digest({'amount': 50, 'to': 'acct-9'})} ran" in " ".join(
        verify_bundle(bundle).established
    )
    del bundle["entries"][list_methods(bundle).index("decide.override")]
    assert "one is missing" in verify_bundle(bundle).error


def test_bundle_of_escalated_task_includes_successor(sample_log, verify_bundle):
    first = sample_log.request_payment("acct-9").task_id
    successor = {"assignee": AGENT, "kind": "transfer", "input": {}}
    escalated = sample_log.call(BEN, "escalate.raise", original_task_id=first, new_task=successor)
    second = escalated["new_task_id"]
    assert list_methods(sample_log.prove(first)) == list_methods(sample_log.prove(second))
    assert f"replaced {first} by {second}" in " ".join(
        verify_bundle(sample_log.prove(first)).established
    )


def corrupt_proof_hash(bundle):
    bundle["entries"][1]["proof"][0] = encode_base64(bytes(32))


MUTATIONS = {
    "approver": lambda bundle: find_entry(bundle, "decide.approve")["envelope"]["params"].update(
        {"from": BEN}
    ),
    "artefact": lambda bundle: find_entry(bundle, "task.complete")["envelope"]["params"][
        "output"
    ].update(to="x"),
    "time": lambda bundle: find_entry(bundle, "decide.approve").update(
        arrived="2020-01-01T00:00:00.000Z"
    ),
    "assigned id": lambda bundle: find_entry(bundle, "task.create")["assigned"].update(
        task_id="tsk_other"
    ),
    "seq": lambda bundle: find_entry(bundle, "task.settle").update(seq=11),
    "proof": corrupt_proof_hash,
    "short proof": lambda bundle: bundle["entries"][1]["proof"].pop(),
    "order": lambda bundle: bundle["entries"].reverse(),
    "repeat": lambda bundle: bundle["entries"].append(bundle["entries"][-1]),
    "no entries": lambda bundle: bundle["entries"].clear(),
    "task": lambda bundle: bundle.update(task_id="tsk_other"),
    "workspace": lambda bundle: bundle.update(workspace="wsp_other"),
}


@pytest.mark.parametrize("mutate", MUTATIONS.values(), ids=MUTATIONS)
def test_modified_bundle_fails_verification(sample_log, verify_bundle, mutate):
    bundle = sample_log.prove(sample_log.task_ids[0])
    mutate(bundle)
    assert verify_bundle(bundle).error


def test_saved_checkpoint_is_linked_to_later_bundle(sample_log, verify_bundle, tmp_path):
    saved_checkpoint = sample_log.get_checkpoint()["checkpoint"]
    (tmp_path / "saved.checkpoint").write_text(saved_checkpoint)
    later_task_id = sample_log.pay("acct-later")
    assert (
        "pass it to chap prove"
        in verify_bundle(sample_log.prove(later_task_id), checkpoints=saved_checkpoint).error
    )
    covered, uncovered = (
        verify_bundle(
            sample_log.prove(task_id, "--checkpoint", tmp_path / "saved.checkpoint"),
            checkpoints=saved_checkpoint,
        )
        for task_id in (sample_log.task_ids[0], later_task_id)
    )
    assert covered and "later than your evidence" not in " ".join(covered.not_established)
    assert uncovered and "later than your evidence" in " ".join(uncovered.not_established)


def test_bundle_from_fork_fails_against_saved_checkpoint(sample_log, verify_bundle, tmp_path):
    fork = sample_log.copy(tmp_path / "fork.db")
    sample_log.pay("acct-true")
    saved_checkpoint = sample_log.get_checkpoint()["checkpoint"]
    (tmp_path / "saved.checkpoint").write_text(saved_checkpoint)
    task_id, _ = fork.pay("acct-false"), fork.pay("acct-padding")
    bundle = fork.prove(task_id, "--checkpoint", tmp_path / "saved.checkpoint")
    assert "was changed" in verify_bundle(bundle, checkpoints=saved_checkpoint).error
    bundle["earlier"][0]["root"] = sample_log.get_checkpoint()["root"]
    assert "does not extend" in verify_bundle(bundle, checkpoints=saved_checkpoint).error


def test_unregistered_key_in_join_does_not_affect_verification(sample_log, verify_bundle):
    keys = [derive_jwk("ana-1"), derive_jwk("mallory") | {"kid": "ana-1"}]
    get_error_code(
        sample_log.coordinator, ANA, "participant.join", type="human", jwks={"keys": keys}
    )
    report = verify_bundle(sample_log.prove(sample_log.pay("acct-9")))
    assert report, report.error


@pytest.mark.parametrize(
    "params", [{"seq": 999}, {"size": 0}, {"size": 999}, {"old_size": 999}, {"task_id": "tsk_no"}]
)
def test_prove_rejects_parameters_outside_log(sample_log, params):
    assert get_error_code(sample_log.coordinator, BEN, "audit.prove", **params) == -32602

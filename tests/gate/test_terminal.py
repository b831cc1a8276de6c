"""The review subcommands of `chap`."""

import json
import shlex
import subprocess
import sys
import unicodedata

import pytest
from chap_coordinator import RunFailed, content_hash
from support import CHAP, run_chap
from support.embedded_workspace import ANA, BEN, PAYER, PAYMENT


def run_as_ana(embedded_workspace, *arguments, **options):
    return run_chap(*arguments, "--db", embedded_workspace.path, "--as", ANA, **options)


@pytest.fixture
def build_editor_env(tmp_path):
    """Builds environment variables for an editor that replaces `old` with `new`."""

    def build_env(old, new, status=0):
        script = (
            "import pathlib, sys; file = pathlib.Path(sys.argv[1]); "
            f"file.write_text(file.read_text().replace({old!r}, {new!r})); sys.exit({status})"
        )
        command = shlex.join([sys.executable, "-c", script])
        return {"EDITOR": command, "VISUAL": "", "TMPDIR": str(tmp_path)}

    return build_env


def test_inbox_lists_the_callers_pending_reviews(embedded_workspace):
    assert run_as_ana(embedded_workspace, "inbox").stdout == "No review is waiting.\n"
    ana_task_id, ben_task_id = (
        embedded_workspace.request(reviewers=ANA).task_id,
        embedded_workspace.request(reviewers=BEN).task_id,
    )
    output = run_as_ana(embedded_workspace, "inbox").stdout
    assert ana_task_id in output and "acct-9" in output and ben_task_id not in output
    first_page = json.loads(
        run_chap("inbox", "--db", embedded_workspace.path, "--limit", 1, "--json").stdout
    )
    assert [task["id"] for task in first_page["tasks"]] == [ana_task_id]
    assert (
        ben_task_id
        in run_chap(
            "inbox", "--db", embedded_workspace.path, "--cursor", first_page["next_cursor"]
        ).stdout
    )


def test_approve_prints_the_artefact_prompts_and_sends_the_digest(embedded_workspace):
    review = embedded_workspace.request()
    assert content_hash(PAYMENT) in run_as_ana(embedded_workspace, "show", review.task_id).stdout
    run_as_ana(embedded_workspace, "approve", review.task_id, stdin="n\n", status=1)
    run_as_ana(embedded_workspace, "approve", review.task_id, stdin="", status=2)
    assert review.wait(0).outcome == "pending"
    assert "acct-9" in run_as_ana(embedded_workspace, "approve", review.task_id, stdin="y\n").stdout
    (entry,) = embedded_workspace.list_entries("decide.approve")
    assert entry["envelope"]["params"]["approved_artefact_digest"] == content_hash(PAYMENT)
    assert (
        "no open review"
        in run_as_ana(embedded_workspace, "approve", review.task_id, "-y", status=1).stderr
    )


def test_decision_requires_a_human_reviewer(embedded_workspace):
    task_id = embedded_workspace.request().task_id
    assert (
        "--as"
        in run_chap("approve", task_id, "-y", "--db", embedded_workspace.path, status=2).stderr
    )
    assert (
        "author"
        in run_chap(
            "approve", task_id, "-y", "--db", embedded_workspace.path, "--as", PAYER, status=1
        ).stderr
    )


@pytest.mark.parametrize(("flags", "outcome"), [([], "rejected"), (["--revise"], "revise")])
def test_rejection_reason_is_returned_to_the_agent(embedded_workspace, flags, outcome):
    review = embedded_workspace.request()
    run_as_ana(embedded_workspace, "reject", review.task_id, "-y", "-m", "too much", *flags)
    assert (review.wait(0).outcome, review.wait(0).reason) == (outcome, "too much")


def replace_artefact(embedded_workspace, task_id):
    embedded_workspace.call(PAYER, "task.update", task_id=task_id, state="in_progress")
    embedded_workspace.call(
        PAYER, "task.complete", task_id=task_id, output={**PAYMENT, "to": "acct-666"}
    )


@pytest.mark.parametrize("command", ["approve", "reject", "edit"])
def test_stale_digest_is_rejected(embedded_workspace, build_editor_env, command):
    review = embedded_workspace.request()
    replace_artefact(embedded_workspace, review.task_id)
    arguments = [command, review.task_id, "-y", "--digest", content_hash(PAYMENT)]
    assert (
        "does not match"
        in run_as_ana(
            embedded_workspace, *arguments, env=build_editor_env("500", "50"), status=1
        ).stderr
    )
    assert review.wait(0).outcome == "pending"


def test_artefact_replaced_during_the_prompt_is_not_approved(embedded_workspace):
    review = embedded_workspace.request()
    command = [CHAP, "approve", review.task_id, "--db", embedded_workspace.path, "--as", ANA]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert any(b"acct-9" in line for line in process.stdout)
        replace_artefact(embedded_workspace, review.task_id)
        process.communicate(b"y\n")
    assert (process.returncode, review.wait(0).outcome) == (1, "pending")


def test_edit_prints_its_diff_before_sending(embedded_workspace, build_editor_env):
    review, env = embedded_workspace.request(), build_editor_env("500", "49.99")
    declined = run_as_ana(
        embedded_workspace, "edit", review.task_id, env=env, stdin="n\n", status=1
    )
    assert '-  "amount": 500,\n+  "amount": 49.99,' in declined.stdout
    assert review.wait(0).outcome == "pending"
    saved_path = declined.stderr.split("--file ")[1].splitlines()[0]
    run_as_ana(
        embedded_workspace,
        "edit",
        review.task_id,
        "--file",
        saved_path,
        "--substitute",
        stdin="y\n",
    )
    assert review.run(lambda payment: payment) == {**PAYMENT, "amount": 49.99}
    assert (
        embedded_workspace.list_entries("decide.override")[0]["envelope"]["params"][
            "intent_preserved"
        ]
        is False
    )


@pytest.mark.parametrize(
    ("replacement", "expected_error"),
    [
        (("500", "500.0"), "nothing was changed"),
        (("500", "5 0"), "line 2"),
        (("500", '5, "amount": 6'), "amount"),
        (("500", "50", 3), "nothing was sent"),
    ],
)
def test_failed_edit_sends_nothing(
    embedded_workspace, build_editor_env, replacement, expected_error
):
    review = embedded_workspace.request()
    assert (
        expected_error
        in run_as_ana(
            embedded_workspace,
            "edit",
            review.task_id,
            "-y",
            env=build_editor_env(*replacement),
            status=1,
        ).stderr
    )
    assert review.wait(0).outcome == "pending"


def test_output_escapes_control_characters(open_workspace, build_editor_env):
    embedded_workspace = open_workspace(review_rule="quorum:2")
    text = "\x1b[2J\x1b]0;title\x07\r\x08\x7f\x9b31m\u202e\u200b\u2028\U000e0041\nDigest  forged"
    review = embedded_workspace.request({text: text, "amount": 500}, kind=text)
    embedded_workspace.call(BEN, "decide.approve", task_id=review.task_id, comment=text)
    processes = [
        run_as_ana(embedded_workspace, "inbox"),
        run_as_ana(embedded_workspace, "inbox", "--json"),
        run_as_ana(embedded_workspace, "show", review.task_id),
        run_as_ana(embedded_workspace, "show", review.task_id, "--json"),
        run_as_ana(
            embedded_workspace, "edit", review.task_id, "-y", env=build_editor_env("500", "50")
        ),
        run_as_ana(embedded_workspace, "show", text, status=1),
        run_chap("log", "--db", embedded_workspace.path),
    ]
    for process in processes:
        output = process.stdout + process.stderr
        assert {
            character
            for character in output
            if unicodedata.category(character) in ("Cc", "Cf", "Zl")
        } == {"\n"}
        assert "\nDigest  forged" not in process.stdout
    assert review.wait(0).artefact == {text: text, "amount": 50}


def test_policy_file_may_have_a_bom_comments_and_crlf(embedded_workspace, tmp_path):
    file, policy = tmp_path / "policy.json", {"groups": {}, "rules": [{"reviewers": [BEN]}]}
    policy_text = f'\ufeff// Ben decides\r\n{{"rules": [{{"reviewers": ["{BEN}"]}}]}}\r\n'
    file.write_bytes(policy_text.encode())
    run_chap("policy", file, "--db", embedded_workspace.path)
    assert "admin" in run_as_ana(embedded_workspace, "policy", file, status=1).stderr
    file.write_text('{"rules": [{"when": "1 +"}]}')
    assert (
        "rules[0].when"
        in run_chap("policy", file, "--db", embedded_workspace.path, status=1).stderr
    )
    assert json.loads(run_chap("policy", "--db", embedded_workspace.path).stdout) == policy


def test_policy_prints_each_person_who_is_not_a_member(embedded_workspace, tmp_path):
    file = tmp_path / "policy.json"
    file.write_text(json.dumps({"rules": [{"reviewers": [BEN, "human:typo"]}]}))
    process = run_chap("policy", file, "--db", embedded_workspace.path)
    assert "human:typo is not a member" in process.stderr
    assert BEN not in process.stderr
    assert json.loads(process.stdout)["rules"] == [{"reviewers": [BEN, "human:typo"]}]


def test_revoke_rejects_an_approved_review(embedded_workspace):
    review = embedded_workspace.request()
    embedded_workspace.approve(review.task_id)
    run_as_ana(embedded_workspace, "revoke", review.task_id, "-m", "fraud")
    assert (review.wait(0).outcome, review.wait(0).reason) == ("rejected", "fraud")


def test_claim_resolved_as_failed_is_not_run_again(embedded_workspace):
    review = embedded_workspace.request()
    embedded_workspace.approve(review.task_id)
    embedded_workspace.call(PAYER, "task.claim", task_id=review.task_id)
    run_as_ana(embedded_workspace, "resolve", review.task_id, "-m", "unsure", status=2)
    run_as_ana(
        embedded_workspace, "resolve", review.task_id, "--failed", "-m", "not on the statement"
    )
    assert run_as_ana(embedded_workspace, "inbox").stdout == "No review is waiting.\n"
    with pytest.raises(RunFailed, match="not on the statement"):
        review.run(pytest.fail)


def test_operator_resumes_workspace_member_and_task(embedded_workspace):
    review = embedded_workspace.request()
    embedded_workspace.call(PAYER, "control.pause", task_id=review.task_id)
    embedded_workspace.call(PAYER, "control.pause", scope="participant", participant_uri=ANA)
    embedded_workspace.call(PAYER, "control.pause", scope="workspace")
    assert "cannot resume anything" in run_as_ana(embedded_workspace, "resume", status=1).stderr
    for scope in ([], ["--member", ANA], ["--task", review.task_id]):
        run_chap("resume", *scope, "--db", embedded_workspace.path)
    embedded_workspace.approve(review.task_id)
    assert review.wait(0).approved

"""Rules with `requires_approval`, with the review in the evidence store or on a server."""

import json

import pytest
from hooks.agent import SESSION_ID, MockAgent, get_denial_reason, wait_for_exit
from support.server import WORKSPACE, Server, wait_until

ANA, PUSH, SAFER_PUSH = "human:ana", "git push --force", "git push --force-with-lease"
POLICY = {
    "block_patterns": [
        {"capability_id": "*", "payload_pattern": "drop table", "reason": "No dropping"},
        {"capability_id": "*", "payload_pattern": "git push", "decision": "requires_approval"},
    ]
}


class Reviewer:
    """Ana, deciding with the `chap` command on the agent's store or through a server."""

    def __init__(self, agent, server=None):
        self.agent, self.server = agent, server
        self.terminal = MockAgent(agent.home.parent / "ana")
        self.options = ["--reviewer", ANA]
        self.terminal.env |= {"CHAP_DB": str(agent.store_path), "CHAP_AS": ANA}
        if server:
            token_file = agent.home / "token"
            token_file.write_text(server.create_token("agent:laptop") + "\n")
            self.options = ["--url", server.url, "--token-file", token_file]
            del self.terminal.env["CHAP_DB"]
            self.terminal.env |= {"CHAP_URL": server.url, "CHAP_TOKEN": server.create_token(ANA)}
        agent.write_policy(POLICY)
        self.set_wait_timeout(0)
        agent.assert_allowed("ls")

    def set_wait_timeout(self, seconds):
        self.agent.install(*self.options, "--wait", seconds)

    def list_pending_tasks(self):
        return self.terminal.run_chap_json("inbox", "--json")["tasks"]

    def open_review(self, tool_input=PUSH):
        """Makes a call whose wait times out, and returns the task of its pending review."""
        reason = self.agent.assert_denied(tool_input)
        (task,) = self.list_pending_tasks()
        assert task["id"] in reason
        return task

    def approve(self, task):
        self.terminal.run_chap("approve", task["id"], "--yes")

    def reject(self, task, *options):
        self.terminal.run_chap("reject", task["id"], "--yes", "-m", "not on a Friday", *options)

    def edit(self, task, arguments):
        path = self.terminal.project / "edit.json"
        path.write_text(json.dumps({**task["artefact"], "arguments": arguments}))
        self.terminal.run_chap("edit", task["id"], "--yes", "--file", path)

    def export_log(self):
        return self.terminal.run_chap("export", "--db", self.get_db()).stdout

    def get_db(self):
        return self.server.db if self.server else self.agent.store_path


@pytest.fixture(params=["embedded", "served"])
def ana(request, unhooked_agent, tmp_path):
    if request.param == "embedded":
        yield Reviewer(unhooked_agent)
    else:
        with Server(tmp_path / "server.db") as server:
            yield Reviewer(unhooked_agent, server)


def parse_hook_output(process_result):
    assert (process_result.returncode, process_result.stderr) == (0, "")
    return json.loads(process_result.stdout)["hookSpecificOutput"]


def parse_edited_input(reason):
    return json.JSONDecoder().raw_decode(reason, reason.index("{"))[0]


def test_waiting_call_is_allowed_after_approval(ana):
    ana.set_wait_timeout(60)
    hook = ana.agent.start_hook("PreToolUse", PUSH)
    (task,) = wait_until(ana.list_pending_tasks)
    assert task["artefact"]["arguments"] == {"command": PUSH} and hook.poll() is None
    ana.approve(task)
    hook_output = parse_hook_output(wait_for_exit(hook))
    assert (hook_output["hookEventName"], hook_output["permissionDecision"]) == (
        "PreToolUse",
        "allow",
    )


def test_retry_reuses_review_and_consumes_approval_once(ana):
    ana.set_wait_timeout(1)
    task = ana.open_review()
    ana.set_wait_timeout(0)
    assert ana.open_review()["id"] == task["id"]
    assert (
        ana.agent.run_chap_json("session", "autonomy-report", SESSION_ID)["pending_approvals"] == 1
    )
    ana.approve(task)
    assert parse_hook_output(ana.agent.run_pre_tool_hook(PUSH))["permissionDecision"] == "allow"
    assert (
        ana.agent.run_chap_json("session", "autonomy-report", SESSION_ID)["pending_approvals"] == 0
    )
    assert ana.open_review()["id"] != task["id"]


def test_retry_with_different_description_reuses_review(ana):
    ana.approve(ana.open_review({"command": PUSH, "description": "Push the branch"}))
    retried = ana.agent.run_pre_tool_hook({"command": PUSH, "description": "Retry the push"})
    assert parse_hook_output(retried)["permissionDecision"] == "allow"


def test_parallel_calls_share_one_approval_and_exactly_one_runs(ana):
    ana.approve(ana.open_review())
    hooks = [ana.agent.start_hook("PreToolUse", PUSH) for _ in range(8)]
    assert sorted(wait_for_exit(hook).returncode for hook in hooks) == [0] + [2] * 7


def test_approval_is_scoped_to_command_session_and_directory(ana):
    ana.approve(ana.open_review())
    ana.agent.assert_denied(PUSH + " origin main")
    ana.agent.assert_denied(PUSH, session_id="another")
    ana.agent.assert_denied(PUSH, cwd=ana.agent.home)
    assert parse_hook_output(ana.agent.run_pre_tool_hook(PUSH))["permissionDecision"] == "allow"


@pytest.mark.parametrize("options", [[], ["--revise"]], ids=["reject", "revise"])
def test_rejection_reason_reaches_agent(ana, options):
    ana.set_wait_timeout(60)
    hook = ana.agent.start_hook("PreToolUse", PUSH)
    ana.reject(*wait_until(ana.list_pending_tasks), *options)
    assert "not on a Friday" in get_denial_reason(wait_for_exit(hook))
    assert len(ana.agent.list_events("approval_denied")) == 1
    assert ana.agent.list_events()[-1]["denial"]["code"] == "approval_denied"


def test_revoked_approval_does_not_run(ana):
    task = ana.open_review()
    ana.approve(task)
    ana.terminal.run_chap("revoke", task["id"], "-m", "wrong branch")
    assert "wrong branch" in ana.agent.assert_denied(PUSH)


def test_edit_is_returned_with_secrets_restored_and_runs_once(ana):
    secret = "hunter2-Zq81"
    task = ana.open_review(f"DEPLOY_TOKEN={secret} {PUSH}")
    redacted_command = task["artefact"]["arguments"]["command"]
    assert redacted_command == f"DEPLOY_TOKEN=[REDACTED:1] {PUSH}"
    ana.edit(task, {"command": redacted_command.replace(PUSH, SAFER_PUSH)})
    edited = parse_edited_input(ana.agent.assert_denied(f"DEPLOY_TOKEN={secret} {PUSH}"))
    assert edited == {"command": f"DEPLOY_TOKEN={secret} {SAFER_PUSH}"}
    hooks = [ana.agent.start_hook("PreToolUse", edited) for _ in range(4)]
    assert sorted(wait_for_exit(hook).returncode for hook in hooks) == [0, 2, 2, 2]
    (granted,) = ana.agent.list_events("approval_granted")
    assert (granted["payload"]["task_id"], granted["payload"]["edited"]) == (task["id"], True)
    assert secret not in ana.export_log() + ana.agent.dump_store()


def test_edit_approves_neither_original_nor_another_session(ana):
    ana.edit(ana.open_review(), {"command": SAFER_PUSH})
    edited = parse_edited_input(ana.agent.assert_denied(PUSH))
    ana.agent.assert_denied(PUSH)
    ana.agent.assert_denied(edited, session_id="another")
    assert parse_hook_output(ana.agent.run_pre_tool_hook(edited))["permissionDecision"] == "allow"


def test_revoked_edit_does_not_run(ana):
    task = ana.open_review()
    ana.edit(task, {"command": SAFER_PUSH})
    edited = parse_edited_input(ana.agent.assert_denied(PUSH))
    ana.terminal.run_chap("revoke", task["id"], "-m", "wrong branch")
    ana.agent.assert_denied(edited)


def test_approval_does_not_apply_to_different_secret(ana):
    ana.approve(ana.open_review(f"TOKEN=first-one {PUSH}"))
    ana.open_review(f"TOKEN=second-one {PUSH}")


def test_command_substitution_in_secret_is_not_silently_redacted(ana):
    redacted_command = ana.open_review(f'TOKEN="$(make release)" {PUSH}')["artefact"]["arguments"][
        "command"
    ]
    assert "make release" in redacted_command or "shell symbols" in redacted_command


def test_edit_is_still_subject_to_policy(ana):
    ana.edit(ana.open_review(), {"command": "psql -c 'drop table users'"})
    assert "No dropping" in ana.agent.assert_denied(
        parse_edited_input(ana.agent.assert_denied(PUSH))
    )


def test_evidence_and_decision_reference_each_other(ana):
    task = ana.open_review()
    ana.approve(task)
    parse_hook_output(ana.agent.run_pre_tool_hook(PUSH, tool_use_id="push"))
    ana.agent.run_post_tool_hook(PUSH, tool_use_id="push")
    (granted,), (tool_use,) = map(ana.agent.list_events, ["approval_granted", "tool_use"])
    assert (granted["payload"]["task_id"], granted["payload"]["decided_by"]) == (task["id"], [ANA])
    assert granted["payload"]["workspace"] == (WORKSPACE if ana.server else "wsp_evidence")
    assert granted["invocation_id"] == tool_use["invocation_id"]
    assert tool_use["invocation_id"] in ana.terminal.run_chap("show", task["id"], "--json").stdout
    ana.terminal.run_chap("verify", "--db", ana.get_db())


def test_unavailable_server_or_bad_token_blocks_only_calls_requiring_approval(
    unhooked_agent, tmp_path
):
    with Server(tmp_path / "server.db") as server:
        Reviewer(unhooked_agent, server)
        (unhooked_agent.home / "token").write_text("wrong")
        unhooked_agent.assert_denied(PUSH)
        (unhooked_agent.home / "token").write_text(server.create_token("agent:laptop"))
        server.stop()
        unhooked_agent.assert_denied(PUSH)
        unhooked_agent.assert_allowed("ls")


def test_denial_without_reviewer_names_reviewer_option(agent):
    agent.write_policy(POLICY)
    assert "--reviewer" in agent.assert_denied(PUSH)


@pytest.mark.parametrize(
    ("name", "hook_output"), [("codex", ""), ("gemini", '{"decision":"allow"}')]
)
def test_approval_uses_output_format_of_each_agent(tmp_path, name, hook_output):
    ana = Reviewer(MockAgent(tmp_path, name))
    ana.approve(ana.open_review())
    approved = ana.agent.run_pre_tool_hook(PUSH)
    ana.edit(ana.open_review(), {"command": SAFER_PUSH})
    edited = ana.agent.run_pre_tool_hook(parse_edited_input(ana.agent.assert_denied(PUSH)))
    for process_result in (approved, edited):
        assert (process_result.returncode, process_result.stdout.strip()) == (0, hook_output)
    ana.open_review(SAFER_PUSH)


def test_hook_works_in_workspace_created_by_server(unhooked_agent):
    unhooked_agent.store_path.parent.mkdir(exist_ok=True)
    target_args = ("--db", unhooked_agent.store_path, "--workspace", "wsp_evidence")
    unhooked_agent.run_chap("token", "create", "human:root", *target_args)
    ana = Reviewer(unhooked_agent)
    ana.approve(ana.open_review())
    assert (
        parse_hook_output(unhooked_agent.run_pre_tool_hook(PUSH))["permissionDecision"] == "allow"
    )

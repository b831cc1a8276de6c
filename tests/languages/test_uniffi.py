"""The examples in bindings-uniffi/, with the reviewer's decision sent from another process."""

import contextlib
import json
import os
import subprocess

import pytest
from support import run_chap
from support.server import Server

WORKSPACE, ANA = "wsp_payments", "human:ana@example.org"


class ExampleRunner:
    """Runs an example agent in `directory`, against `server` or else a SQLite file."""

    def __init__(self, command, directory, server):
        self.directory = directory
        location = server.url if server else directory / "chap.db"
        self.command = [*command, location]
        self.reviewer_arguments = [
            "--url" if server else "--db",
            location,
            "--workspace",
            WORKSPACE,
            "--as",
            ANA,
        ]
        self.agent_env, self.reviewer_env = (
            {"CHAP_TOKEN": server.create_token(uri, workspace=WORKSPACE)} if server else {}
            for uri in ("agent:payer", ANA)
        )
        if server:
            self.agent_env["CHAP_AUDITOR_TOKEN"] = server.create_token(
                "service:auditor", "--role", "auditor", workspace=WORKSPACE
            )

    def run_agent(self, *decision):
        """Returns the agent's output lines after its request, and its verification report."""
        env = {**os.environ, **self.agent_env}
        with subprocess.Popen(
            self.command, cwd=self.directory, env=env, stdout=subprocess.PIPE, encoding="utf-8"
        ) as agent:
            try:
                task_id = agent.stdout.readline().removeprefix("waiting for ").strip()
                assert task_id.startswith("tsk_")
                if decision:
                    assert not (self.directory / "ledger.txt").exists()
                    run_chap(
                        *decision, task_id, "--yes", *self.reviewer_arguments, env=self.reviewer_env
                    )
                *lines, report = agent.stdout.read().splitlines()
                assert agent.wait() == 0
            finally:
                agent.kill()
        return lines, json.loads(report)


@pytest.fixture(params=["embedded", "served"])
def server(request, tmp_path):
    is_served = request.param == "served"
    with Server(tmp_path / "served.db") if is_served else contextlib.nullcontext() as server:
        yield server


@pytest.fixture(params=["kotlin", "ruby"])
def example_runner(request, tmp_path, server):
    return ExampleRunner(request.getfixturevalue(request.param)["sign_off"], tmp_path, server)


def test_edited_payment_runs_once_and_the_export_verifies(example_runner, tmp_path):
    edit_path = tmp_path / "edited.json"
    edit_path.write_text(json.dumps({"amount": 50, "to": "Café 東京"}))
    lines, report = example_runner.run_agent("edit", "--file", edit_path)
    assert lines == [f"approved by {ANA}, edited: true", "paid 50 to Café 東京"]
    assert report["ok"]
    run_chap("verify", tmp_path / "log.jsonl", "--head", report["chain_head"])

    assert example_runner.run_agent()[0] == lines
    assert (tmp_path / "ledger.txt").read_text("utf-8") == "paid 50 to Café 東京\n"


def test_rejection_skips_the_payment_and_reports_the_reason(example_runner, tmp_path):
    lines, report = example_runner.run_agent("reject", "--reason", "déjà payé")
    assert lines == [f"rejected by {ANA}, edited: false", "nothing ran: déjà payé"]
    assert report["ok"]
    assert not (tmp_path / "ledger.txt").exists()


@pytest.fixture
def evaluate_ruby(ruby, tmp_path):
    """Evaluates a Ruby expression with `gate` and `task`, the id of an open review, in scope."""
    prelude = """
        coordinator = Chap::Coordinator.open_store("chap.db")
        gate = Chap::Gate.new(coordinator, "w", "agent:a", ["human:ana"])
        task = gate.request('{"amount": 500}', "transfer", "key")
        def catch_error
          yield
        rescue Chap::ChapError::Refused => e
          [e.code, e.reason]
        end
    """

    def evaluate(expression):
        command = [*ruby["inline"], f"{prelude}\nputs JSON.generate(({expression}))"]
        return json.loads(subprocess.check_output(command, cwd=tmp_path))

    return evaluate


def test_review_stays_pending_after_a_timeout_until_withdrawn(evaluate_ruby):
    outcomes = evaluate_ruby("""
        before = gate.wait_for(task, 0.01).outcome
        gate.withdraw(task, "paid by hand")
        [before, gate.wait_for(task, 0).outcome]
    """)
    assert outcomes == ["pending", "withdrawn"]


def test_long_unicode_string_round_trips(evaluate_ruby):
    description = evaluate_ruby(r"""
        long = gate.request(("caf\u00e9 \u6771\u{1f600}\n" * 5000).to_json, "letter\0")
        params = {workspace: "w", from: "human:ana", task_id: long}
        call = {jsonrpc: "2.0", id: 1, method: "task.describe", params: params}
        JSON.parse(coordinator.dispatch(call.to_json))["result"]
    """)
    assert description["pending_artefact"] == "caf\u00e9 \u6771\U0001f600\n" * 5000
    assert description["kind"] == "letter\0"


def test_invalid_input_raises_with_a_code_and_a_reason(evaluate_ruby):
    invalid_json_error, key_reuse_error, option_error, parse_response = evaluate_ruby("""[
        catch_error { gate.request("{", "transfer") },
        catch_error { gate.request('{"amount": 1}', "transfer", "key") },
        catch_error { Chap::Coordinator.open_store(":memory:", '{"enable_chian": true}') },
        JSON.parse(coordinator.dispatch("{")),
    ]""")
    assert invalid_json_error[0] == parse_response["error"]["code"] == -32700
    assert key_reuse_error[1].count("sha256:") == 2
    assert "enable_chian" in option_error[1]


def test_failed_batch_commits_nothing(evaluate_ruby, tmp_path):
    responses = evaluate_ruby("""
        params = {workspace: "w", from: "human:ana", task_id: task}
        call = {jsonrpc: "2.0", id: 1, method: "decide.approve", params: params}
        unknown = call.merge(params: params.merge(task_id: "tsk_unknown"))
        coordinator.dispatch_batch([call.to_json, unknown.to_json]).map { JSON.parse(_1) }
    """)
    assert ["error" in response for response in responses] == [True, True]
    assert "decide.approve" not in run_chap("export", "--db", tmp_path / "chap.db").stdout


def test_tampered_export_or_wrong_head_fails_verification(evaluate_ruby, tmp_path):
    evaluate_ruby("task")
    export = run_chap("export", "--db", tmp_path / "chap.db").stdout
    (tmp_path / "original").write_text(export, "utf-8")
    (tmp_path / "tampered").write_text(export.replace('"amount":500', '"amount":5'), "utf-8")
    reports = evaluate_ruby("""[
        Chap.verify_file("original"),
        Chap.verify_file("tampered"),
        Chap.verify_file("original", {head: "sha256:#{"1" * 64}"}.to_json),
    ]""")
    assert [json.loads(report)["ok"] for report in reports] == [True, False, False]


def test_swift_bindings_contain_the_full_interface(generate_bindings):
    """Checks the generated source without compiling it."""
    output_directory = generate_bindings("swift")
    source = (output_directory / "chap.swift").read_text()
    for name in ("openStore", "connect", "dispatch", "request", "waitFor", "claim", "verifyFile"):
        assert f"func {name}(" in source
    assert "fn_method_gate_claim" in (output_directory / "chapFFI.h").read_text()

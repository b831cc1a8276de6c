import json
import subprocess

import pytest
from conformance.wire import WORKSPACE, build_request, call_expecting_result
from support import CHAP, run_chap


def parse_seqs(process_result):
    return [int(line.split()[0]) for line in process_result.stdout.splitlines()]


def test_log_prints_one_line_per_entry(cli_log):
    lines = run_chap("log", *cli_log.target_args).stdout.splitlines()
    for line, entry in zip(lines, cli_log.entries, strict=True):
        call = entry.get("envelope") or entry["request"]
        expected_columns = [
            str(entry["seq"]),
            entry["arrived"],
            call["method"],
            call["params"]["from"],
        ]
        assert line.split()[:4] == expected_columns
    assert cli_log.task_ids[0] in lines[2]
    assert "REFUSED -32011" in lines[4]
    assert "19.95" in lines[5]


def test_log_escapes_control_characters(cli_log):
    output = run_chap("log", *cli_log.target_args).stdout
    assert "forged line" in output
    assert not set(output) & {"\x1b", "\u202e"}


def test_log_filters_by_task_method_and_sender(cli_log):
    assert parse_seqs(run_chap("log", *cli_log.target_args, "--task", cli_log.task_ids[0])) == [
        2,
        3,
        4,
        5,
    ]
    assert parse_seqs(run_chap("log", *cli_log.target_args, "--method", "task.create")) == [2, 6]
    assert parse_seqs(
        run_chap("log", *cli_log.target_args, "--from", "human:ana", "--since", 2)
    ) == [5, 8]


def test_json_output_and_export_contain_all_entries(cli_log):
    json_lines = run_chap("log", *cli_log.target_args, "--json").stdout.split("\n")[:-1]
    header, *exported = cli_log.export_lines()
    assert [json.loads(line) for line in json_lines] == exported == cli_log.entries
    assert header == {
        "chap_export": 1,
        "workspace": WORKSPACE,
        "entries": 9,
        "chain_head": cli_log.chain_head,
        "checkpoint": run_chap("checkpoint", *cli_log.target_args).stdout,
        "anchors": [],
    }


def append_1200_entries(cli_log):
    joins = [build_request("human:ana", "participant.join", type="human")] * 600
    for _ in range(2):
        assert "result" in cli_log.coordinator.dispatch_batch(joins)[-1]


def test_long_log_is_printed_completely(cli_log):
    append_1200_entries(cli_log)
    assert parse_seqs(run_chap("log", *cli_log.target_args)) == list(range(1209))


@pytest.mark.parametrize("command", ["log", "export"])
def test_closed_pipe_prints_no_error(cli_log, command):
    append_1200_entries(cli_log)
    with subprocess.Popen([CHAP, command, *cli_log.target_args], stdout=-1, stderr=-1) as child:
        assert child.stdout.readline()
        child.stdout.close()
        assert child.stderr.read() == b""


def test_export_fails_on_write_error(cli_log):
    with open("/dev/full", "w") as full_device:
        process_result = subprocess.run(
            [CHAP, "export", *cli_log.target_args], stdout=full_device, stderr=-1, text=True
        )
    assert process_result.returncode == 1
    assert "No space left" in process_result.stderr


@pytest.mark.parametrize("command", ["log", "export", "verify"])
class TestTargetArguments:
    def test_missing_store_is_reported_and_not_created(self, tmp_path, command):
        db = tmp_path / "typo.db"
        assert "typo.db" in run_chap(command, "--db", db, "--workspace", "w", status=1).stderr
        assert not db.exists()

    def test_unknown_workspace_is_reported(self, cli_log, command):
        process_result = run_chap(command, "--db", cli_log.db, "--workspace", "wsp_typo", status=1)
        assert "wsp_typo" in process_result.stderr
        assert process_result.stdout == ""

    def test_workspace_is_required_when_store_has_several(self, cli_log, command):
        call_expecting_result(cli_log.coordinator, None, "workspace.create", workspace="wsp_other")
        assert "--workspace" in run_chap(command, "--db", cli_log.db, status=2).stderr

    def test_missing_target_is_usage_error(self, command):
        assert "--db" in run_chap(command, status=2).stderr

import hashlib
import json
import re
import sqlite3
import subprocess
from contextlib import closing

import pytest
from chap_coordinator import Coordinator
from chap_coordinator.storage.sqlite import SqliteStore
from conformance.wire import call_expecting_result, canonicalize
from support import find_program, run_chap


def format_jsonl(lines):
    return "".join(json.dumps(line) + "\n" for line in lines)


def get_first_bad_seq(*arguments, stdin=""):
    """Returns the seq that a failed verification reports, identically as text and as JSON."""
    process_result = run_chap("verify", *arguments, "--json", stdin=stdin, status=1)
    report = json.loads(process_result.stdout)
    assert report["ok"] is False
    assert re.search(r"seq (\d+)", process_result.stderr)[1] == str(report["seq"])
    return report["seq"]


def test_valid_log_verifies_and_reports_limitations(cli_log):
    for source in (cli_log.target_args, ["-"]):
        unpinned_output = run_chap("verify", *source, stdin=cli_log.export()).stdout
        assert f"9 entries, head {cli_log.chain_head}" in unpinned_output
        assert "no outside head" in unpinned_output
        pinned_output = run_chap(
            "verify", *source, "--head", cli_log.chain_head, stdin=cli_log.export()
        ).stdout
        assert "covers the calls of the first 9 entries" in pinned_output


def test_earlier_head_covers_only_preceding_entries(cli_log):
    hex_digest = cli_log.entries[6]["prev_hash"].removeprefix("sha256:").upper()
    output = run_chap("verify", *cli_log.target_args, "--head", hex_digest).stdout
    assert "covers the calls of the first 6 entries" in output
    assert "3 entries after the first 6 could have been rewritten" in output


def test_malformed_head_is_usage_error(cli_log):
    assert (
        "--head"
        in run_chap("verify", *cli_log.target_args, "--head", "sha256:abc", status=2).stderr
    )


def change_sender(entries, seq):
    (entries[seq].get("envelope") or entries[seq]["request"])["params"]["from"] = "human:eve"


TAMPERING = {
    "changed": change_sender,
    "removed": lambda entries, seq: entries.pop(seq),
    "relinked": lambda entries, seq: entries[seq].update(prev_hash="sha256:" + "1" * 64),
    "renumbered": lambda entries, seq: entries[seq].update(seq=99),
    "preceded by a copy": lambda entries, seq: entries.insert(seq, entries[seq - 1]),
    "replaced": lambda entries, seq: entries.__setitem__(seq, "not an entry"),
}


@pytest.mark.parametrize("seq", [0, 4, 7, 8])
@pytest.mark.parametrize("tamper", TAMPERING.values(), ids=TAMPERING)
def test_first_bad_entry_is_reported(cli_log, tamper, seq):
    header, *entries = cli_log.export_lines()
    tamper(entries, seq)
    assert get_first_bad_seq("-", stdin=format_jsonl([header, *entries])) == seq


@pytest.mark.parametrize(
    "forge",
    [
        lambda entry: entry["outcome"].update(code=-32010),
        lambda entry: entry["outcome"].update(status="accepted"),
        lambda entry: entry["outcome"].update(note="approved later"),
        lambda entry: entry.update(envelope=entry["request"]),
        lambda entry: entry.update(envelope={k: entry.pop(k) for k in ("request", "outcome")}),
    ],
    ids=["code", "status", "extra field", "both forms", "wrapped"],
)
def test_modified_refusal_entry_is_detected(cli_log, forge):
    header, *entries = cli_log.export_lines()
    forge(entries[4])
    assert get_first_bad_seq("-", stdin=format_jsonl([header, *entries])) == 4


def test_only_external_head_detects_consistent_rewrite_or_truncation(cli_log):
    header, *entries = cli_log.export_lines()
    del header["checkpoint"]
    truncated = format_jsonl(
        [header | {"entries": 8, "chain_head": entries[8]["prev_hash"]}, *entries[:8]]
    )
    entries[8]["envelope"]["params"]["comment"] = "another reason"
    link = hashlib.sha256(canonicalize(entries[8]["envelope"]) + entries[8]["prev_hash"].encode())
    rewritten = format_jsonl([header | {"chain_head": "sha256:" + link.hexdigest()}, *entries])
    for forged in (truncated, rewritten):
        run_chap("verify", "-", stdin=forged)
        failure = run_chap("verify", "-", "--head", cli_log.chain_head, stdin=forged, status=1)
        assert "cut short or rewritten" in failure.stderr


def test_modified_database_row_is_reported(cli_log):
    cli_log.coordinator.close()
    with closing(sqlite3.connect(cli_log.db)) as connection, connection:
        connection.execute("UPDATE entries SET call = replace(call, '19.95', '9000')")
    assert get_first_bad_seq(*cli_log.target_args) == 5


def test_export_truncated_mid_line_is_reported(cli_log):
    assert get_first_bad_seq("-", stdin=cli_log.export()[:-40]) == 8


@pytest.mark.parametrize("text", ["", "\n", "hello\n", "{}\n"])
def test_input_that_is_not_log_fails_verification(text):
    assert "FAILED" in run_chap("verify", "-", stdin=text, status=1).stderr


def test_log_without_chain_fails_verification(tmp_path):
    coordinator = Coordinator(store=SqliteStore(tmp_path / "bare.db"), enable_chain=False)
    call_expecting_result(coordinator, "human:ana", "participant.join", type="human")
    assert "no chain" in run_chap("verify", "--db", tmp_path / "bare.db", status=1).stdout


def build_jq_filter(*options):
    return lambda data: subprocess.check_output([find_program("jq"), *options], input=data)


REENCODINGS = {
    "CRLF": lambda data: data.replace(b"\n", b"\r\n"),
    "BOM": lambda data: b"\xef\xbb\xbf" + data,
    "no final newline": bytes.rstrip,
    "blank lines": lambda data: data.replace(b"\n", b"\n\n"),
    "jq": build_jq_filter("."),
    "jq, compact and escaped": build_jq_filter("-c", "-a", "."),
    "jq, tabs, CRLF and BOM": lambda data: (
        b"\xef\xbb\xbf" + build_jq_filter("--tab", ".")(data).replace(b"\n", b"\r\n")
    ),
    "jq, entries only": build_jq_filter("-c", 'select(has("seq"))'),
    "Windows PowerShell": lambda data: data.decode().replace("\n", "\r\n").encode("utf-16"),
}


@pytest.mark.parametrize("reencode", REENCODINGS.values(), ids=REENCODINGS)
def test_reencoded_export_verifies(cli_log, tmp_path, reencode):
    path, data = tmp_path / "log.jsonl", cli_log.export().encode()
    path.write_bytes(reencode(data))
    assert (
        "covers the calls of the first 9 entries"
        in run_chap("verify", path, "--head", cli_log.chain_head).stdout
    )
    path.write_bytes(reencode(data.replace(b"19.95", b"19.96")))
    assert get_first_bad_seq(path) == 5

"""Each kind of tampering, at each level of key access, and the evidence that detects it."""

import copy
import sqlite3
from contextlib import closing
from types import SimpleNamespace

import pytest
from chap_coordinator.proof import verify
from conformance.wire import derive_jwk, sign_request
from proof.sample_log import ANA, BEN, SampleLog, relink_export, write_jsonl
from support import run_chap


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    sample_log = SampleLog(tmp_path_factory.mktemp("original") / "chap.db")
    sample_log.pay("acct-first")
    earlier = sample_log.get_checkpoint()
    sample_log.pay("acct-second")
    sample_log.request_payment("acct-third")
    return SimpleNamespace(
        sample_log=sample_log,
        earlier=earlier,
        lines=sample_log.export_lines(),
        **sample_log.get_checkpoint(),
    )


@pytest.fixture
def export(original):
    header, *entries = copy.deepcopy(original.lines)
    return header, entries


@pytest.fixture
def verify_lines(tmp_path):
    return lambda lines, **evidence: verify(write_jsonl(tmp_path / "log.jsonl", *lines), **evidence)


def edit_entry(entries, index):
    entries[index]["envelope"]["params"]["note"] = "added later"


def insert_entry(entries, index):
    entries.insert(index, entries[2] | {"arrived": entries[index]["arrived"]})


def reorder_entry(entries, index):
    entries.insert(index - 1 if index else 1, entries.pop(index))


def change_timestamp(entries, index):
    time = entries[index]["arrived"]
    entries[index]["arrived"] = f"{time[:-2]}{int(time[-2]) ^ 1}Z"


def change_assigned_id(entries, index):
    assigned = entries[index].setdefault("assigned", {})
    if "log" in assigned:
        assigned["log"]["id"] = assigned["log"]["id"][::-1]
    else:
        assigned["task_id"] = "tsk_" + "0" * 26


MUTATIONS = {
    "edit": edit_entry,
    "removal": lambda entries, index: entries.pop(index),
    "insertion": insert_entry,
    "reordering": reorder_entry,
    "time": change_timestamp,
    "assigned id": change_assigned_id,
}
POSITIONS = {
    "first": lambda entries: 0,
    "middle": lambda entries: find_seqs(entries, "task.create")[1],
    "last": lambda entries: len(entries) - 1,
}


def find_seqs(entries, method):
    return [entry["seq"] for entry in entries if entry["envelope"]["method"] == method]


def test_relinking_reproduces_unmodified_log(original, export, verify_lines):
    lines = relink_export(*export, original.sample_log.key_file)
    assert lines == original.lines
    report = verify_lines(lines, checkpoints=original.checkpoint, keys=original.verifier_key)
    assert report and (report.entries, report.chain_head) == (original.size, original.chain_head)
    assert "2 signed calls match" in " ".join(report.established)


@pytest.mark.parametrize("get_index", POSITIONS.values(), ids=POSITIONS)
@pytest.mark.parametrize("mutate", MUTATIONS.values(), ids=MUTATIONS)
class TestEveryMutation:
    @pytest.fixture
    def mutated_export(self, export, mutate, get_index):
        mutate(export[1], get_index(export[1]))
        return export

    def test_mutation_without_relinking_fails_without_evidence(self, mutated_export, verify_lines):
        assert verify_lines([mutated_export[0], *mutated_export[1]]).error

    def test_relinked_log_fails_against_pinned_key(
        self, original, mutated_export, verify_lines, tmp_path
    ):
        assert verify_lines(relink_export(*mutated_export), keys=original.verifier_key).error
        run_chap("key", "new", tmp_path / "forger.key")
        assert verify_lines(
            relink_export(*mutated_export, tmp_path / "forger.key"), keys=original.verifier_key
        ).error

    def test_log_resigned_with_log_key_fails_against_saved_checkpoint(
        self, original, mutated_export, verify_lines
    ):
        forged = relink_export(*mutated_export, original.sample_log.key_file)
        assert verify_lines(forged, checkpoints=original.checkpoint).error

    def test_log_without_header_fails_against_saved_checkpoint(
        self, original, mutated_export, verify_lines
    ):
        assert verify_lines(
            relink_export(*mutated_export)[1:], checkpoints=original.checkpoint
        ).error


def test_rewrite_passes_with_warning_without_saved_checkpoint(original, export, verify_lines):
    header, entries = export
    edit_entry(entries, 3)
    forged = relink_export(header, entries[:-1], original.sample_log.key_file)
    for evidence in ({}, {"keys": original.verifier_key}):
        report = verify_lines(forged, **evidence)
        assert report
        assert any(
            "truncation" in limitation and "rewrite" in limitation
            for limitation in report.not_established
        )


def test_older_checkpoint_covers_only_earlier_entries(original, export, verify_lines):
    (header, entries), (saved_checkpoint, size) = (
        export,
        map(original.earlier.get, ("checkpoint", "size")),
    )
    change_timestamp(entries, size)
    report = verify_lines(
        relink_export(header, entries, original.sample_log.key_file), checkpoints=saved_checkpoint
    )
    assert f"after the first {size} could have been rewritten" in " ".join(report.not_established)
    change_timestamp(entries, size - 1)
    forged = relink_export(header, entries, original.sample_log.key_file)
    assert "one of them was changed" in verify_lines(forged, checkpoints=saved_checkpoint).error


def test_report_states_that_chain_head_does_not_cover_timestamps(original, export, verify_lines):
    change_timestamp(export[1], 5)
    report = verify_lines(
        relink_export(*export, original.sample_log.key_file), head=original.chain_head
    )
    assert report and "does not cover times" in " ".join(report.not_established)


def test_entries_after_signed_checkpoint_fail_against_pinned_key(original, export, verify_lines):
    header, entries = export
    edit_entry(entries, len(entries) - 1)
    forged = relink_export(header | {"checkpoint": original.earlier["checkpoint"]}, entries)
    assert not verify_lines(forged, keys=original.verifier_key)


@pytest.mark.parametrize(
    "field",
    [{"workspace": "wsp_other"}, {"entries": 3}, {"chain_head": "sha256:" + "1" * 64}],
    ids=lambda field: next(iter(field)),
)
def test_modified_header_is_detected(export, verify_lines, field):
    assert verify_lines([export[0] | field, *export[1]]).error


def test_empty_log_fails_verification(original, export, verify_lines):
    assert "empty" in verify_lines(relink_export(export[0], [], original.sample_log.key_file)).error
    assert "empty" in verify_lines([]).error


def test_checkpoint_of_another_log_is_reported(sample_log, original, verify_lines):
    assert (
        "another log"
        in verify_lines(original.lines, checkpoints=sample_log.get_checkpoint()["checkpoint"]).error
    )


def self_approve(entries, index):
    del entries[index]["envelope"]["sig"]
    entries[index]["envelope"]["params"]["from"] = "agent:payer"


RULE_VIOLATIONS = {
    "run with no approval": lambda entries, index: entries.pop(index),
    "approved by its author": self_approve,
    "changed after signing": edit_entry,
    "signed with another key": lambda entries, index: entries[index].update(
        envelope=replace_signature(entries[index]["envelope"], "mallory")
    ),
    "marked as imported": lambda entries, index: entries[index].update(
        assigned={"imported": {"tasks": [], "objects": []}}
    ),
    "marked as an operator call": lambda entries, index: entries[index].update(
        assigned={"operator": True}
    ),
}


def replace_signature(request, kid):
    unsigned = {name: value for name, value in request.items() if name != "sig"}
    return request | {"sig": sign_request(unsigned, kid)["sig"].replace(kid, "ana-1", 1)}


@pytest.mark.parametrize("forge", RULE_VIOLATIONS.values(), ids=RULE_VIOLATIONS)
def test_rule_violation_is_detected_in_resigned_log(original, export, verify_lines, forge):
    header, entries = export
    approval_seq = find_seqs(entries, "decide.approve")[0]
    forge(entries, approval_seq)
    report = verify_lines(relink_export(header, entries, original.sample_log.key_file))
    assert (report.ok, report.seq) == (False, approval_seq), report


def test_signature_is_checked_against_keys_active_at_its_entry(sample_log, verify_lines):
    rotation = {"old_kid": "ana-1", "new_jwk": derive_jwk("ana-2"), "kid": "ana-1"}
    review = sample_log.request_payment("acct-late")
    sample_log.call(ANA, "decide.approve", task_id=review.task_id, kid="ana-1")
    sample_log.call(ANA, "participant.rotate_key", **rotation)
    header, *entries = sample_log.export_lines()
    assert verify_lines([header, *entries])
    reorder_entry(entries, len(entries) - 1)
    assert "No key ana-1" in verify_lines(relink_export(header, entries, sample_log.key_file)).error


ROW_MUTATIONS = {
    "task marked approved": """UPDATE objects SET body =
        (SELECT body FROM other.objects WHERE id = :task) WHERE id = :task""",
    "a missing task": "DELETE FROM objects WHERE id = :task",
    "corrupt task": "UPDATE objects SET body = x'00' WHERE id = :task",
    "index entry deleted": "DELETE FROM lists WHERE id = :task",
    "index entry with a blob id": "UPDATE lists SET id = CAST(id AS BLOB) WHERE id = :task",
    "an added member": """INSERT INTO objects
        SELECT * FROM other.objects WHERE id = 'human:mallory'""",
    "a changed time": "UPDATE entries SET arrived = arrived + 1 WHERE call LIKE '%acct-open%'",
    "a removed entry": "DELETE FROM entries WHERE call LIKE '%acct-open%'",
}


@pytest.mark.parametrize("statement", ROW_MUTATIONS.values(), ids=ROW_MUTATIONS)
def test_modified_database_row_is_detected(sample_log, tmp_path, statement):
    task_id = sample_log.request_payment("acct-open").task_id
    other = sample_log.copy(tmp_path / "other.db")
    other.call(BEN, "decide.approve", task_id=task_id)
    other.call("human:mallory", "participant.join", type="human")
    other.coordinator.close()
    sample_log.coordinator.close()
    assert "those that the log produces" in run_chap("verify", *sample_log.target_args).stdout
    with closing(sqlite3.connect(sample_log.db)) as connection, connection:
        connection.execute("ATTACH ? AS other", [str(other.db)])
        assert connection.execute(statement, {"task": task_id}).rowcount
    assert "FAILED" in run_chap("verify", *sample_log.target_args, status=1).stderr

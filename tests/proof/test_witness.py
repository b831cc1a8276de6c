import hashlib
import json
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest
from chap_coordinator.proof import verify
from proof.sample_log import BEN, SampleLog, compute_root, encode_base64, sign_note, write_jsonl
from proof.services import MockService, Witness
from support import run_chap
from support.server import Server, wait_until

OVERSIZED_PROOF = "old 1\n" + f"{encode_base64(bytes(32))}\n" * 64 + "\n"


def submit_checkpoint(witness, sample_log, old_size):
    bundle = sample_log.call(BEN, "audit.prove", **({"old_size": old_size} if old_size else {}))
    proofs = [earlier["proof"] for earlier in bundle["earlier"] if earlier["size"] == old_size]
    return witness.add_checkpoint(old_size, bundle["checkpoint"], *proofs)


def cosign_current(witness, sample_log):
    assert submit_checkpoint(witness, sample_log, 0).status == 200
    return sample_log.get_checkpoint()["size"]


def get_origin(sample_log):
    return sample_log.get_checkpoint()["checkpoint"].split("\n")[0]


def get_latest_checkpoint(witness, sample_log):
    name = hashlib.sha256(get_origin(sample_log).encode()).hexdigest()
    return witness.request("GET", f"/{name}/checkpoint")


def start_server(sample_log, address):
    return Server(sample_log.db, "--witness", address, "--checkpoint-every", 1)


def is_witnessed(sample_log):
    checkpoint = sample_log.get_checkpoint()
    return [anchor["size"] for anchor in checkpoint["anchors"]] == [checkpoint["size"]]


def test_consistent_checkpoint_is_cosigned_and_published(sample_log, witness):
    assert get_latest_checkpoint(witness, sample_log).status == 404
    size = cosign_current(witness, sample_log)
    assert submit_checkpoint(witness, sample_log, size).status == 200
    sample_log.pay("acct-9")
    response = submit_checkpoint(witness, sample_log, size)
    assert response.body.decode().startswith(f"— {witness.name} ")
    assert (
        get_latest_checkpoint(witness, sample_log).body
        == sample_log.get_checkpoint()["checkpoint"].encode() + response.body
    )
    assert witness.read_evidence("*") == []


@pytest.mark.parametrize(
    "preamble",
    [
        "",
        "old 0\n",
        "old 00\n\n",
        "old -1\n\n",
        "old 999\n\n",
        "old 1\nno hash\n\n",
        OVERSIZED_PROOF,
    ],
    ids=lambda preamble: repr(preamble[:14]),
)
def test_malformed_request_returns_400(sample_log, witness, preamble):
    request = (preamble + sample_log.get_checkpoint()["checkpoint"]).encode()
    assert witness.request("POST", "/add-checkpoint", request).status == 400


def test_unknown_signer_returns_403_and_unknown_log_404(sample_log, witness, tmp_path):
    checkpoint = sample_log.get_checkpoint()
    run_chap("key", "new", tmp_path / "other")
    other_signer_note = sign_note(
        get_origin(sample_log), checkpoint["size"], checkpoint["root"], tmp_path / "other"
    )
    assert witness.add_checkpoint(0, other_signer_note).status == 403
    assert witness.add_checkpoint(0, checkpoint["checkpoint"].replace("\n", "\n1", 1)).status == 403
    assert submit_checkpoint(witness, SampleLog(tmp_path / "other.db"), 0).status == 404


def test_wrong_old_size_returns_409_with_current_size(sample_log, witness):
    size = cosign_current(witness, sample_log)
    sample_log.pay("acct-9")
    for old_size in (0, size - 1, size + 1):
        response = submit_checkpoint(witness, sample_log, old_size)
        assert (response.status, response.body) == (409, f"{size}\n".encode())
        assert response.headers["Content-Type"] == "text/x.tlog.size"
    assert witness.read_evidence("*") == []


def test_proof_from_size_zero_or_wrong_empty_root_returns_422(sample_log, witness):
    assert (
        witness.add_checkpoint(
            0, sample_log.get_checkpoint()["checkpoint"], [encode_base64(bytes(32))]
        ).status
        == 422
    )
    for tree_root, status in ((encode_base64(bytes(32)), 422), (compute_root([]), 200)):
        empty = sign_note(get_origin(sample_log), 0, tree_root, sample_log.key_file)
        assert witness.add_checkpoint(0, empty).status == status


@pytest.mark.parametrize("payment_count", [1, 2], ids=["same size", "longer"])
def test_fork_returns_422_and_is_stored_as_evidence(sample_log, witness, tmp_path, payment_count):
    fork = sample_log.copy(tmp_path / "fork.db")
    sample_log.pay("acct-true")
    size = cosign_current(witness, sample_log)
    for _ in range(payment_count):
        fork.pay("acct-false")
    assert [submit_checkpoint(witness, fork, size).status for _ in range(2)] == [422, 422]
    (evidence,) = witness.read_evidence("*")
    assert (
        sample_log.get_checkpoint()["checkpoint"] in evidence
        and fork.get_checkpoint()["checkpoint"] in evidence
    )
    assert (
        get_latest_checkpoint(witness, sample_log)
        .body.decode()
        .startswith(sample_log.get_checkpoint()["checkpoint"])
    )


def test_only_one_of_two_concurrent_forks_is_cosigned(sample_log, witness, tmp_path):
    size, fork = cosign_current(witness, sample_log), sample_log.copy(tmp_path / "fork.db")
    sample_log.pay("acct-true")
    fork.pay("acct-false")
    with ThreadPoolExecutor() as pool:
        statuses = pool.map(
            lambda log: submit_checkpoint(witness, log, size).status, [sample_log, fork] * 4
        )
    assert sorted(statuses) == [200] + [409] * 7


@pytest.mark.parametrize("stop_signal", [signal.SIGTERM, signal.SIGKILL])
def test_state_survives_restart(sample_log, witness, stop_signal):
    size, key = cosign_current(witness, sample_log), witness.key
    assert witness.stop(stop_signal) == (0 if stop_signal == signal.SIGTERM else -stop_signal)
    witness.start()
    assert (witness.key, submit_checkpoint(witness, sample_log, 0).body) == (
        key,
        f"{size}\n".encode(),
    )


def test_two_witnesses_cannot_share_directory(witness):
    arguments = "--name", "twin", "--dir", witness.directory, "--log", witness.log_keys[0]
    process_result = run_chap("witness", *arguments, "--listen", "127.0.0.1:0", status=1)
    assert "another witness" in process_result.stderr


def test_unknown_signature_lines_are_not_stored(sample_log, witness):
    checkpoint = sample_log.get_checkpoint()
    padding = "".join(f"— stranger-{number} {encode_base64(bytes(68))}\n" for number in range(99))
    assert witness.add_checkpoint(0, checkpoint["checkpoint"] + padding).status == 200
    assert submit_checkpoint(witness, sample_log, checkpoint["size"]).status == 200
    assert b"stranger" not in get_latest_checkpoint(witness, sample_log).body


def test_server_obtains_cosignature_that_verify_can_require(sample_log, witness, tmp_path):
    unwitnessed = write_jsonl(tmp_path / "before.jsonl", *sample_log.export_lines())
    assert "has cosigned no checkpoint" in verify(unwitnessed, witnesses=witness.key).error
    with start_server(sample_log, witness.address):
        wait_until(lambda: is_witnessed(sample_log))
    size = sample_log.get_checkpoint()["size"]
    sample_log.pay("acct-later")
    export = write_jsonl(tmp_path / "log.jsonl", *sample_log.export_lines())
    bundle = write_jsonl(tmp_path / "proof.json", sample_log.prove(sample_log.task_ids[0]))
    for source in ([export], [bundle], sample_log.target_args):
        process_result = run_chap("verify", *source, "--witness", witness.key).stdout
        assert f"{witness.name} cosigned the first {size} entries" in process_result
    with Witness(tmp_path / "namesake", *witness.log_keys) as same_name_witness:
        run_chap(
            "verify", export, "--witness", witness.key, "--witness", same_name_witness.key, status=1
        )
    assert "not a witness's key" in verify(export, witnesses=witness.log_keys).error


def test_cosignature_is_invalid_for_fork(sample_log, witness, tmp_path):
    fork = sample_log.copy(tmp_path / "fork.db")
    sample_log.pay("acct-true")
    fork.pay("acct-false")
    note = sample_log.get_checkpoint()["checkpoint"]
    line = witness.add_checkpoint(0, note).body.decode()
    header, *entries = fork.export_lines()
    for checkpoint in (note + line, header["checkpoint"] + line):
        anchor = {"by": witness.name, "size": len(entries), "at": entries[0]["arrived"]}
        anchors = {"anchors": [anchor | {"checkpoint": checkpoint}]}
        export = write_jsonl(tmp_path / "log.jsonl", header | anchors, *entries)
        assert verify(export, witnesses=witness.key).error


def test_server_catches_up_after_witness_outage(sample_log, witness):
    with start_server(sample_log, witness.address) as server:
        wait_until(lambda: is_witnessed(sample_log))
        witness.stop()
        sample_log.pay("acct-9")
        wait_until(lambda: "failed to anchor" in server.stderr)
        assert not is_witnessed(sample_log)
        witness.start()
        wait_until(lambda: is_witnessed(sample_log))
    checkpoint = json.loads(run_chap("checkpoint", *sample_log.target_args, "--json").stdout)
    assert [anchor["by"] for anchor in checkpoint["anchors"]] == [witness.name]


def test_server_recovers_from_lost_witness_response(sample_log, witness):
    cosign_current(witness, sample_log)
    sample_log.pay("acct-9")
    with start_server(sample_log, witness.address):
        wait_until(lambda: is_witnessed(sample_log))
    assert witness.read_evidence("*") == []


@pytest.mark.parametrize(
    ("payment_count", "violation", "expected_message"),
    [(0, "rollback", "rolled back"), (1, "fork", "rewritten")],
)
def test_restored_backup_is_detected_by_server_and_witness(
    sample_log, witness, tmp_path, payment_count, violation, expected_message
):
    backup = sample_log.copy(tmp_path / "backup.db")
    sample_log.pay("acct-true")
    cosign_current(witness, sample_log)
    for _ in range(payment_count):
        backup.pay("acct-false")
    with start_server(backup, witness.address) as server:
        wait_until(lambda: expected_message in server.stderr)
    (evidence,) = witness.read_evidence(violation)
    assert backup.get_checkpoint()["checkpoint"] in evidence
    assert backup.get_checkpoint()["anchors"] == []


def test_key_rotation_does_not_interrupt_witnessing(sample_log, witness):
    size = cosign_current(witness, sample_log)
    run_chap("key", "rotate", "--db", sample_log.db)
    assert submit_checkpoint(witness, sample_log, size).status == 200
    run_chap("key", "rotate", "--db", sample_log.db, "--retire")
    assert submit_checkpoint(witness, sample_log, size).status == 403
    witness.stop()
    witness.log_keys = [sample_log.get_checkpoint()["verifier_key"]]
    witness.start()
    assert submit_checkpoint(witness, sample_log, size).status == 200


def test_cosignature_by_wrong_key_is_not_stored(sample_log, witness):
    class WrongKeyWitness(MockService):
        def handle_request(self, request, body):
            return 200, {}, f"— {witness.name} {encode_base64(bytes(76))}\n".encode()

    with (
        WrongKeyWitness() as wrong_key_witness,
        start_server(sample_log, f"{witness.key}@{wrong_key_witness.url}") as server,
    ):
        wait_until(lambda: "no cosignature by its key" in server.stderr)
    assert sample_log.get_checkpoint()["anchors"] == []

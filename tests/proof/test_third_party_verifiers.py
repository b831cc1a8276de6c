"""Go's sumdb packages verify our notes and proofs, and scitt-cose recomputes our Merkle roots."""

import json
import os
import subprocess
from pathlib import Path

import pytest
from proof.sample_log import BEN, compute_root, encode_leaf
from support import find_program, require_dependency, run_chap

GOPATH = Path(os.environ.get("CHAP_TEST_GOPATH", "/usr/share/gocode"))


@pytest.fixture(scope="module")
def run_sumdb(tmp_path_factory):
    require_dependency((GOPATH / "src/golang.org/x/mod/sumdb").is_dir(), "golang-golang-x-mod-dev")
    binary = tmp_path_factory.mktemp("go") / "sumdb"
    subprocess.run(
        [find_program("go"), "build", "-o", binary, Path(__file__).with_name("sumdb") / "main.go"],
        env={**os.environ, "GO111MODULE": "off", "GOPATH": str(GOPATH), "CGO_ENABLED": "0"},
        check=True,
    )
    return lambda *checks: json.loads(
        subprocess.check_output([binary], input=json.dumps(checks).encode())
    )


def test_checkpoint_is_valid_signed_note(sample_log, run_sumdb):
    key, note = (
        run_chap(*name, *sample_log.target_args).stdout
        for name in (["key", "show"], ["checkpoint"])
    )
    valid_check = {"kind": "note", "note": note, "key": key.strip()}
    valid_error, invalid_error = run_sumdb(
        valid_check, valid_check | {"note": note.replace("\n", "\n1", 1)}
    )
    assert (valid_error, "invalid signature" in invalid_error) == ("", True)


def test_both_keys_sign_after_rotation(sample_log, run_sumdb):
    old = sample_log.get_checkpoint()
    run_chap("key", "rotate", "--db", sample_log.db)
    new = sample_log.get_checkpoint()
    keys = {old["verifier_key"], new["verifier_key"]}
    assert run_sumdb(
        *({"kind": "note", "note": new["checkpoint"], "key": key} for key in keys)
    ) == ["", ""]


def test_witness_cosignature_is_valid(sample_log, witness, run_sumdb):
    note = sample_log.get_checkpoint()["checkpoint"]
    note += witness.add_checkpoint(0, note).body.decode()
    valid_check = {"kind": "cosignature", "note": note, "key": witness.key}
    valid_error, invalid_error = run_sumdb(
        valid_check, valid_check | {"note": note.replace("\n", "\n1", 1)}
    )
    assert (valid_error, "invalid signature" in invalid_error) == ("", True)


def test_all_proofs_verify_as_stored_tree_grows(sample_log, run_sumdb):
    checks = []
    # Nodes that cover 32 or more entries are stored, so these sizes straddle their boundaries.
    for size in (14, 31, 32, 33, 64, 97, 130):
        while len(sample_log.coordinator.workspaces["wsp_scenario"].audit) < size:
            sample_log.call(BEN, "participant.join", type="human")
        entries, checkpoint = sample_log.export_lines()[1:], sample_log.get_checkpoint()
        assert (checkpoint["size"], checkpoint["root"]) == (size, compute_root(entries))
        for seq in range(size):
            bundle = sample_log.call(BEN, "audit.prove", seq=seq, old_size=seq + 1)
            (included,), (earlier,) = bundle["entries"], bundle["earlier"]
            assert included["entry"] == entries[seq]
            tree = {"size": size, "root": checkpoint["root"]}
            inclusion = {"index": seq, "leaf": encode_leaf(entries[seq]).decode()}
            consistency = {"oldSize": seq + 1, "oldRoot": compute_root(entries[: seq + 1])}
            checks.append({"kind": "inclusion", "proof": included["proof"]} | inclusion | tree)
            checks.append({"kind": "consistency", "proof": earlier["proof"]} | consistency | tree)
    assert set(run_sumdb(*checks)) == {""}
    assert all(run_sumdb(*(check | {"root": compute_root([])} for check in checks)))

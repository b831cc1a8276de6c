"""A sample log, and functions that forge exports independently of the code under test."""

import base64
import hashlib
import json
import sqlite3
import uuid
from contextlib import closing
from pathlib import Path

from chap_coordinator import Coordinator, Gate, SqliteStore
from conformance.wire import WORKSPACE, build_request, canonicalize, derive_jwk, sign_request
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from scitt_cose import merkle
from support import run_chap

AGENT, ANA, BEN = "agent:payer", "human:ana", "human:ben"


class CallError(Exception):
    def __init__(self, error):
        super().__init__(f"{error['code']}: {error['message']}")
        self.code = error["code"]


def call_method(coordinator, sender, method, /, kid=None, **params):
    """Returns the call's result. Signs the call with test key `kid`, if given."""
    request = build_request(sender, method, **params) | {"id": uuid.uuid4().hex}
    reply = coordinator.dispatch(sign_request(request, kid) if kid else request)
    if "error" in reply:
        raise CallError(reply["error"])
    return reply["result"]


def get_error_code(coordinator, sender, method, /, **params):
    """Returns the call's error code, or `None` if it succeeds."""
    try:
        call_method(coordinator, sender, method, **params)
    except CallError as error:
        return error.code
    return None


class SampleLog:
    """A log in which Ana signs her decisions and Ben does not."""

    def __init__(self, db, **options):
        self.db, self.options = Path(db), options
        self.target_args = ("--db", self.db, "--workspace", WORKSPACE)
        self.open()

    def open(self):
        self.coordinator = Coordinator(store=SqliteStore(self.db), **self.options)
        if WORKSPACE not in self.coordinator.workspaces:
            self.call(ANA, "participant.join", type="human", jwks={"keys": [derive_jwk("ana-1")]})
            self.call(BEN, "participant.join", type="human")
        self.gate = Gate(self.coordinator, workspace=WORKSPACE, agent=AGENT)

    def call(self, sender, method, /, **params):
        return call_method(self.coordinator, sender, method, **params)

    def request_payment(self, to):
        return self.gate.request({"amount": 500, "to": to}, kind="transfer")

    def pay(self, to):
        """Appends five entries: create, complete, approve, claim and settle."""
        review = self.request_payment(to)
        self.call(ANA, "decide.approve", task_id=review.task_id, kid="ana-1")
        review.run(lambda payment: f"paid {payment['to']}")
        return review.task_id

    def get_checkpoint(self):
        return self.call(BEN, "audit.checkpoint")

    def export_lines(self):
        return [json.loads(line) for line in self.call(BEN, "audit.export")["lines"].splitlines()]

    def prove(self, task_id, *arguments):
        return json.loads(run_chap("prove", task_id, *self.target_args, *arguments).stdout)

    @property
    def key_file(self):
        return Path(f"{self.db}.key")

    def copy(self, db):
        """Returns an independent store with the same log and checkpoint key."""
        with closing(sqlite3.connect(self.db)) as source, closing(sqlite3.connect(db)) as copy:
            source.backup(copy)
        self.get_checkpoint()
        Path(f"{db}.key").write_bytes(self.key_file.read_bytes())
        return SampleLog(db, **self.options)


def write_jsonl(path, *values):
    path.write_text("".join(json.dumps(value) + "\n" for value in values))
    return path


def encode_base64(data):
    return base64.b64encode(data).decode()


def compute_link(entry):
    hash_input = canonicalize(entry["envelope"]) + entry["prev_hash"].encode()
    return "sha256:" + hashlib.sha256(hash_input).hexdigest()


def encode_leaf(entry):
    covered_fields = {"arrived": entry["arrived"], "assigned": entry.get("assigned", {})}
    return canonicalize(covered_fields | {"link": compute_link(entry), "seq": entry["seq"]})


def compute_root(entries):
    return encode_base64(
        bytes.fromhex(merkle.merkle_root([encode_leaf(entry).hex() for entry in entries]))
    )


def sign_note(origin, size, tree_root, key_file):
    seed = base64.urlsafe_b64decode(json.loads(key_file.read_text())["d"] + "=")
    key, body = Ed25519PrivateKey.from_private_bytes(seed), f"{origin}\n{size}\n{tree_root}\n"
    key_identity = origin.encode() + b"\n\x01" + key.public_key().public_bytes_raw()
    signature = hashlib.sha256(key_identity).digest()[:4] + key.sign(body.encode())
    return f"{body}\n— {origin} {encode_base64(signature)}\n"


def relink_export(header, entries, key_file=None):
    """Recomputes an export's chain, and re-signs its checkpoint if `key_file` is given."""
    head, relinked_entries = "sha256:" + "0" * 64, []
    for seq, entry in enumerate(entries):
        relinked_entries.append(entry | {"seq": seq, "prev_hash": head})
        head = compute_link(relinked_entries[-1])
    header = header | {"entries": len(relinked_entries), "chain_head": head}
    if key_file:
        origin = header["checkpoint"].split("\n")[0]
        header["checkpoint"] = sign_note(
            origin, len(relinked_entries), compute_root(relinked_entries), key_file
        )
    return [header, *relinked_entries]

"""scitt-cose parses our statements and issues the receipts, inside a mock HTTP service."""

import base64
import hashlib
import json

import cbor2
import jwt
import pytest
from chap_coordinator import Coordinator
from conformance.wire import WORKSPACE, canonicalize
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519
from proof.sample_log import ANA, BEN, call_method, encode_base64, get_error_code
from proof.services import MockService
from scitt_cose import build_receipt, parse_signed_statement
from support.server import Server

PROFILES = ["core/1.0", "review/1.0", "audit-scitt/1.0"]
KEY_GENERATORS = {
    "EdDSA": ed25519.Ed25519PrivateKey.generate,
    "ES256": lambda: ec.generate_private_key(ec.SECP256R1()),
}


class MockTransparencyService(MockService):
    def __init__(self, alg="EdDSA", hashes_leaves=False, redirects=False, status=None):
        self.alg, self.hashes_leaves, self.redirects, self.status = (
            alg,
            hashes_leaves,
            redirects,
            status,
        )
        self.key, self.tree, self.tokens = KEY_GENERATORS[alg](), ["00", "01"], set()
        algorithm = jwt.get_algorithm_by_name(alg)
        self.public_key = algorithm.to_jwk(self.key.public_key(), as_dict=True)

    def handle_request(self, request, body):
        self.tokens.add(request.headers["Authorization"])
        if self.status:
            return self.status, {}, b"no"
        if request.command == "POST":
            assert (request.path, request.headers["Content-Type"]) == (
                "/entries",
                "application/cose",
            )
            self.tree.append((hashlib.sha256(body).digest() if self.hashes_leaves else body).hex())
            if self.redirects:
                return 303, {"Location": "/entries/latest"}, b""
        private_key_pem = self.key.private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.PKCS8,
            serialization.NoEncryption(),
        )
        receipt = build_receipt(
            leaf_entry_hex=self.tree[-1],
            leaf_index=len(self.tree) - 1,
            tree_entries_hex=self.tree,
            alg=self.alg,
            log_private_key_pem=private_key_pem,
        )
        return 201 if request.command == "POST" else 200, {}, receipt


def create_coordinator(service=None, **settings):
    scitt = service and {"url": service.url, "public_key": service.public_key, **settings}
    coordinator = Coordinator(default_profiles=PROFILES, scitt=scitt)
    for person in (ANA, BEN):
        call_method(coordinator, person, "participant.join", type="human")
    return coordinator


def get_log_key_pem(coordinator):
    encoded = call_method(coordinator, ANA, "audit.checkpoint")["verifier_key"].split("+", 2)[2]
    key = ed25519.Ed25519PublicKey.from_public_bytes(base64.b64decode(encoded)[1:])
    return key.public_bytes(
        serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo
    )


def test_statements_are_cose_signed_with_log_key():
    coordinator = create_coordinator()
    statements = call_method(coordinator, ANA, "audit.submit_to_scitt")["statements"]
    entries = call_method(coordinator, ANA, "audit.read")["entries"]
    for statement, entry in zip(statements, entries, strict=True):
        cose = base64.b64decode(statement["cose_sign1"])
        parsed = parse_signed_statement(cose, public_key_pem=get_log_key_pem(coordinator))
        assert parsed["signature_verified"] is True
        assert (parsed["subject"], parsed["payload"]) == (
            WORKSPACE,
            canonicalize(entry["envelope"]),
        )
        assert parsed["issuer"] == statement["protected"]["iss"]
        parsed_with_other_key = parse_signed_statement(
            cose, public_key_pem=get_log_key_pem(create_coordinator())
        )
        assert parsed_with_other_key["signature_verified"] is False


@pytest.mark.parametrize(
    "service_options", [{}, {"alg": "ES256"}, {"hashes_leaves": True}, {"redirects": True}], ids=str
)
def test_each_entry_gets_verifiable_receipt(service_options):
    with MockTransparencyService(**service_options) as service:
        coordinator = create_coordinator(service, token="letmein")
        receipts = call_method(coordinator, ANA, "audit.submit_to_scitt")["receipts"]
    assert [record["seq"] for record in receipts] == list(range(len(service.tree) - 2)) != []
    assert service.tokens == {"Bearer letmein"}
    assert "letmein" not in repr(coordinator.options)
    for record in receipts:
        assert call_method(coordinator, ANA, "audit.verify_receipt", receipt=record["receipt"])[
            "verified"
        ]


def alter_receipt(receipt, index, mutation):
    parts = list(cbor2.loads(base64.b64decode(receipt)).value)
    parts[index] = mutation(parts[index])
    return encode_base64(cbor2.dumps(cbor2.CBORTag(18, parts)))


def test_receipt_is_bound_to_statement_and_service():
    with MockTransparencyService() as service, MockTransparencyService() as other:
        coordinator, other_coordinator = create_coordinator(service), create_coordinator(other)
        receipts = call_method(coordinator, ANA, "audit.submit_to_scitt")["receipts"]
    first, second = (record["receipt"] for record in receipts[:2])
    assert get_error_code(other_coordinator, ANA, "audit.verify_receipt", receipt=first) == -32082
    for mutation in (
        {"statement": second["statement"]},
        {"receipt": alter_receipt(first["receipt"], 1, lambda proofs: {})},
        {"receipt": alter_receipt(first["receipt"], 2, lambda payload: bytes(32))},
        {"receipt": alter_receipt(first["receipt"], 3, lambda signature: signature[::-1])},
        {"receipt": first["receipt"][:40]},
        {"receipt": None},
    ):
        assert (
            get_error_code(coordinator, ANA, "audit.verify_receipt", receipt=first | mutation)
            == -32082
        )


@pytest.mark.parametrize(("status", "code"), [(400, -32081), (503, -32080), (201, -32080)])
def test_service_failure_is_reported(status, code):
    with MockTransparencyService(status=status) as service:
        assert get_error_code(create_coordinator(service), ANA, "audit.submit_to_scitt") == code


def test_server_submits_with_scitt_options(tmp_path):
    with MockTransparencyService() as service:
        (tmp_path / "service.jwk").write_text(json.dumps(service.public_key))
        options = "--scitt-url", service.url, "--scitt-key", tmp_path / "service.jwk"
        with Server(tmp_path / "chap.db", *options, env={"CHAP_SCITT_TOKEN": "letmein"}) as server:
            admin = server.add_member(ANA, "--role", "admin")
            admin.call("workspace.set_profiles", profiles=PROFILES)
            record = admin.call("audit.submit_to_scitt")["receipts"][-1]
            assert admin.call("audit.verify_receipt", receipt=record["receipt"])["verified"]
    assert service.tokens == {"Bearer letmein"}

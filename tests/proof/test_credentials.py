"""Verifiable credentials as JWTs, which PyJWT signs."""

import time

import base58
import jwt
import pytest
from chap_coordinator import Coordinator, SqliteStore
from conformance.wire import WORKSPACE, derive_jwk, derive_private_key
from proof.sample_log import ANA, BEN, call_method, get_error_code
from support import run_chap
from support.server import Server

AUDIENCE = "chap.example.org"
INVALID_PRESENTATION, HOLDER_MISMATCH = -32410, -32411


def build_did(name):
    key = b"\xed\x01" + derive_private_key(name).public_key().public_bytes_raw()
    return "did:key:z" + base58.b58encode(key).decode()


def sign_jwt(signer, claims):
    claims = {"iss": build_did(signer), **claims}
    present_claims = {name: value for name, value in claims.items() if value is not None}
    return jwt.encode(present_claims, derive_private_key(signer), "EdDSA")


def build_credential(issuer="employer", holder="ana", uri=ANA, body=None, **claims):
    subject = {"id": build_did(holder), "chap_participant_uri": uri}
    return sign_jwt(issuer, {"vc": {"credentialSubject": subject, **(body or {})}, **claims})


def build_presentation(*credentials, holder="ana", **claims):
    vp_claim = {"verifiableCredential": list(credentials)}
    return {
        "jwt": sign_jwt(
            holder, {"aud": AUDIENCE, "exp": time.time() + 3600, "vp": vp_claim} | claims
        )
    }


@pytest.fixture
def coordinator(tmp_path):
    return Coordinator(
        store=SqliteStore(tmp_path / "chap.db"),
        default_profiles=["core/1.0", "review/1.0", "identity-vc/1.0"],
        credentials={"trusted_issuers": [build_did("employer")], "audience": AUDIENCE},
    )


def try_join(coordinator, presentation, uri=ANA, **params):
    params = {"type": "human", "vc_presentation": presentation, **params}
    return get_error_code(coordinator, uri, "participant.join", **params)


def test_credential_admits_holder_and_registers_key(coordinator, tmp_path):
    presentation = build_presentation(build_credential(issuer="stranger"), build_credential())
    assert try_join(coordinator, presentation) is None
    member = coordinator.workspaces[WORKSPACE].members[ANA]
    assert (member.vc_holder, [key.jwk["x"] for key in member.keys]) == (
        build_did("ana"),
        [derive_jwk("ana")["x"]],
    )
    assert presentation["jwt"] not in str(call_method(coordinator, ANA, "audit.read"))
    run_chap("verify", "--db", tmp_path / "chap.db")


def test_data_model_2_enveloped_forms_are_accepted(coordinator):
    subject = {"id": build_did("ana"), "chap_participant_uri": ANA}
    credential_jwt = sign_jwt(
        "employer", {"credentialSubject": subject, "validUntil": "2999-01-01T00:00:00Z"}
    )
    vp_claim = {"verifiableCredential": [{"id": f"data:application/vc+jwt,{credential_jwt}"}]}
    presentation_jwt = sign_jwt("ana", {"aud": AUDIENCE, "exp": int(time.time()) + 60, **vp_claim})
    assert try_join(coordinator, {"id": f"data:application/vp+jwt,{presentation_jwt}"}) is None


INVALID_PRESENTATIONS = {
    "untrusted issuer": build_presentation(build_credential(issuer="stranger")),
    "forged issuer": build_presentation(
        build_credential(issuer="stranger", iss=build_did("employer"))
    ),
    "stolen credential": build_presentation(build_credential(), holder="mallory"),
    "forged holder": build_presentation(build_credential(), holder="mallory", iss=build_did("ana")),
    "another audience": build_presentation(build_credential(), aud="elsewhere"),
    "no audience": build_presentation(build_credential(), aud=None),
    "expired": build_presentation(build_credential(), exp=1000),
    "never expiring": build_presentation(build_credential(), exp=None),
    "expired credential": build_presentation(build_credential(exp=1000)),
    "past expirationDate": build_presentation(
        build_credential(body={"expirationDate": "2020-01-01T00:00:00Z"})
    ),
    "malformed validUntil": build_presentation(build_credential(body={"validUntil": "soon"})),
    "future credential": build_presentation(
        build_credential(body={"validFrom": "2999-01-01T00:00:00Z"})
    ),
    "revocable credential": build_presentation(
        build_credential(body={"credentialStatus": {"id": "list"}})
    ),
    "credential without a URI": build_presentation(build_credential(uri=None)),
    "no credential": build_presentation(),
    "unsigned": {"jwt": jwt.encode({"iss": build_did("ana"), "aud": AUDIENCE}, None, "none")},
    "no JWT": {"holder": build_did("ana")},
}


@pytest.mark.parametrize("presentation", INVALID_PRESENTATIONS.values(), ids=INVALID_PRESENTATIONS)
def test_invalid_presentation_is_rejected(coordinator, presentation):
    assert try_join(coordinator, presentation) == INVALID_PRESENTATION


def test_human_join_requires_presentation(coordinator):
    assert (
        get_error_code(coordinator, ANA, "participant.join", type="human") == INVALID_PRESENTATION
    )


def test_presentation_is_bound_to_uri_key_and_holder(coordinator):
    presentation = build_presentation(build_credential())
    assert try_join(coordinator, presentation, uri=BEN) == HOLDER_MISMATCH
    assert (
        try_join(coordinator, presentation, jwks={"keys": [derive_jwk("mallory")]})
        == HOLDER_MISMATCH
    )
    assert try_join(coordinator, presentation) is None
    assert (
        try_join(coordinator, build_presentation(build_credential(holder="eve"), holder="eve"))
        == HOLDER_MISMATCH
    )


def test_server_verifies_presentations_with_vc_options(tmp_path):
    options = "--vc-issuer", build_did("employer"), "--vc-audience", AUDIENCE
    with Server(tmp_path / "chap.db", *options, "--dangerously-disable-authentication") as server:

        def send_join(presentation):
            params = {
                "workspace": "w",
                "from": ANA,
                "type": "human",
                "vc_presentation": presentation,
            }
            request = {"jsonrpc": "2.0", "id": 1, "method": "participant.join", "params": params}
            return server.request("POST", "/chap", request).json

        assert (
            send_join(INVALID_PRESENTATIONS["untrusted issuer"])["error"]["code"]
            == INVALID_PRESENTATION
        )
        assert send_join(build_presentation(build_credential()))["result"]["joined"]

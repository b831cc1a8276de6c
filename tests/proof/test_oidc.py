"""Joining with an ID token from a real provider."""

import base64
import hashlib
import time

import jwt
import pytest
from chap_coordinator import Coordinator, Gate, SqliteStore
from conformance.wire import WORKSPACE, canonicalize, derive_jwk
from proof.openid import CLIENT_ID, OidcProvider, build_account, build_human_uri, create_http_client
from proof.sample_log import AGENT, call_method, get_error_code
from support import run_chap
from support.server import wait_until

STEP_UP_REQUIRED, INVALID_TOKEN, IDENTITY_MISMATCH = -32402, -32403, -32404
ADMIN, ANA, BEN = "service:admin", build_human_uri("ana"), build_human_uri("ben")
PROFILES = ["core/1.0", "review/1.0", "control/1.0", "identity-oidc/1.0"]


class OidcWorkspace:
    def __init__(self, db, issuer, options=None, **settings):
        oidc = {"issuer": issuer, "audience": CLIENT_ID}
        self.coordinator = Coordinator(store=SqliteStore(db), oidc=oidc, **(options or {}))
        call_method(self.coordinator, ADMIN, "workspace.create", profiles=PROFILES, **settings)
        call_method(self.coordinator, ADMIN, "participant.join", type="service", role="admin")

    def get_error_code(self, sender, method, **params):
        return get_error_code(self.coordinator, sender, method, **params)

    def try_join(self, uri, token, **params):
        return self.get_error_code(
            uri, "participant.join", type="human", oidc_token=token, **params
        )

    def get_member(self, uri):
        return self.coordinator.workspaces[WORKSPACE].members[uri]


@pytest.fixture
def create_workspace(provider, tmp_path):
    provider.configure()
    yield lambda **settings: OidcWorkspace(tmp_path / "chap.db", provider.issuer, **settings)
    # Every test's log must replay without access to the provider.
    run_chap("verify", "--db", tmp_path / "chap.db")


@pytest.fixture
def workspace(create_workspace):
    return create_workspace()


@pytest.mark.parametrize("alg", ["RS256", "ES256", "EdDSA"])
def test_token_admits_subject_and_is_not_logged(provider, workspace, alg):
    provider.configure(alg=alg)
    token = provider.get_id_token(build_account("ana"))
    assert workspace.try_join(ANA, token) is None
    assert workspace.get_member(ANA).oidc_sub == "id-ana"
    assert token.split(".")[2] not in str(call_method(workspace.coordinator, ANA, "audit.read"))


def test_join_requires_token_that_matches_uri(provider, workspace):
    assert workspace.get_error_code(ANA, "participant.join", type="human") == INVALID_TOKEN
    assert workspace.try_join(BEN, provider.get_id_token(build_account("ana"))) == IDENTITY_MISMATCH
    assert (
        workspace.try_join(ANA, provider.get_id_token(build_account("ana", email_verified=False)))
        == IDENTITY_MISMATCH
    )
    token_with_uri = provider.get_id_token(build_account("ana", chap_participant_uri="human:ana"))
    assert (
        workspace.try_join(ANA, token_with_uri),
        workspace.try_join("human:ana", token_with_uri),
    ) == (IDENTITY_MISMATCH, None)


def test_reassigned_email_address_gives_no_access(provider, workspace):
    assert workspace.try_join(ANA, provider.get_id_token(build_account("ana"))) is None
    assert (
        workspace.try_join(ANA, provider.get_id_token(build_account("ana", sub="id-newcomer")))
        == IDENTITY_MISMATCH
    )


def test_invitation_can_bind_subject(provider, workspace):
    call_method(
        workspace.coordinator, ADMIN, "workspace.invite", uri="human:ana", oidc_sub="id-ana"
    )
    assert (
        workspace.try_join("human:ana", provider.get_id_token(build_account("ben")))
        == IDENTITY_MISMATCH
    )
    assert workspace.try_join("human:ana", provider.get_id_token(build_account("ana"))) is None


def test_token_for_another_client_is_rejected(provider, workspace):
    assert (
        workspace.try_join(ANA, provider.get_id_token(build_account("ana"), client="another"))
        == INVALID_TOKEN
    )


def test_token_from_another_issuer_is_rejected(workspace):
    with OidcProvider() as other:
        assert workspace.try_join(ANA, other.get_id_token(build_account("ana"))) == INVALID_TOKEN


def test_issuer_mismatch_in_discovery_is_rejected(provider, tmp_path):
    provider.configure()
    workspace = OidcWorkspace(tmp_path / "chap.db", provider.issuer + "/")
    assert workspace.try_join(ANA, provider.get_id_token(build_account("ana"))) == INVALID_TOKEN


@pytest.mark.parametrize(
    "claims", [{"exp": 1000}, {"nbf": 2**32}, {"iss": "http://127.0.0.1"}, {"aud": ["x"]}], ids=str
)
def test_signed_token_with_invalid_claim_is_rejected(provider, workspace, claims):
    valid_claims = jwt.decode(
        provider.get_id_token(build_account("ana")), options={"verify_signature": False}
    )
    assert workspace.try_join(ANA, provider.sign_claims(valid_claims | claims)) == INVALID_TOKEN
    assert workspace.try_join(ANA, provider.sign_claims(valid_claims)) is None


def test_forged_token_is_rejected(provider, workspace):
    ana_token, ben_token = (provider.get_id_token(build_account(name)) for name in ("ana", "ben"))
    claims = jwt.decode(ana_token, options={"verify_signature": False})
    kid = {"kid": jwt.get_unverified_header(ana_token)["kid"]}
    with create_http_client() as http:
        public_modulus = http.get(f"{provider.issuer}/jwks").json()["keys"][0]["n"]
    for forged in (
        f"{ana_token.rpartition('.')[0]}.{ben_token.rpartition('.')[2]}",
        jwt.encode(claims, None, "none", kid),
        jwt.encode(claims, public_modulus, "HS256", kid),
        "hello",
    ):
        assert workspace.try_join(ANA, forged) == INVALID_TOKEN


def test_rotated_provider_keys_replace_old_keys(provider, workspace):
    old_token = provider.get_id_token(build_account("ana"))
    assert workspace.try_join(ANA, old_token) is None
    provider.configure(rotate=True)
    new_token = provider.get_id_token(build_account("ana"))
    wait_until(lambda: workspace.try_join(ANA, new_token) is None)
    assert workspace.try_join(ANA, old_token) == INVALID_TOKEN


def compute_thumbprint(key):
    required_members = canonicalize({name: key[name] for name in ("crv", "kty", "x")})
    return base64.urlsafe_b64encode(hashlib.sha256(required_members).digest()).decode().rstrip("=")


@pytest.mark.parametrize("binding", ["cnf", "nonce"])
def test_token_binds_exactly_one_key(provider, workspace, binding):
    if binding == "cnf":
        token = provider.get_id_token(build_account("ana", cnf={"jwk": derive_jwk("ana")}))
    else:
        token = provider.get_id_token(
            build_account("ana"), nonce=compute_thumbprint(derive_jwk("ana"))
        )
    attacker_jwks = {"keys": [derive_jwk("thief") | {"kid": "ana"}]}
    assert workspace.try_join(ANA, token, jwks=attacker_jwks) == IDENTITY_MISMATCH
    assert (
        workspace.try_join(ANA, token, jwks={"keys": [derive_jwk("thief"), derive_jwk("ana")]})
        is None
    )
    assert workspace.try_join(ANA, token, jwks=attacker_jwks) is not None
    assert [key.jwk for key in workspace.get_member(ANA).keys] == [derive_jwk("ana")]
    assert workspace.get_error_code(ANA, "participant.leave", kid="thief") == -32071
    assert workspace.get_error_code(ANA, "participant.leave", kid="ana") is None


def test_privileged_call_requires_recent_and_strong_authentication(provider, create_workspace):
    workspace = create_workspace(options={"enforce_step_up": True}, min_acr="mfa")
    for age, acr, code in (
        (400, "mfa", STEP_UP_REQUIRED),
        (0, "password", STEP_UP_REQUIRED),
        (0, "mfa", None),
    ):
        account = build_account("ana", acr=acr, auth_time=int(time.time()) - age)
        assert workspace.try_join(ANA, provider.get_id_token(account)) is None
        assert workspace.get_error_code(ANA, "control.snapshot") == code


def test_issuer_groups_select_reviewers(provider, workspace):
    def sign_in(name, *groups):
        assert (
            workspace.try_join(
                build_human_uri(name), provider.get_id_token(build_account(name, groups=groups))
            )
            is None
        )

    def may_approve(uri):
        task_id = gate.request({"amount": 500}, kind="transfer").task_id
        return workspace.get_error_code(uri, "decide.approve", task_id=task_id) is None

    rule = {"kind": "transfer", "reviewers": ["group:treasury"]}
    policy = {"groups": {"treasury": ["idp:finance"]}, "rules": [rule]}
    call_method(workspace.coordinator, ADMIN, "workspace.set_policy", policy=policy)
    gate = Gate(workspace.coordinator, workspace=WORKSPACE, agent=AGENT)
    sign_in("ana", "finance")
    sign_in("ben", "sales")
    assert (may_approve(ANA), may_approve(BEN)) == (True, False)
    sign_in("ana")
    sign_in("ben", "sales", "finance")
    assert (may_approve(ANA), may_approve(BEN)) == (False, True)


def test_unknown_oidc_option_is_reported():
    with pytest.raises(ValueError, match="oidc"):
        Coordinator(oidc={"issuer": "http://127.0.0.1", "client_id": CLIENT_ID})

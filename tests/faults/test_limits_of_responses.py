"""A server under resource limits, and loopback services that send it oversized responses."""

import contextlib
import json

import pytest
from conformance.wire import derive_jwk
from faults.resource_limits import MEMORY_LIMIT, MIB
from proof.services import MockService, Witness
from server.helpers import open_review, read_metric
from support.server import wait_until


class PaddedProvider(MockService):
    """Serves documents left-padded to `size` bytes, so that truncation makes them invalid."""

    def __init__(self, size):
        self.size = size

    def handle_request(self, request, body):
        url_fields = ("issuer", "jwks_uri", "authorization_endpoint", "token_endpoint")
        document = dict.fromkeys(url_fields, self.url) | {"keys": []}
        return 200, {}, json.dumps(document).encode().rjust(self.size)


class FloodingService(MockService):
    """Responds with twice the memory limit, unless the client disconnects."""

    has_ended = False

    def handle_request(self, request, body):
        with contextlib.suppress(OSError):
            request.send_response(200)
            request.end_headers()
            for _ in range(2 * MEMORY_LIMIT // MIB):
                request.wfile.write(bytes(MIB))
        self.has_ended = True


def start_login(limited_server, provider):
    limited_server.restart("--oidc-issuer", provider.url, "--oidc-client-id", "chap")
    return limited_server.server.request("GET", "/auth/login")


@pytest.mark.parametrize(("size", "is_read"), [(4 * MIB, True), (4 * MIB + 1, False)])
def test_provider_document_limit_is_4_mib(limited_server, size, is_read):
    with PaddedProvider(size) as provider:
        response = start_login(limited_server, provider)
    assert response.headers.get("Location", "").startswith(provider.url) == is_read


def test_oversized_provider_response_is_aborted(limited_server):
    with FloodingService() as provider:
        assert provider.url not in start_login(limited_server, provider).headers.get("Location", "")
        assert wait_until(lambda: provider.has_ended)


def test_oversized_scitt_response_is_aborted(limited_server, tmp_path):
    (tmp_path / "key").write_text(json.dumps(derive_jwk("service")))
    with FloodingService() as service:
        limited_server.restart("--scitt-url", service.url, "--scitt-key", str(tmp_path / "key"))
        response = limited_server.admin.send(
            "audit.submit_to_scitt", range={"from_seq": 0, "to_seq": 1}
        )
        wait_until(lambda: service.has_ended)
    assert response.json["error"]["code"] == -32080


def test_oversized_witness_response_is_aborted(limited_server, tmp_path):
    with (
        Witness(tmp_path / "witness", limited_server.get_log_key()) as real_witness,
        FloodingService() as witness,
    ):
        limited_server.restart("--witness", f"{real_witness.key}@{witness.url}")
        assert wait_until(lambda: "failed to anchor" in limited_server.server.stderr)


def test_oversized_timestamp_response_is_aborted(limited_server):
    with FloodingService() as authority:
        limited_server.restart("--tsa", authority.url)
        assert wait_until(lambda: "larger than 4 MiB" in limited_server.server.stderr)


def test_oversized_webhook_response_counts_as_delivered(limited_server):
    limited_server.server.env |= {"CHAP_WEBHOOK_SECRET": "whsec_" + "A" * 32}
    with FloodingService() as receiver:
        limited_server.restart("--webhook", receiver.url)
        open_review(limited_server.payer)
        wait_until(lambda: receiver.has_ended)
    assert read_metric(limited_server.server, "chap_webhook_failures_total") == 0

"""RFC 3161, with `openssl ts` as the authority and as a second verifier."""

import base64
import re
import subprocess

import pytest
from chap_coordinator.proof import verify
from proof.sample_log import encode_base64, write_jsonl
from proof.services import MockService
from support import find_program, run_chap
from support.server import Server, wait_until

P256 = "ec -pkeyopt ec_paramgen_curve:P-256"
OPENSSL_CONFIG = """
[tsa]
default_tsa = authority
[authority]
serial = serial
signer_digest = {digest}
clock_precision_digits = {fraction_digits}
default_policy = 1.2.3.4.1
digests = sha256, sha384, sha512
ess_cert_id_alg = sha256
[stamping]
basicConstraints = CA:false
keyUsage = critical, digitalSignature
extendedKeyUsage = critical, timeStamping
"""


class TimestampAuthority(MockService):
    def __init__(self, directory, key=P256, digest="sha256", fraction_digits=0):
        self.directory = directory
        directory.mkdir()
        (directory / "tsa.cnf").write_text(
            OPENSSL_CONFIG.format(digest=digest, fraction_digits=fraction_digits)
        )
        self.run_openssl(
            f"req -x509 -newkey {key} -nodes -subj /CN=root -keyout root.key -out root.pem"
        )
        self.run_openssl(f"req -newkey {key} -nodes -subj /CN=tsa -keyout tsa.key -out tsa.csr")
        issued = self.run_openssl(
            "x509 -req -in tsa.csr -CA root.pem -CAkey root.key -out tsa.pem"
            " -extfile tsa.cnf -extensions stamping"
        )
        assert issued.returncode == 0, issued.stderr
        self.chain = (directory / "tsa.pem").read_text() + (directory / "root.pem").read_text()

    def run_openssl(self, arguments):
        command = [find_program("openssl"), *arguments.split()]
        return subprocess.run(command, cwd=self.directory, capture_output=True)

    def handle_request(self, request, body):
        (self.directory / "query").write_bytes(body)
        reply = self.run_openssl(
            "ts -reply -config tsa.cnf -queryfile query -signer tsa.pem -inkey tsa.key"
        )
        return 200, {"Content-Type": "application/timestamp-reply"}, reply.stdout

    def is_valid_timestamp(self, reply, text):
        (self.directory / "reply").write_bytes(base64.b64decode(reply))
        (self.directory / "data").write_text(text)
        arguments = "ts -verify -in reply -data data -CAfile root.pem -untrusted tsa.pem"
        return self.run_openssl(arguments).returncode == 0


def obtain_timestamp(sample_log, authority):
    with authority, Server(sample_log.db, "--tsa", authority.url) as server:
        wait_until(
            lambda: sample_log.get_checkpoint()["anchors"] or "failed to anchor" in server.stderr
        )
        assert sample_log.get_checkpoint()["anchors"], server.stderr
    return sample_log.get_checkpoint()["anchors"][0]


@pytest.mark.parametrize(
    ("key", "settings"),
    [
        (P256, {}),
        ("ec -pkeyopt ec_paramgen_curve:P-384", {"digest": "sha512"}),
        ("rsa:2048", {"digest": "sha384", "fraction_digits": 6}),
    ],
)
def test_timestamp_verifies_with_openssl_and_chap(sample_log, tmp_path, key, settings):
    authority = TimestampAuthority(tmp_path / "tsa", key, **settings)
    anchor = obtain_timestamp(sample_log, authority)
    body = anchor["checkpoint"].partition("\n\n")[0] + "\n"
    assert authority.is_valid_timestamp(anchor["timestamp"], body)
    assert not authority.is_valid_timestamp(anchor["timestamp"], body + "more\n")

    sample_log.pay("acct-later")
    (tmp_path / "chain.pem").write_text(authority.chain)
    export = write_jsonl(tmp_path / "log.jsonl", *sample_log.export_lines())
    bundle = write_jsonl(tmp_path / "proof.json", sample_log.prove(sample_log.task_ids[0]))
    for source in ([export], [bundle], sample_log.target_args):
        output = run_chap("verify", *source, "--tsa-cert", tmp_path / "chain.pem").stdout
        assert f"the first {anchor['size']} entries existed by {anchor['at'][:4]}" in output


def test_timestamp_is_bound_to_authority_and_checkpoint(sample_log, tmp_path):
    def get_error(chain, **overrides):
        header, *entries = sample_log.export_lines()
        export = write_jsonl(
            tmp_path / "log.jsonl", header | {"anchors": [anchor | overrides]}, *entries
        )
        return verify(export, timestamp_authority=chain).error

    authority, same_name_authority = (
        TimestampAuthority(tmp_path / "ours"),
        TimestampAuthority(tmp_path / "namesake"),
    )
    anchor = obtain_timestamp(sample_log, authority)
    sample_log.pay("acct-later")
    token = base64.b64decode(anchor["timestamp"])
    backdated = re.sub(rb"(?<=\x18\x0f)\d{4}", b"2020", token, count=1)
    assert backdated != token
    assert get_error(authority.chain) is None
    assert "no PEM certificate" in get_error("hello")
    for failure in (
        get_error(same_name_authority.chain),
        get_error(authority.chain, checkpoint=sample_log.get_checkpoint()["checkpoint"]),
        get_error(authority.chain, timestamp=encode_base64(token[:-1] + bytes([token[-1] ^ 1]))),
        get_error(authority.chain, timestamp=encode_base64(token[:40])),
        get_error(authority.chain, timestamp=None),
        get_error(authority.chain, timestamp=encode_base64(backdated)),
        get_error(
            (authority.directory / "tsa.pem").read_text()
            + (same_name_authority.directory / "root.pem").read_text()
        ),
    ):
        assert "no timestamp from that authority" in failure

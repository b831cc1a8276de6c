import json
import re

from chap_coordinator import Coordinator, Gate
from proof.openid import build_account, build_human_uri, create_http_client, parse_query
from support.doc_examples import DocExampleRunner, list_code_blocks
from support.server import WORKSPACE, wait_until


def test_proof_and_witness_examples_run(tmp_path):
    (session,) = list_code_blocks("docs/proofs.md", "text")
    witness_command, serve_command, *verify_commands = re.findall(r"(?m)^\w+\$ +(.*)", session)
    with DocExampleRunner(tmp_path) as runner:
        assert "The checkpoint that you kept covers" in runner.run_page("docs/proofs.md")
        witness_command = witness_command.replace("LOG_KEY", '"$(chap key show --db chap.db)"')
        witness_command = witness_command.replace("0.0.0.0:8791", "127.0.0.1:0")
        witness = runner.enter_context(runner.start("sh", f"exec {witness_command}"))
        runner.callback(witness.kill)
        witness.stdout.readline()
        key, _, url = witness.stdout.readline().split()[-1].rpartition("@")

        def run_line(line):
            line = line.replace("http://auditor.example.org:8791", url)
            return runner.run("sh", line.replace("WITNESS_KEY", key))

        run_line(f"{serve_command} --checkpoint-every 1")
        wait_until(
            lambda: json.loads(run_line("chap checkpoint --db chap.db --json")).get("anchors")
        )
        assert "cosigned" in run_line("\n".join(verify_commands))


def test_signed_decision_and_admin_sign_in_examples_run(provider, tmp_path):
    (serve_command,) = list_code_blocks("docs/identity.md", "text")
    with DocExampleRunner(tmp_path) as runner, create_http_client() as http:
        runner.run_page("docs/identity.md")
        runner.run("sh", serve_command.replace("https://login.example.org", provider.issuer))
        # Requests reach the server as a TLS proxy at the public URL would forward them.
        redirect = "https://chap.example.org/auth/callback"
        provider.configure(redirect=redirect)
        runner.callback(provider.configure)
        login_headers = runner.server.request("GET", "/auth/login").headers
        assert parse_query(login_headers["Location"])["redirect_uri"] == redirect
        callback_url = provider.authorise(http, login_headers["Location"], build_account("ana"))

        def get_with_cookies(path, previous_headers):
            cookie = "; ".join(
                header.split(";")[0] for header in previous_headers.get_all("Set-Cookie")
            )
            return runner.server.request("GET", path, headers={"Cookie": cookie})

        callback_response = get_with_cookies(
            callback_url.removeprefix("https://chap.example.org"), login_headers
        )
        identity = get_with_cookies("/api/me", callback_response.headers).json
        assert (identity["uri"], identity["role"]) == (build_human_uri("ana"), "admin")


def test_example_policy_takes_reviewers_from_provider_group(provider):
    coordinator = Coordinator(oidc={"issuer": provider.issuer, "audience": "chap"})
    api, admin = coordinator.api, {"workspace": WORKSPACE, "from": "service:admin"}
    api.participant.join(admin, type="service", role="admin")
    for name, group in [("ana", "finance"), ("ben", "finance"), ("cy", "sales")]:
        token = provider.get_id_token(build_account(name, groups=[group]))
        api.participant.join(
            admin | {"from": build_human_uri(name)}, type="human", oidc_token=token
        )
    (policy,) = list_code_blocks("docs/identity.md", "json")
    api.workspace.set_policy(admin, policy=json.loads(policy))
    requested_review = Gate(coordinator, workspace=WORKSPACE, agent="agent:payer").request(
        1, kind="transfer"
    )
    review = api.task.describe(admin, task_id=requested_review.task_id)["review"]
    assert (review["requested_to"], review["rule"]) == (
        [build_human_uri("ana"), build_human_uri("ben")],
        "quorum:2",
    )

"""Server startup, monitoring and shutdown, and `chap demo`."""

import json
import re
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from chap_coordinator import connect
from server.helpers import (
    CONSOLE_HEADERS,
    PAYMENT,
    build_task_params,
    list_entries,
    open_review,
    read_metric,
    sign_in,
    wait_for_open_waits,
)
from support import CHAP, find_program, run_chap
from support.server import Endpoint, build_envelope, wait_until


def test_health_and_metrics_need_no_token_and_expose_no_identifiers(server, payer):
    assert server.request("GET", "/health").json == {"status": "ok"}
    payer.call("task.create", **build_task_params(payer))
    payer.send("task.create")
    payer.send("made.up")
    server.request("POST", "/chap", {})
    assert read_metric(server, "chap_calls_total", method="task.create", outcome="accepted") == 1
    assert read_metric(server, "chap_calls_total", method="task.create", outcome="refused") == 1
    assert read_metric(server, "chap_http_responses_total", status="401") == 1
    assert read_metric(server, "chap_http_request_seconds_count") >= 5
    text = server.request("GET", "/metrics").body.decode()
    assert not any(name in text for name in (payer.uri, payer.workspace, "made.up"))


def test_logs_are_json_lines_without_secrets_or_artefacts(start_server):
    server = start_server("--log-level", "trace")
    ana, payer = server.add_member("human:ana"), server.add_member("agent:payer")
    open_review(payer)
    cookie = sign_in(server, ana.token).headers["Set-Cookie"].split(";")[0]
    ana.request("GET", f"/api/log?q={PAYMENT['to']}")
    server.request("POST", "/chap", {}, token=payer.token + "x")
    server.stop()
    lines = [json.loads(line) for line in server.stderr.splitlines()]
    assert all({"timestamp", "level", "message"} <= set(line) for line in lines)
    assert {("/api/log", 200), ("/chap", 401)} <= {
        (line.get("path"), line.get("status")) for line in lines
    }
    for secret in (ana.token, payer.token, cookie, server.stdout.strip(), PAYMENT["to"]):
        assert secret.split(".")[-1] not in server.stderr


@pytest.mark.parametrize("stop_signal", [signal.SIGTERM, signal.SIGINT])
def test_shutdown_completes_in_flight_calls(server, payer, stop_signal):
    task_id, slow_connection = open_review(payer), server.open_connection()
    sender = {"workspace": payer.workspace, "from": payer.uri}
    body = json.dumps(build_envelope("task.create", **sender, **build_task_params(payer))).encode()
    headers = {"Authorization": f"Bearer {payer.token}", "Content-Length": len(body)}
    slow_connection.request("POST", "/chap", body[:10], headers)
    with ThreadPoolExecutor() as pool:
        wait_future = pool.submit(payer.call, "task.wait", task_id=task_id, timeout=50)
        wait_for_open_waits(server)
        server.process.send_signal(stop_signal)
        assert wait_future.result(20)["outcome"] == "pending"
    slow_connection.send(body[10:])
    assert "result" in json.load(slow_connection.getresponse())
    assert server.process.wait(20) == 0
    server.start()
    assert len(list_entries(payer, "task.create")) == 2


def test_port_in_use_is_reported(server):
    address = f"127.0.0.1:{server.port}"
    assert address in run_chap("serve", "--db", server.db, "--listen", address, status=1).stderr


def test_deadline_lapses_without_incoming_calls(server, payer):
    open_review(payer, expires_in=0.3)
    wait_until(lambda: "review_lapsed" in run_chap("export", "--db", server.db).stdout)


@pytest.fixture
def tls_files(tmp_path):
    certificate, key = tmp_path / "certificate.pem", tmp_path / "key.pem"
    request = (
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 -subj /CN=localhost "
        "-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE"
    )
    files = ["-out", certificate, "-keyout", key]
    subprocess.run(
        [find_program("openssl"), *request.split(), *files], check=True, capture_output=True
    )
    return certificate, key


def test_tls_is_served_and_client_verifies_certificate(start_server, tls_files, monkeypatch):
    certificate, key = tls_files
    server = start_server("--tls-cert", certificate, "--tls-key", key, certificate=certificate)
    ana, payer = server.add_member("human:ana"), server.add_member("agent:payer")
    assert server.url.startswith("https://")
    assert "; Secure" in sign_in(server, ana.token).headers["Set-Cookie"]
    untrusting_client = connect(server.url, token=ana.token, retry_for=0)
    error = untrusting_client.dispatch(build_envelope("task.list", workspace=ana.workspace))[
        "error"
    ]
    assert "certificate" in error["message"]
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    task_id = open_review(payer)
    inbox_result = run_chap("inbox", "--url", server.url, "--json", env={"CHAP_TOKEN": ana.token})
    assert task_id in inbox_result.stdout


def test_invalid_tls_key_fails_startup_and_preserves_bootstrap_link(
    start_server, tls_files, tmp_path
):
    files = ["--tls-cert", tls_files[0], "--tls-key", tls_files[0]]
    process_result = run_chap(
        "serve", "--db", tmp_path / "chap.db", "--listen", "127.0.0.1:0", *files, status=1
    )
    assert "certificate.pem" in process_result.stderr
    assert "#link=" in start_server().stdout


def test_demo_executes_reviewer_decisions(tmp_path):
    output_path = tmp_path / "printed"
    with output_path.open("w") as out:
        demo = subprocess.Popen([CHAP, "demo", "--no-browser"], stdout=out)

    def wait_for_output(pattern):
        return wait_until(lambda: re.search(pattern, output_path.read_text()))

    try:
        port, secret = wait_for_output(r":(\d+)/#link=(\S+)\n").groups()
        db, console = Path(wait_for_output(r"--db (\S+)\n")[1]), Endpoint(int(port))
        cookie = sign_in(console, secret).headers["Set-Cookie"].split(";")[0]
        headers = {"Cookie": cookie, **CONSOLE_HEADERS}
        identity = console.request("GET", "/api/me", headers=headers).json

        def call(method, **params):
            request = build_envelope(
                method, workspace=identity["workspace"], **{"from": identity["uri"]}, **params
            )
            return console.request("POST", "/chap", request, headers).json["result"]

        def list_task_ids_by_kind():
            return {
                task["kind"]: task["id"]
                for task in call("task.list", reviewer=identity["uri"])["tasks"]
            }

        tasks = list_task_ids_by_kind()
        assert set(tasks) == {"payment", "email", "code_change"}
        diff = [{"op": "replace", "path": "/amount", "value": 1234.5}]
        call("decide.override", task_id=tasks["payment"], diff=diff, rationale="two shipments")
        wait_for_output(r"(?s)\[payment\] Ran once, with your edit.*1234\.5")
        call("decide.reject", task_id=tasks["code_change"], comment="pays twice")
        wait_for_output(r"\[code_change\] Not approved.*pays twice")
        call("decide.reject", task_id=tasks["email"], comment="no refund", request_revision=True)
        call("decide.approve", task_id=wait_until(lambda: list_task_ids_by_kind().get("email")))
        wait_for_output(r"(?s)\[email\] Ran once, as proposed.*by express")
        run_chap("verify", "--db", db)
        demo.send_signal(signal.SIGINT)
        assert demo.wait(20) == 0
        assert not db.parent.exists()
    finally:
        demo.kill()
        demo.wait()

import base64
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from server.helpers import PAYMENT, build_task_params, open_review, read_metric
from standardwebhooks import Webhook, WebhookVerificationError
from support import run_chap
from support.doc_examples import DEFAULT_SERVER_URL, list_code_blocks
from support.server import wait_until

SECRET = "whsec_" + base64.b64encode(bytes(range(32))).decode()
SIGNING_ENV = {"CHAP_WEBHOOK_SECRET": SECRET}


class WebhookReceiver(ThreadingHTTPServer):
    """Responds to each delivery with `status`, while `responding` is set."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), DeliveryHandler)
        self.url = f"http://127.0.0.1:{self.server_port}/private-path"
        self.status, self.attempts, self.accepted = 204, [], []
        self.responding = threading.Event()
        self.responding.set()

    def wait_for_events(self, count):
        wait_until(lambda: len(self.accepted) >= count)
        return [Webhook(SECRET).verify(body, headers) for body, headers in self.accepted]


class DeliveryHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        delivery = self.rfile.read(int(self.headers["Content-Length"])), dict(self.headers)
        status = self.server.status
        self.server.attempts.append(delivery)
        if not self.server.responding.is_set():
            self.server.responding.wait()
            return
        if status < 300:
            self.server.accepted.append(delivery)
        self.send_response(status)
        self.send_header("Location", "/elsewhere")
        self.end_headers()

    def log_message(self, *arguments):
        pass


@pytest.fixture
def receiver():
    with WebhookReceiver() as receiver:
        threading.Thread(target=receiver.serve_forever, args=[0.01]).start()
        yield receiver
        receiver.responding.set()
        receiver.shutdown()


@pytest.fixture
def server(start_server, receiver):
    return start_server("--webhook", receiver.url, env=SIGNING_ENV)


def get_task_ids(events):
    return [event["data"]["task_id"] for event in events]


def test_opened_decided_and_expired_events_are_ordered_and_signed(receiver, ana, payer):
    unreviewed = payer.call("task.create", **build_task_params(payer, mode="production"))["task_id"]
    assert payer.call("task.complete", task_id=unreviewed, output=1)["state"] == "completed"
    decided = open_review(payer, reviewers=[ana.uri])
    payer.send("decide.approve", task_id=decided)
    ana.call("decide.approve", task_id=decided)
    expired = open_review(payer, expires_in=0.2)

    events = receiver.wait_for_events(4)
    kinds = [event["type"].removeprefix("review.") for event in events]
    assert kinds == ["opened", "decided", "opened", "expired"]
    assert get_task_ids(events) == [decided, decided, expired, expired]
    expected_data = {
        "by": ana.uri,
        "decision": "approve",
        "kind": "transfer",
        "reviewers": [ana.uri],
    }
    assert expected_data.items() <= events[1]["data"].items()
    assert PAYMENT["to"] not in json.dumps(events)
    assert len({headers["webhook-id"] for _, headers in receiver.accepted}) == 4
    body, headers = receiver.accepted[1]
    with pytest.raises(WebhookVerificationError):
        Webhook(SECRET).verify(body.replace(b"approve", b"reject"), headers)


def test_documented_sample_matches_actual_event(server, receiver, ana, payer):
    task_id = open_review(payer, reviewers=[ana.uri])
    ana.call("decide.approve", task_id=task_id)
    actual = receiver.wait_for_events(2)[1]
    (text,) = list_code_blocks("docs/server.md", "json")
    text = text.replace(DEFAULT_SERVER_URL, server.url).replace("human:ana@example.org", ana.uri)
    sample = json.loads(re.sub(r"tsk_\w+", task_id, text))
    sample["timestamp"], sample["data"]["seq"] = actual["timestamp"], actual["data"]["seq"]
    assert sample == actual


def test_opened_event_is_sent_once_per_round(receiver, admin, ana, payer):
    task_id = payer.call("task.create", **build_task_params(payer, review_required=True))["task_id"]
    payer.call("task.complete", task_id=task_id, output=PAYMENT)
    amendment = {"task_id": task_id, "artefact": PAYMENT, "to": [ana.uri]}
    assert admin.call("review.request", **amendment)["amended"]
    ana.call("decide.reject", task_id=task_id, comment="less", request_revision=True)
    payer.call("task.complete", task_id=task_id, output={"amount": 5})
    ana.call("abstain.declare", task_id=task_id, reason="not mine")
    decisions = [event["data"].get("decision", "opened") for event in receiver.wait_for_events(4)]
    assert decisions == ["opened", "reject", "opened", "abstain"]


def test_opened_event_is_sent_when_restored_review_reopens(server, receiver, ana, payer):
    task_id = open_review(payer)
    ana.call("decide.approve", task_id=task_id)
    run_chap("restore", "--in-place", "--db", server.db)
    payer.call("review.reopen", task_id=task_id)
    decisions = [event["data"].get("decision", "opened") for event in receiver.wait_for_events(3)]
    assert decisions == ["opened", "approve", "opened"]


@pytest.mark.parametrize("status", [500, 307])
def test_failed_delivery_is_retried_with_same_id(server, receiver, payer, status):
    receiver.status = status
    requested_ids = [open_review(payer), open_review(payer)]
    wait_until(lambda: read_metric(server, "chap_webhook_failures_total") >= 2)
    receiver.status = 200
    assert get_task_ids(receiver.wait_for_events(2)) == requested_ids
    assert len({headers["webhook-id"] for _, headers in receiver.attempts[:-1]}) == 1
    assert "webhook" in server.stderr
    assert "private-path" not in server.stderr and SECRET not in server.stderr


def test_kill_during_delivery_loses_no_event(server, receiver, ana, payer):
    receiver.responding.clear()
    requested_ids = [open_review(payer) for _ in range(3)]
    wait_until(lambda: receiver.attempts)
    server.kill()
    receiver.responding.set()
    run_chap(
        "reject",
        requested_ids[0],
        "-m",
        "while it was down",
        "--as",
        ana.uri,
        "--db",
        server.db,
        "--yes",
    )
    server.start()
    assert get_task_ids(receiver.wait_for_events(4)) == [*requested_ids, requested_ids[0]]


def test_new_endpoint_receives_only_later_events(start_server, receiver):
    payer = start_server().add_member("agent:payer")
    open_review(payer)
    start_server("--webhook", receiver.url, env=SIGNING_ENV)
    later_id = open_review(payer)
    assert get_task_ids(receiver.wait_for_events(1)) == [later_id]


def test_two_servers_on_one_store_send_each_event_once(start_server, receiver, payer):
    start_server("--webhook", receiver.url, env=SIGNING_ENV)
    requested_ids = [open_review(payer) for _ in range(40)]
    assert get_task_ids(receiver.wait_for_events(40)) == requested_ids


def test_slack_message_escapes_mentions_and_links(start_server, receiver):
    server = start_server("--slack-webhook", receiver.url)
    task_id = open_review(server.add_member("agent:payer"), kind="`<!channel>`")
    message = json.loads(wait_until(lambda: receiver.accepted)[0][0])
    assert list(message) == ["text"]
    assert "&lt;!channel&gt;" in message["text"]
    assert message["text"].count("<") == 1
    assert f"<{server.url}/#/task/{task_id}|" in message["text"]


@pytest.mark.parametrize("secret", ["", "whsec_c2hvcnQ=", "not base64"])
def test_webhook_requires_valid_secret(tmp_path, receiver, secret):
    arguments = ["serve", "--db", tmp_path / "chap.db", "--webhook", receiver.url]
    process_result = run_chap(*arguments, env={"CHAP_WEBHOOK_SECRET": secret}, status=2)
    assert "CHAP_WEBHOOK_SECRET" in process_result.stderr

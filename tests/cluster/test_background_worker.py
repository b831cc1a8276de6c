"""One node at a time sends webhooks and checkpoints, and another takes over if it fails."""

import json
import threading
import time

from cluster.helpers import route_to
from proof.services import MockService, Witness
from server.helpers import open_review
from support import run_chap
from support.server import Server, wait_until

SIGNING_ENV = {"CHAP_WEBHOOK_SECRET": "whsec_" + "A" * 32}


class RecordingService(MockService):
    """Records each request body, and returns `respond(body)` once `responding` is set."""

    def __init__(self, respond=lambda body: (200, {}, b"")):
        self.respond, self.bodies, self.responding = respond, [], threading.Event()
        self.responding.set()

    def handle_request(self, request, body):
        self.bodies.append(body)
        self.responding.wait(30)
        return self.respond(body)

    def get_task_ids(self):
        return [json.loads(body)["data"]["task_id"] for body in self.bodies]


def test_three_nodes_deliver_each_event_once_and_in_order(start_node):
    with RecordingService() as receiver:
        nodes = [start_node("--webhook", receiver.url, env=SIGNING_ENV) for _ in range(3)]
        payer = nodes[0].add_member("agent:payer")
        requested_ids = [open_review(route_to(node, payer)) for node in nodes * 8]
        wait_until(lambda: requested_ids[-1] in receiver.get_task_ids())
        time.sleep(0.6)  # Every node has polled at least once more.
        assert receiver.get_task_ids() == requested_ids


def test_delivery_fails_over_only_when_its_node_dies(start_node):
    with RecordingService() as receiver:
        receiver.responding.clear()
        first = start_node("--webhook", receiver.url, env=SIGNING_ENV)
        payer = first.add_member("agent:payer")
        interrupted = open_review(payer)
        wait_until(lambda: receiver.bodies)
        second = start_node("--webhook", receiver.url, env=SIGNING_ENV)
        later = open_review(route_to(second, payer))
        time.sleep(0.6)
        assert receiver.get_task_ids() == [interrupted]
        first.kill()
        receiver.responding.set()
        wait_until(lambda: later in receiver.get_task_ids())
        assert receiver.get_task_ids() == [interrupted, interrupted, later]


def test_witness_submission_is_exclusive_and_fails_over(db, start_node, tmp_path):
    with Server(db) as node:
        payer = node.add_member("agent:payer")
    key = run_chap("key", "show", "--db", db).stdout.strip()

    def forward_to_witness(body):
        response = witness.request("POST", "/add-checkpoint", body)
        return response.status, {}, response.body

    def is_witnessed(node):
        checkpoint = route_to(node, payer).call("audit.checkpoint")
        return [anchor["size"] for anchor in checkpoint["anchors"]] == [checkpoint["size"]]

    with (
        Witness(tmp_path / "witness", key) as witness,
        RecordingService(forward_to_witness) as proxy,
    ):
        options = ["--witness", f"{witness.key}@{proxy.url}", "--checkpoint-every", 1]
        proxy.responding.clear()
        first = start_node(*options)
        wait_until(lambda: proxy.bodies)
        first.kill()
        proxy.responding.set()
        nodes = [start_node(*options) for _ in range(3)]
        wait_until(lambda: is_witnessed(nodes[0]))

        proxy.bodies.clear()
        for node in nodes:
            open_review(route_to(node, payer))
            wait_until(lambda node=node: is_witnessed(node))
        assert len(proxy.bodies) == len(nodes)
    exported = run_chap("export", "--db", db).stdout
    run_chap("verify", "-", "--key", key, "--witness", witness.key, stdin=exported)

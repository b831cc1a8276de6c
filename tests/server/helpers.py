"""Helpers for tests that call a running server."""

from chap_coordinator import Gate, connect
from prometheus_client.openmetrics.parser import text_string_to_metric_families
from support.server import wait_until

PAYMENT = {"amount": 500, "to": "acct-9"}
CONSOLE_HEADERS = {"X-Chap-Console": "1"}
NOT_AUTHORISED, UNAVAILABLE, UNAUTHENTICATED = -32011, -32094, -32095


def connect_gate(agent, url=None, **options):
    connection = connect(url or agent.server.url, token=agent.token)
    return Gate(connection, workspace=agent.workspace, agent=agent.uri, **options)


def open_review(agent, artefact=PAYMENT, kind="transfer", **options):
    """Opens a review, and returns its task's id."""
    return connect_gate(agent).request(artefact, kind=kind, **options).task_id


def build_task_params(agent, **params):
    return {"kind": "note", "assignee": agent.uri, "input": {}, **params}


def list_entries(member, method):
    return member.call("audit.read", filter={"method": method})["entries"]


def sign_in(server, link_or_token):
    secret = link_or_token.split("#link=")[-1]
    return server.request("POST", "/api/session", {"secret": secret}, CONSOLE_HEADERS)


def get_cookie_header(response):
    assert response.status == 200, response.body
    return {"Cookie": response.headers["Set-Cookie"].split(";")[0]}


def read_metric(server, name, **labels):
    """`server` may be a member, whose token a server with a public URL requires."""
    families = text_string_to_metric_families(server.request("GET", "/metrics").body.decode())
    samples = (sample for family in families for sample in family.samples)
    return sum(
        sample.value for sample in samples if sample.name == name and sample.labels == labels
    )


def wait_for_open_waits(server, count=1):
    wait_until(lambda: read_metric(server, "chap_open_waits") == count)

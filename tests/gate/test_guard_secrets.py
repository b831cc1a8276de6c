"""What nobody needs to review does not stop a guarded call, and does not reach the log."""

import asyncio
import json
import types
import urllib.parse

import pytest
from chap_coordinator import NoJsonForm
from pydantic import BaseModel, Field, SecretBytes, SecretStr, validate_call
from support.embedded_workspace import EmbeddedWorkspace
from support.guard_calls import build_replacement, call_with_approval, guard_identity, open_review

SECRET = "hunter2/secret+key 'é'"


@pytest.fixture
def workspace():
    return EmbeddedWorkspace(None)


def read_log_text(workspace):
    return json.dumps(workspace.list_entries())


class Login(BaseModel):
    user: str = "cy"
    password: SecretStr | None = None
    session: str | None = Field(None, exclude=True)


def test_default_with_no_json_form_is_omitted(workspace):
    sentinel = object()

    @workspace.gate.guard(key="invoice", timeout=0)
    @validate_call
    def pay(invoice: str, currency: str = Field("EUR"), client=sentinel, amount: int = 5):
        return currency, client is sentinel, amount

    task = open_review(workspace, pay, "INV-7")
    assert task["artefact"] == {"invoice": "INV-7", "amount": 5}
    workspace.edit(task["id"], "/amount", 4)
    assert pay("INV-7") == ("EUR", True, 4)
    with pytest.raises(NoJsonForm, match="client"):
        pay("INV-8", client=object())


def test_omitted_default_keeps_later_positionals_in_position(workspace):
    @workspace.gate.guard(key="invoice", timeout=0)
    def pay(invoice, log=print, amount=5, /, *fees):
        return log is print, amount, fees

    patch = build_replacement("/fees", [1])
    assert call_with_approval(workspace, pay, "INV-7", patch=patch) == (True, 5, (1,))


def test_secret_is_masked_for_the_reviewer_and_reaches_the_function(workspace):
    echo = guard_identity(workspace)
    value = {"login": Login(password=SECRET), "key": SecretBytes(SECRET.encode())}
    task = open_review(workspace, echo, value)
    masked = {"login": {"user": "cy", "password": "**********"}, "key": "**********"}
    assert task["artefact"] == {"value": masked}
    workspace.edit(task["id"], "/value/login/user", "dee")
    assert echo(value) == {**value, "login": Login(user="dee", password=SECRET)}
    assert "hunter2" not in read_log_text(workspace)


@pytest.mark.parametrize("quote", [str, repr, ascii, json.dumps, urllib.parse.quote_plus])
@pytest.mark.parametrize(
    "arguments",
    [
        {"client": SECRET},
        {"client": SECRET.encode()},
        {"client": {"headers": [("key", SECRET)]}},
        {"client": types.SimpleNamespace(dsn=SECRET)},
        {"client": types.SimpleNamespace(settings=types.SimpleNamespace(api_key=SECRET))},
        {"login": Login(password=SECRET)},
        {"login": Login(session=SECRET)},
    ],
)
def test_error_is_logged_without_hidden_values(workspace, arguments, quote):
    @workspace.gate.guard(key="invoice", timeout=0, exclude=["client"])
    def pay(invoice, client=None, login=None):
        raise ConnectionError(f"503 for {invoice} with {quote(SECRET)}")

    with pytest.raises(ConnectionError, match="hunter2"):
        call_with_approval(workspace, pay, "INV-7", **arguments)
    log_text = read_log_text(workspace)
    assert "hunter2" not in log_text
    assert "503 for INV-7 with" in log_text


def test_result_is_stored_without_hidden_values(workspace):
    class Bank:
        def __init__(self):
            self.name, self._api_key = "north", SECRET

        @workspace.gate.guard(key="invoice", timeout=0, exclude=["pin", "history"])
        async def pay(self, invoice, pin, history):
            history.append(invoice)
            return {"receipt": f"{self.name} {invoice} {self._api_key}", "pin": pin}

    history = ["INV-7"]

    def pay():
        return asyncio.run(Bank().pay("INV-7", 4821, history))

    assert call_with_approval(workspace, pay) == {"receipt": f"north INV-7 {SECRET}", "pin": 4821}
    assert pay() == {"receipt": "north INV-7 [REDACTED]", "pin": "[REDACTED]"}
    assert history == ["INV-7", "INV-7"]


def test_truncated_error_has_no_prefix_of_a_secret(workspace):
    @workspace.gate.guard(key="invoice", timeout=0, exclude=["api_key"])
    def pay(invoice, api_key):
        raise OSError("x" * 3980 + api_key)

    with pytest.raises(OSError, match="hunter2"):
        call_with_approval(workspace, pay, "INV-7", SECRET)
    assert "hunter" not in read_log_text(workspace)

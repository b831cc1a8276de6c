import threading

import pytest
from chap_coordinator import AuditEntry, E, SqliteStore, Task

HINTS = {"criticality": "high"}
CLAIMS = {"sub": "u1", "chap_participant_uri": "service:x"}
# For each blocking callback: the call that invokes it, a valid result, the error code on failure.
CALLBACK_CASES = {
    "routing_policy": (
        ("agent:bot", "task.route", {"candidates": ["human:ana", "human:ben"]}),
        {"selected": "human:ben"},
        E.ROUTING_POLICY_UNREACHABLE,
    ),
    "review_depth_policy": (
        ("agent:bot", "review.depth", {}),
        {"depth": "skip"},
        E.ROUTING_POLICY_UNREACHABLE,
    ),
    "escalation_policy": (
        ("agent:bot", "escalate.auto", {}),
        {"escalate": True, "to": "human:ben"},
        E.ROUTING_POLICY_UNREACHABLE,
    ),
    "verify_oidc_token": (
        ("service:x", "participant.join", {"type": "service", "oidc_token": "t"}),
        CLAIMS,
        E.OIDC_TOKEN_INVALID,
    ),
    "verify_vc": (
        ("service:x", "participant.join", {"type": "service", "vc_presentation": {"proof": 1}}),
        {"holder": "did:example:x"},
        E.VC_VP_INVALID,
    ),
    "scitt_submitter": (
        ("agent:bot", "audit.submit_to_scitt", {"range": {"from_seq": 0, "to_seq": 1}}),
        {"receipt": 1},
        E.SCITT_UNREACHABLE,
    ),
    "verify_scitt_receipt": (
        ("agent:bot", "audit.verify_receipt", {"receipt": {"id": 1}}),
        True,
        E.SCITT_RECEIPT_INVALID,
    ),
}


@pytest.fixture
def prepare_callback(create_driver):
    """Builds a driver with `callback` as the option `name`, and the call that invokes it."""

    def prepare_call(name, callback, **options):
        members = () if name in ("verify_oidc_token", "verify_vc") else ("human:ana", "human:ben")
        driver = create_driver(members=members, **{name: callback}, **options)
        driver.call("agent:bot", "participant.join", type="agent")
        sender, method, params = CALLBACK_CASES[name][0]
        return (
            driver,
            (sender, method),
            {"task_id": driver.create_task(routing_hints=HINTS), **params},
        )

    return prepare_call


@pytest.mark.parametrize("name", CALLBACK_CASES)
def test_callback_exception_is_logged_and_fails_the_call(prepare_callback, name, caplog):
    def raise_error(*arguments):
        raise RuntimeError("password=hunter2")

    driver, call, params = prepare_callback(name, raise_error)
    error = driver.call_expecting_error(*call, **params)
    assert error["code"] == CALLBACK_CASES[name][2]
    assert "hunter2" not in str(error)
    assert name in caplog.text and "hunter2" in caplog.text


@pytest.mark.parametrize("name", CALLBACK_CASES)
def test_non_json_callback_result_is_logged_and_fails_the_call(prepare_callback, name, caplog):
    driver, call, params = prepare_callback(name, lambda *arguments: object())
    assert driver.call_expecting_error(*call, **params)["code"] == CALLBACK_CASES[name][2]
    assert "no JSON form" in caplog.text


@pytest.mark.timeout(20)
@pytest.mark.parametrize("on_disk", [False, True])
@pytest.mark.parametrize("name", CALLBACK_CASES)
def test_callback_may_write_from_any_thread(prepare_callback, name, on_disk, tmp_path):
    task_ids = []

    def callback(*arguments):
        task_ids.append(driver.create_task())
        thread = threading.Thread(target=lambda: task_ids.append(driver.create_task()))
        thread.start()
        thread.join()
        return CALLBACK_CASES[name][1]

    store = SqliteStore(tmp_path / "chap.db") if on_disk else None
    driver, call, params = prepare_callback(name, callback, store=store)
    driver.call(*call, **params)
    assert len(task_ids) == 2
    assert set(task_ids) < set(driver.view.tasks)
    assert driver.call("agent:bot", "audit.verify_chain")["ok"]


@pytest.mark.parametrize(
    ("name", "second_argument", "field", "expected"),
    [
        ("routing_policy", ["human:ana", "human:ben"], "selected", "human:ben"),
        ("review_depth_policy", HINTS, "depth", "skip"),
        ("escalation_policy", HINTS, "to", "human:ben"),
    ],
)
def test_policy_callback_receives_the_task_and_sets_the_result(
    prepare_callback, name, second_argument, field, expected
):
    callback_calls = []
    driver, call, params = prepare_callback(
        name, lambda *arguments: callback_calls.append(arguments) or CALLBACK_CASES[name][1]
    )
    task_before = driver.view.tasks[params["task_id"]]
    assert driver.call(*call, **params)[field] == expected
    assert callback_calls == [(task_before, second_argument)]
    assert isinstance(task_before, Task) and task_before.routing_hints == HINTS


def test_escalation_listener_exception_is_logged_and_the_call_succeeds(prepare_callback, caplog):
    notifications = []

    def notify_and_raise(task, target):
        notifications.append((task.id, target))
        raise RuntimeError("the pager is down")

    policy_result = CALLBACK_CASES["escalation_policy"][1]
    driver, call, params = prepare_callback(
        "escalation_policy", lambda *_: policy_result, on_auto_escalate=notify_and_raise
    )
    assert driver.call(*call, **params)["escalate"]
    assert notifications == [(params["task_id"], "human:ben")]
    assert "the pager is down" in caplog.text


def test_oidc_token_is_passed_to_the_verifier_and_logged_as_a_digest(prepare_callback):
    driver, call, params = prepare_callback("verify_oidc_token", {"t": CLAIMS}.get)
    assert (
        driver.call_expecting_error(*call, **params | {"oidc_token": "u"})["code"]
        == E.OIDC_TOKEN_INVALID
    )
    driver.call(*call, **params)
    assert driver.view.members["service:x"].oidc_sub == "u1"
    assert driver.view.audit[-1].envelope["params"]["oidc_token"].startswith("sha256:")


def test_listeners_receive_committed_entries_in_order(create_driver):
    notifications = []
    driver = create_driver(
        on_audit=lambda workspace, entry: notifications.append((workspace, entry))
    )
    driver.open_review()
    driver.call_expecting_error("human:stranger", "task.create")
    assert notifications == [("w", entry) for entry in driver.view.audit]
    assert isinstance(notifications[0][1], AuditEntry)


def test_listener_exception_is_logged_and_other_listeners_run(driver, caplog):
    notifications = []
    driver.coordinator.add_audit_listener(lambda workspace, entry: 1 / 0)
    driver.coordinator.add_audit_listener(
        lambda workspace, entry: notifications.append(entry.assigned)
    )
    task_id = driver.create_task()
    assert notifications == [{"task_id": task_id}]
    assert "ZeroDivisionError" in caplog.text


@pytest.mark.timeout(20)
def test_listener_may_call_the_coordinator(driver):
    def approve_on_request(workspace, entry):
        if entry.envelope["method"] == "review.request":
            driver.call("human:ana", "decide.approve", task_id=entry.envelope["params"]["task_id"])

    driver.coordinator.add_audit_listener(approve_on_request)
    task_id = driver.open_review()
    assert driver.view.tasks[task_id].state == "completed"

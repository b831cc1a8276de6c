import dataclasses
import gc
import json
import weakref

import pytest
from chap_coordinator import (
    Coordinator,
    CoordinatorOptions,
    E,
    IdFactory,
    MemoryStore,
    SqliteStore,
    StoreError,
)


def test_keywords_override_options_without_mutating_them():
    options = CoordinatorOptions(default_profiles=["core/1.0"], integers_only=True)
    coordinator = Coordinator(options, integers_only=False)
    coordinator.api.workspace.create(workspace="w")
    coordinator.api.participant.join(workspace="w", from_="agent:a", type="agent", note=0.5)
    assert coordinator.workspaces["w"].profiles == ["core/1.0"]
    assert (options.integers_only, coordinator.options.integers_only) == (True, False)


def test_coordinator_options_are_read_only():
    coordinator = Coordinator()
    with pytest.raises(AttributeError, match="require_signatures is fixed"):
        coordinator.options.require_signatures = True
    options_copy = dataclasses.replace(coordinator.options)
    options_copy.require_signatures = True
    assert Coordinator(options_copy).options.require_signatures


@pytest.mark.parametrize(
    ("keywords", "expected_error"),
    [
        ({"require_signature": True}, "require_signature"),
        ({"enable_chain": "yes"}, "enable_chain"),
        ({"signature_policy": "some"}, "signature_policy"),
        ({"routing_policy": {}}, "routing_policy must be callable"),
        ({"store": "chap.db"}, "SqliteStore or a MemoryStore, not str"),
        ({"store": type("Mine", (), {"save": print})()}, "Custom stores are not supported"),
    ],
)
def test_invalid_option_error_names_the_option(keywords, expected_error):
    with pytest.raises((TypeError, ValueError), match=expected_error):
        Coordinator(**keywords)


def test_chain_is_enabled_by_default():
    coordinators = Coordinator(), Coordinator(enable_chain=False)
    for coordinator in coordinators:
        coordinator.api.workspace.create(workspace="w")
    chained, unchained = (coordinator.workspaces["w"] for coordinator in coordinators)
    assert chained.chain_enabled and all(entry.prev_hash for entry in chained.audit)
    assert (unchained.chain_enabled, unchained.chain_head, unchained.audit[-1].prev_hash) == (
        False,
        None,
        None,
    )


def test_record_refusals_logs_rejected_calls(create_driver):
    driver = create_driver(record_refusals=True)
    call = driver.build_envelope("human:ben", "decide.approve", task_id=driver.open_review())
    driver.coordinator.dispatch(call)
    entry = driver.view.audit[-1]
    assert (entry.envelope, entry.request) == (None, call)
    assert entry.outcome == {"status": "refused", "code": E.NOT_AUTHORISED}


@pytest.mark.parametrize(
    ("options", "sender", "method", "params"),
    [
        ({"integers_only": True}, "agent:bot", "task.create", {"input": {"n": 0.5}}),
        ({"max_envelope_bytes": 500}, "agent:bot", "task.create", {"input": {"n": "x" * 500}}),
        ({"require_read_membership": True}, "human:stranger", "audit.read", {}),
    ],
)
def test_restrictive_option_rejects_a_call_accepted_by_default(
    create_driver, options, sender, method, params
):
    params = {"kind": "pay", "assignee": "agent:bot", **params}
    create_driver().call(sender, method, **params)
    create_driver(**options).call_expecting_error(sender, method, **params)


def test_deterministic_runs_have_the_same_chain_head(create_driver):
    drivers = [create_driver(deterministic_ids=True, deterministic_clock=True) for _ in range(2)]
    first, second = (
        (driver.open_review(), driver.view.chain_head, driver.coordinator.now_iso())
        for driver in drivers
    )
    assert first == second
    assert first[2].startswith("2023-11-14T22:13:")


def test_id_factory_shares_the_coordinator_sequence(create_driver):
    driver, id_factory = create_driver(deterministic_ids=True), IdFactory(deterministic=True)
    assert [driver.coordinator.ids.task_id(), driver.create_task()] == [
        id_factory.task_id(),
        id_factory.task_id(),
    ]
    assert len({IdFactory().ulid() for _ in range(10)}) == 10
    assert (len(id_factory.envelope_id()), id_factory.handoff_id()[:6]) == (26, "hnd_01")


def test_coordinators_can_share_a_memory_store(create_driver):
    store = MemoryStore()
    task_id = create_driver(store=store).create_task()
    assert list(Coordinator(store=store).workspaces["w"].tasks) == [task_id]


def test_context_exit_closes_the_store(tmp_path):
    with Coordinator(store=SqliteStore(tmp_path / "chap.db")) as coordinator:
        coordinator.api.workspace.create(workspace="w")
    coordinator.close()
    call = {"jsonrpc": "2.0", "id": 1, "method": "workspace.create", "params": {"workspace": "x"}}
    assert coordinator.dispatch(call)["error"]["data"]["reason"] == "store"
    assert list(Coordinator(store=SqliteStore(tmp_path / "chap.db")).workspaces) == ["w"]


def test_on_store_error_is_called_once_per_failed_write(create_driver, tmp_path):
    reported_errors = []
    store = SqliteStore(tmp_path / "chap.db")
    driver = create_driver(
        store=store, on_store_error=lambda *arguments: reported_errors.append(arguments)
    )
    driver.call_expecting_error("human:stranger", "task.create")
    assert reported_errors == []
    store.close()
    call = driver.build_envelope("human:cy", "participant.join", type="human")
    assert driver.coordinator.dispatch(call)["error"]["code"] == E.INTERNAL
    driver.coordinator.dispatch(json.dumps(call))
    driver.coordinator.dispatch_batch([call, call])
    assert [(type(error), context) for error, context in reported_errors] == [
        (StoreError, {"id": "w"})
    ] * 3


def test_coordinator_in_a_callback_reference_cycle_is_collected():
    class Application:
        def __init__(self):
            callbacks = ("on_audit", "routing_policy", "on_store_error")
            self.coordinator = Coordinator(**dict.fromkeys(callbacks, self.record_arguments))

        def record_arguments(self, *arguments):
            self.callback_arguments = arguments

    application = Application()
    application.coordinator.api.workspace.create(workspace="w")
    assert application.callback_arguments[0] == "w"
    coordinator_ref = weakref.ref(application.coordinator)
    del application
    gc.collect()
    assert coordinator_ref() is None

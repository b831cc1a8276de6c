import copy
import dataclasses
import json
import tracemalloc

import pytest


def test_view_is_live_and_record_is_a_snapshot(driver):
    view, log = driver.view, driver.view.audit
    task_id = driver.open_review()
    record, entry_count = view.tasks[task_id], len(log)
    driver.call("human:ana", "decide.approve", task_id=task_id)
    assert (record.state, view.tasks[task_id].state) == ("review_requested", "completed")
    assert record.pending_artefact == view.tasks[task_id].output == {"n": 1}
    assert len(log) == entry_count + 1


def test_views_are_read_only(driver):
    view, task_id = driver.view, driver.create_task()
    for target, name in [(view, "mode"), (view.tasks[task_id], "state"), (view.audit[0], "seq")]:
        with pytest.raises(dataclasses.FrozenInstanceError):
            setattr(target, name, "changed")
    with pytest.raises(TypeError):
        view.tasks[task_id] = None
    view.tasks[task_id].input["amount"] = 5000
    assert view.tasks[task_id].input == {"amount": 5}


@pytest.mark.parametrize("key", ["missing", "", None, 7])
def test_unknown_key_is_not_found(driver, key):
    assert driver.coordinator.get_workspace(key) is None
    assert key not in driver.view.tasks
    assert list(driver.coordinator.workspaces) == ["w"]


def test_workspace_view_matches_workspace_describe(driver):
    description, view = driver.call("human:ana", "workspace.describe"), driver.view
    assert [member.to_dict() for member in view.members.values()] == description["members"]
    for name in ("id", "created", "state", "mode", "mode_ceiling", "profiles"):
        assert getattr(view, name) == description[name]
    assert view.chain_head == description["evidence_head"]
    assert view.has_profile("review") and view.has_profile("review/1.0")
    assert not view.has_profile("rev")


def test_audit_view_supports_list_operations(driver):
    task_ids = [driver.create_task() for _ in range(600)]
    log, entries = driver.view.audit, list(driver.view.audit)
    assert [entry.to_dict() for entry in entries] == driver.call("human:ana", "audit.read")[
        "entries"
    ]
    assert log == entries and log != entries[1:]
    for index in (0, -1, slice(3, 300), slice(-2, None), slice(9, 2), slice(None, None, -97)):
        assert log[index] == entries[index]
    with pytest.raises(IndexError):
        log[len(entries)]
    assert list(driver.view.tasks) == task_ids and len(driver.view.tasks) == 600


def test_views_load_lazily(driver):
    task_ids = [driver.create_task(input={"text": "x" * 10_000}) for _ in range(200)]
    tracemalloc.start()
    try:
        view = driver.view
        assert len(view.audit) > len(view.tasks) == 200
        assert view.audit[-1].assigned["task_id"] == view.tasks[task_ids[-1]].id
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak_bytes < 100_000


def test_asdict_copies_a_workspace_into_plain_data(driver):
    task_id = driver.open_review()
    copied = json.loads(json.dumps(dataclasses.asdict(driver.view)))
    assert copied["tasks"][task_id]["review"]["requested_to"] == ["human:ana"]
    assert len(copied["audit"]) == len(driver.view.audit)


def test_workspace_equals_its_deep_copy_until_it_changes(driver):
    before = copy.deepcopy(driver.view)
    assert driver.view == before
    driver.create_task()
    assert driver.view != before

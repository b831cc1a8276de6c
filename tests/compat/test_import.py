"""`chap import`, on files that the reference coordinator wrote."""

import contextlib
import json
import sqlite3

import pytest
from chap_coordinator import Coordinator, E, SqliteStore, StoreError
from compat.reference import DETERMINISTIC, ReferenceStore
from compat.scenarios import ANA, BEN, BOT, ScenarioRunner, describe_state, run_every_profile
from support import run_chap

# A dump links an id to its entry only by the id's timestamp, so these calls are spaced apart.
REAL_CLOCK = {"delay": 0.003}
SOURCES = {
    "file": ("db", {}),
    "file with deterministic ids": ("db", DETERMINISTIC),
    "single-table file of 0.3.1": ("db", {"version": "0.3.1"}),
    "single-table file of 0.2.13": ("db", {"version": "0.2.13"}),
    "dump with deterministic ids": ("dump", DETERMINISTIC),
    "dump with random ids": ("dump", REAL_CLOCK),
}


@pytest.fixture
def write_reference(tmp_path):
    return lambda scenario, **options: ReferenceStore(tmp_path / "reference", scenario, **options)


@pytest.fixture
def target(tmp_path):
    return tmp_path / "ours.db"


@pytest.fixture
def import_scenario(write_reference, target):
    """Returns a function that imports a scenario and checks the invariants of every import."""

    def run_import(scenario, source, **options):
        file_attribute, settings = SOURCES[source]
        reference = write_reference(scenario, **settings, **options)
        before = reference.snapshot_files()
        process_result = run_chap("import", getattr(reference, file_attribute), "--db", target)
        assert reference.snapshot_files() == before
        runner = open_runner(target)
        assert read_entries(runner) == reference.entries
        assert get_workspace_view(runner).chain_head == reference.state["chain_head"]
        return reference, runner, process_result.stdout + process_result.stderr

    return run_import


def open_runner(path, workspace="w"):
    return ScenarioRunner(Coordinator(store=SqliteStore(path)), workspace)


def get_workspace_view(runner):
    return runner.coordinator.workspaces[runner.workspace]


def read_entries(runner):
    logged_entries = runner(ANA, "audit.read")["entries"]
    return [
        {name: value for name, value in entry.items() if name != "assigned"}
        for entry in logged_entries
    ]


def find_task(runner, kind):
    [task] = (task for task in get_workspace_view(runner).tasks.values() if task.kind == kind)
    return task


def normalise(value):
    """Drops empty fields, and the rationale that we also expose as an override's comment."""
    if isinstance(value, dict):
        value = value | {"comment": None} if "override_artefact_id" in value else value
        return {key: normalise(item) for key, item in value.items() if item not in (None, [], {})}
    return [normalise(item) for item in value] if isinstance(value, list) else value


def replace_generated_ids(state):
    """Replaces each id that the coordinator generated with a sequence number."""
    text = json.dumps(state)
    object_ids = (key for objects in state.values() if isinstance(objects, dict) for key in objects)
    for number, key in enumerate(key for key in object_ids if key[3:4] == "_"):
        text = text.replace(key, f"#{number}")
    state = json.loads(text)
    for snapshot in state["snapshots"].values():
        del snapshot["content_hash"]
    return state


def get_import_error(source, target, *options):
    process_result = run_chap("import", source, "--db", target, *options, status=1)
    assert not target.exists() or not open_runner(target).coordinator.workspaces
    return process_result.stderr


def test_views_match_reference_views(write_reference):
    runner = ScenarioRunner(Coordinator(record_refusals=True, **DETERMINISTIC))
    run_every_profile(runner)
    assert normalise(describe_state(get_workspace_view(runner))) == normalise(
        write_reference("every_profile", **DETERMINISTIC).state
    )


@pytest.mark.parametrize("source", SOURCES)
def test_objects_of_every_profile_are_imported(import_scenario, source, target):
    reference, runner, _ = import_scenario("every_profile", source)
    actual, expected = describe_state(get_workspace_view(runner)), reference.state
    assert all(expected.values())
    if source == "dump with random ids":
        actual, expected = replace_generated_ids(actual), replace_generated_ids(expected)
    if source.endswith("0.2.13"):
        # That release used a different snapshot format.
        assert actual.pop("snapshots").keys() == expected.pop("snapshots").keys()
    assert normalise(actual) == normalise(expected)
    run_chap("verify", "--db", target, "--head", reference.state["chain_head"])


@pytest.mark.parametrize("source", SOURCES)
def test_open_work_continues_after_import(import_scenario, source, target):
    reference, runner, _ = import_scenario("every_profile", source)
    open_tasks = runner(BEN, "task.list", open=True)["tasks"]
    assert sorted(task["kind"] for task in open_tasks) == ["half", "open", "required"]

    run_chap("approve", find_task(runner, "open").id, "--db", target, "--as", ANA, "--yes")
    runner(BEN, "decide.approve", task_id=find_task(runner, "half").id)
    runner(BEN, "decide.approve", task_id=find_task(runner, "required").id)
    for kind in ("open", "half", "required"):
        assert (find_task(runner, kind).state, find_task(runner, kind).output) == (
            "completed",
            {"n": 100},
        )

    runner(ANA, "whisper.answer", whisper_id="pending", answer_text="yes")
    [deliberation] = get_workspace_view(runner).deliberations
    runner(BEN, "deliberate.vote", deliberation_id=deliberation, vote="yea")
    assert runner(ANA, "deliberate.close", deliberation_id=deliberation)["outcome"] == "approved"
    runner(ANA, "control.resume", scope="task", task_id=find_task(runner, "paused").id)
    [snapshot] = get_workspace_view(runner).snapshots
    runner(ANA, "control.rollback", to_snapshot_artefact_id=snapshot)
    run_chap("verify", "--db", target, "--head", reference.state["chain_head"])


@pytest.mark.parametrize("source", ["file", "dump with deterministic ids"])
def test_idempotency_key_survives_import(import_scenario, source):
    _, runner, _ = import_scenario("reviews", source)
    retried_id = runner.create_task("required", review_required=True, idempotency_key="once")
    assert retried_id == find_task(runner, "required").id


@pytest.mark.parametrize("source", SOURCES)
def test_log_that_current_rules_reject_is_imported(import_scenario, source, target):
    reference, runner, _ = import_scenario("reference_only_calls", source)
    outcomes = [
        (task.kind, task.state, task.output) for task in get_workspace_view(runner).tasks.values()
    ]
    expected = reference.state["tasks"].values()
    assert outcomes == [(task["kind"], task["state"], task.get("output")) for task in expected]
    assert list(get_workspace_view(runner).members) == list(reference.state["members"])

    own_task_id = find_task(runner, "own").id
    assert (
        runner.send(BOT, "decide.approve", task_id=own_task_id)["error"]["code"] == E.NOT_AUTHORISED
    )
    assert runner(ANA, "decide.approve", task_id=own_task_id)["state"] == "completed"
    run_chap("verify", "--db", target)


@pytest.mark.parametrize("source", ["file", "single-table file of 0.3.1", "dump with random ids"])
def test_unchained_log_is_imported_but_never_verifies(import_scenario, source):
    _, runner, output = import_scenario("reviews", source, enable_chain=False)
    assert "no chain" in output
    runner(ANA, "decide.approve", task_id=find_task(runner, "open").id)
    assert not runner.send(ANA, "audit.verify_chain").get("result", {}).get("ok")


def test_ambiguous_ids_in_dump_are_never_guessed(write_reference, target):
    reference = write_reference("every_profile")
    try:
        run_chap("import", reference.dump, "--db", target)
    except AssertionError:
        assert "Import the SQLite file" in get_import_error(reference.dump, target)
        return
    actual = replace_generated_ids(describe_state(get_workspace_view(open_runner(target))))
    assert normalise(actual) == normalise(replace_generated_ids(reference.state))


def test_import_round_trips_through_export(import_scenario, target, tmp_path):
    _, runner, _ = import_scenario("every_profile", "file")
    (tmp_path / "log.jsonl").write_text(run_chap("export", "--db", target).stdout, encoding="utf-8")
    run_chap("import", tmp_path / "log.jsonl", "--db", tmp_path / "again.db")
    assert describe_state(get_workspace_view(open_runner(tmp_path / "again.db"))) == describe_state(
        get_workspace_view(runner)
    )


@pytest.mark.parametrize(
    ("version", "statement"),
    [
        (None, "UPDATE chap_entries SET data = replace(data, 'capped', 'raised')"),
        (None, "UPDATE chap_entries SET data = replace(data, '\"output\"', '\"outpux\"')"),
        (None, "DELETE FROM chap_entries WHERE seq = 5"),
        (None, "DELETE FROM chap_entries WHERE seq = (SELECT max(seq) FROM chap_entries)"),
        ("0.3.1", "UPDATE chap_workspaces SET data = replace(data, 'capped', 'raised')"),
    ],
    ids=["edited", "last entry edited", "entry removed", "truncated", "single table edited"],
)
def test_file_with_broken_chain_is_rejected(write_reference, target, version, statement):
    reference = write_reference("reviews", version=version)
    with contextlib.closing(sqlite3.connect(reference.db)) as file, file:
        file.execute(statement)
    assert "seq" in get_import_error(reference.db, target)


def test_dump_with_broken_chain_is_rejected_with_seq(write_reference, target):
    reference = write_reference("reviews", **DETERMINISTIC)
    [seq] = (entry["seq"] for entry in reference.entries if "capped" in json.dumps(entry))
    reference.dump.write_text(reference.dump.read_text().replace("capped", "raised"))
    assert f"seq {seq}" in get_import_error(reference.dump, target)


def test_import_copies_all_workspaces_or_selected_one(write_reference, target, tmp_path):
    reference = write_reference("two_workspaces")
    run_chap("import", reference.db, "--db", target)
    assert sorted(open_runner(target).coordinator.workspaces) == ["other", "w"]
    run_chap("import", reference.db, "--db", tmp_path / "one.db", "--workspace", "other")
    assert list(open_runner(tmp_path / "one.db").coordinator.workspaces) == ["other"]


def test_second_import_overwrites_nothing(import_scenario, target):
    reference, runner, _ = import_scenario("reviews", "file")
    runner(ANA, "decide.approve", task_id=find_task(runner, "open").id)
    assert "already" in run_chap("import", reference.db, "--db", target, status=1).stderr
    assert find_task(runner, "open").state == "completed"


@pytest.mark.parametrize("version", [None, "0.3.1"])
def test_opening_reference_file_suggests_chap_import(write_reference, version):
    reference = write_reference("reviews", version=version)
    before = reference.snapshot_files()
    with pytest.raises(StoreError, match="chap import"):
        SqliteStore(reference.db)
    assert "chap import" in run_chap("log", "--db", reference.db, status=1).stderr
    assert reference.snapshot_files() == before

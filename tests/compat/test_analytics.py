"""chap-analytics derives the same tables from our log as from the reference's."""

import json

import chap_analytics
import pytest
from chap_coordinator import Coordinator
from compat.reference import DETERMINISTIC, ReferenceStore
from compat.scenarios import ANA, ScenarioRunner, run_every_profile
from pandas.testing import assert_frame_equal

TABLES = ["tasks", "decisions", "overrides", "patch_ops", "participants", "deliberations"]
TABLES += ["votes", "whispers", "handoffs", "routing"]


@pytest.fixture(scope="module")
def runner():
    runner = ScenarioRunner(Coordinator(record_refusals=True, **DETERMINISTIC))
    run_every_profile(runner)
    return runner


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    return ReferenceStore(tmp_path_factory.mktemp("reference"), "every_profile", **DETERMINISTIC)


def assert_same_tables(actual, expected):
    actual, expected = chap_analytics.frames(actual), chap_analytics.frames(expected)
    for name in TABLES:
        assert len(actual[name]), name
        assert_frame_equal(actual[name], expected[name], obj=name)


def test_analytics_reads_our_audit_read_output(runner, reference, tmp_path):
    chains = []
    for result in (runner(ANA, "audit.read"), json.loads(reference.dump.read_text())["result"]):
        (tmp_path / "log.json").write_text(json.dumps(result))
        chains.append(chap_analytics.from_json(str(tmp_path / "log.json"), workspace="w"))
    assert_same_tables(*chains)


def test_analytics_reads_in_process_coordinator(runner, reference):
    assert_same_tables(
        chap_analytics.from_coordinator(runner.coordinator, "w"),
        chap_analytics.from_sqlite(str(reference.db), workspace="w"),
    )

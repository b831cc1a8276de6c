"""The conformance scenarios, on PostgreSQL."""

import subprocess

from chap_coordinator.storage.postgres import PostgresStore
from conformance.scenario_runner import parametrize_scenarios, run_scenario
from support import CHAP


@parametrize_scenarios
def test_scenario(scenario, db):
    run_scenario(scenario, PostgresStore(db))
    # Another process reads the tables, with nothing cached, and replays the log against them.
    process_result = subprocess.run([CHAP, "verify", "--db", db], capture_output=True, text=True)
    assert "are those that the log produces" in process_result.stdout, (
        process_result.stdout + process_result.stderr
    )

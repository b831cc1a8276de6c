import pytest
from chap_coordinator import SqliteStore
from conformance.scenario_runner import parametrize_scenarios, run_scenario


@pytest.mark.parametrize("store_type", ["memory", "sqlite"])
@parametrize_scenarios
def test_scenario(scenario, store_type, tmp_path):
    run_scenario(scenario, SqliteStore(tmp_path / "chap.db") if store_type == "sqlite" else None)

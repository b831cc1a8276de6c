"""The reference's bridges, unchanged, pass their own tests on our coordinator."""

import os
import subprocess
import sys

import pytest
from compat.published import fetch_source_archive

TEST_COUNTS = {"llama-index": 14, "langgraph": 12, "pydantic-ai": 18, "ag2": 15, "google-adk": 16}

# Their bridge has the import name of one of ours, and our coordinator has that of theirs.
RUN_TESTS = """
import importlib, os, sys, pytest
import chap_coordinator._native
assert importlib.import_module(sys.argv[1]).__file__.startswith(os.getcwd())
sys.exit(pytest.main(["-q", "-p", "no:cacheprovider", "-c", os.devnull, "--rootdir=.", "tests"]))
"""


@pytest.mark.parametrize(("bridge", "count"), TEST_COUNTS.items())
def test_published_bridge_passes_its_own_tests(bridge, count):
    source = fetch_source_archive(f"chap-{bridge}", "0.3.3")
    process_result = subprocess.run(
        [sys.executable, "-c", RUN_TESTS, f"chap_{bridge.replace('-', '_')}"],
        cwd=source,
        env={**os.environ, "PYTHONPATH": str(source), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
        capture_output=True,
        text=True,
    )
    assert process_result.returncode == 0, process_result.stdout + process_result.stderr
    assert f"{count} passed" in process_result.stdout

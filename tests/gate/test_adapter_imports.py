import subprocess

import pytest
from support import ROOT, find_reference_python


@pytest.mark.parametrize(
    "check_module",
    sorted(ROOT.glob("adapters/*/src/*/_coordinator_check.py")),
    ids=lambda path: path.parent.name,
)
def test_adapter_import_fails_with_the_reference_coordinator(check_module):
    command = [find_reference_python(), "-c", f"import {check_module.parent.name}"]
    process = subprocess.run(command, cwd=check_module.parents[1], capture_output=True, text=True)
    assert "ImportError" in process.stderr
    assert "found the reference" in process.stderr
    assert "pip install ./bindings-python" in process.stderr

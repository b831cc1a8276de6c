"""Paths and helpers shared by all test suites."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
VECTORS = ROOT.parent / "shared" / "vectors"
CHAP = str(Path(sys.executable).with_name("chap"))


def require_dependency(is_present, dependency):
    """Unless `is_present`, skips the test with a reason that names `dependency`. Fails in CI."""
    if is_present:
        return
    if os.environ.get("CI"):
        pytest.fail(f"{dependency} is missing, and CI must run every test")
    pytest.skip(f"{dependency} is missing", allow_module_level=True)


def find_program(name):
    """Returns the path of the executable `name` on PATH."""
    path = shutil.which(name)
    require_dependency(path, name)
    return path


def find_reference_python():
    """Returns the reference coordinator's interpreter. Its package has the same import name."""
    path = ROOT / ".venv-reference" / "bin" / "python"
    require_dependency(path.exists(), "the reference coordinator (make setup)")
    return str(path)


def run_chap(*arguments, status=0, stdin="", env=None):
    """Runs `chap` with `arguments` and asserts that it exits with `status`."""
    process = subprocess.run(
        [CHAP, *map(str, arguments)],
        input=stdin,
        capture_output=True,
        encoding="utf-8",
        env={**os.environ, **(env or {})},
        timeout=120,
    )
    assert process.returncode == status, process.stdout + process.stderr
    return process

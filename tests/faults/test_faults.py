"""Real nodes under gated payments and faults. `pytest -rP` shows the counts.

CHAP_FAULTS is the number of faults on each store, CHAP_FAULTS_SEED picks them and the payments,
and CHAP_FAULTS_BINARY is the `chap` that the nodes run.
"""

import json
import os
import subprocess
import sys
import warnings

import pytest
from support import ROOT
from support.postgres import require_postgres

FAULT_COUNT = int(os.environ.get("CHAP_FAULTS", 14))
SEED = os.environ.get("CHAP_FAULTS_SEED", "1")


def build_tmpfs_prefix(directory):
    """Returns a command prefix that mounts a private tmpfs at `directory`, or None if it cannot."""
    mount = f"mount -t tmpfs -o size={256 + 2 * FAULT_COUNT}m tmpfs"
    # The child drops root again, because PostgreSQL refuses to run as root.
    script = f'{mount} "$0" && exec unshare --map-user=1000 --map-group=1000 "$@"'
    prefix = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, directory]
    if sys.platform == "linux" and subprocess.run([*prefix, "true"]).returncode == 0:
        return prefix
    warnings.warn("SKIPPED: the full disk, as mounting a tmpfs is not allowed here", stacklevel=1)
    return None


@pytest.mark.timeout(300 + 10 * FAULT_COUNT)
@pytest.mark.parametrize("store", ["sqlite", "postgres"])
def test_no_call_is_lost_and_no_payment_repeats_under_faults(store, tmp_path):
    if store == "postgres":
        require_postgres()
    command = [sys.executable, "-m", "faults.run", store, str(FAULT_COUNT), SEED]
    if prefix := build_tmpfs_prefix(tmp_path):
        command = [*prefix, *command, tmp_path]
    report = json.loads(subprocess.check_output(command, cwd=ROOT / "tests"))
    print(json.dumps(report, indent=2))
    assert report["violations"] == []
    assert report["errors"] == []
    assert sum(report["faults"].values()) == FAULT_COUNT <= report["payments"]
    assert report["paid"] > 0

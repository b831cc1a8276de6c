"""One run of faults under load. It prints a report as JSON.

python -m faults.run (sqlite | postgres) COUNT SEED [SMALL_DISK]
"""

import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import support.server
from faults.checks import find_violations
from faults.fault_cluster import WORKSPACES, FaultCluster


def inject_faults(fault_cluster, count, rng):
    """Injects every kind of fault once before repeating any."""
    injected, remaining = Counter(), []
    while injected.total() < count and not fault_cluster.load.errors:
        remaining = remaining or rng.sample(fault_cluster.faults, len(fault_cluster.faults))
        fault_cluster.load.wait_for_payment()
        time.sleep(rng.uniform(0, 0.1))
        fault = remaining.pop()
        fault(rng)
        injected[fault.__name__] += 1
    return injected


def check_workspace(fault_cluster, workspace):
    """Returns the log's entry count and its violations."""

    def run_command(command):
        target_args = ["--db", fault_cluster.db, "--workspace", workspace]
        return subprocess.run([support.CHAP, command, *target_args], capture_output=True, text=True)

    exported, verified = run_command("export"), run_command("verify")
    lines = map(json.loads, exported.stdout.splitlines())
    entries = [line for line in lines if "seq" in line]
    violations = find_violations(
        entries,
        [payment for payment in fault_cluster.load.payments if payment.workspace == workspace],
    )
    failed = [
        process_result for process_result in (exported, verified) if process_result.returncode
    ]
    return len(entries), violations + [
        f"chap {process_result.args[1]}: {process_result.stderr}" for process_result in failed
    ]


def main(store, count, seed, disk=None):
    # Only the nodes run the build under test. The log is read by the installed one.
    support.server.CHAP = os.environ.get("CHAP_FAULTS_BINARY") or support.CHAP
    with (
        tempfile.TemporaryDirectory(prefix="chap-faults-") as temp_directory,
        FaultCluster() as fault_cluster,
    ):
        os.environ["HOME"] = temp_directory  # For the checkpoint key.
        fault_cluster.start_nodes(store, Path(temp_directory), disk and Path(disk), seed)
        try:
            injected = inject_faults(fault_cluster, int(count), random.Random(seed))
        except AssertionError as failure:
            raise AssertionError(fault_cluster.describe()) from failure
        fault_cluster.load.finish()
        lengths, violations = zip(
            *(check_workspace(fault_cluster, name) for name in WORKSPACES), strict=True
        )
    payments = fault_cluster.load.payments
    report = {
        "faults": injected,
        "payments": len(payments),
        "paid": sum(len(payment.paid) for payment in payments),
        "acknowledged": sum(len(set(payment.acknowledged)) for payment in payments),
        "entries": sum(lengths),
        "violations": [line for lines in violations for line in lines],
        "errors": fault_cluster.load.errors,
    }
    print(json.dumps(report))


if __name__ == "__main__":
    main(*sys.argv[1:])

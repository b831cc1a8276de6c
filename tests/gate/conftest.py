import subprocess
import sys
import textwrap

import pytest
from support.embedded_workspace import EmbeddedWorkspace


@pytest.fixture
def open_workspace(tmp_path):
    """Returns a factory for an `EmbeddedWorkspace` with `policy` and `settings`."""
    return lambda policy=None, **settings: EmbeddedWorkspace(
        tmp_path / "chap.db", policy, **settings
    )


@pytest.fixture
def embedded_workspace(open_workspace):
    return open_workspace()


PRELUDE = """
import asyncio, os, signal, sys
from chap_coordinator import *
from chap_coordinator.storage.sqlite import SqliteStore

coordinator = Coordinator(store=SqliteStore("chap.db"))
gate = Gate(coordinator, workspace="wsp_embedded", agent="agent:payer")

def pay(payment):
    with open("ledger", "a") as ledger:
        print(payment["amount"], file=ledger)
    return {"paid": payment["amount"]}
"""


@pytest.fixture
def spawn_agent(tmp_path):
    """Runs a script in a subprocess after `PRELUDE`, on the store of `embedded_workspace`."""
    processes = []

    def start_process(script):
        process = subprocess.Popen(
            [sys.executable, "-u", "-c", PRELUDE + textwrap.dedent(script)],
            cwd=tmp_path,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        processes.append(process)
        return process

    yield start_process
    for process in processes:
        with process:
            process.kill()

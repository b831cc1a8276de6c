"""The framework-independent base class of the agents in the tool adapters' tests."""

import inspect
import subprocess
import sys

from chap_coordinator import Coordinator, Gate, SqliteStore

from . import ROOT
from .embedded_workspace import PAYER, WORKSPACE


class BasePaymentAgent:
    """Keeps its state in `directory`, next to `chap.db`. Subclasses implement `resume`."""

    def __init__(self, directory):
        self.directory, self.calls = directory, []
        coordinator = Coordinator(store=SqliteStore(directory / "chap.db"))
        self.gate = Gate(coordinator, workspace=WORKSPACE, agent=PAYER)

    def record(self, amount):
        with open(self.directory / "ledger", "a") as ledger:
            print(amount, file=ledger)
        return f"paid {amount}"

    @property
    def paid(self):
        ledger = self.directory / "ledger"
        return sorted(map(int, ledger.read_text().split())) if ledger.exists() else []

    def resume_in_a_new_process(self):
        script = (
            "import pathlib, runpy, sys; file, name, directory = sys.argv[1:];"
            "print(runpy.run_path(file)[name](pathlib.Path(directory)).resume(), end='')"
        )
        arguments = [inspect.getfile(self.resume), type(self).__name__, self.directory]
        command = [sys.executable, "-c", script, *arguments]
        return subprocess.check_output(command, cwd=ROOT / "tests", text=True)

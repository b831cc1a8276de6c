"""Runs the reference coordinator to produce real store files."""

import json
import os
import subprocess
from pathlib import Path

from compat.published import fetch_release
from support import find_reference_python

DETERMINISTIC = {"deterministic_ids": True, "deterministic_clock": True}


class ReferenceStore:
    """The files that the installed reference, or an older `version`, wrote for `scenario`."""

    def __init__(self, directory, scenario, version=None, **options):
        directory.mkdir(exist_ok=True)
        script = Path(__file__).with_name("scenarios.py")
        options = json.dumps({"enable_chain": True, **options})
        path = str(fetch_release("chap-coordinator", version)) if version else ""
        command_line = [find_reference_python(), script, directory, scenario, options]
        subprocess.run(command_line, env={**os.environ, "PYTHONPATH": path}, check=True)
        self.directory = directory
        self.db, self.dump = directory / "chap.db", directory / "dump.json"
        self.state = json.loads((directory / "state.json").read_text())
        self.entries = self.state.pop("audit")

    def snapshot_files(self):
        return {
            file: (file.read_bytes(), file.stat().st_mtime_ns) for file in self.directory.iterdir()
        }

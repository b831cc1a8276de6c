"""The two implementations. They share an import name, so each has its own interpreter."""

import json
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

ROOT = Path(__file__).resolve().parents[1]
CHAP = str(Path(sys.executable).with_name("chap"))

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


def run_command(*command: object, stdin: str = "") -> str:
    process = subprocess.run(
        [str(part) for part in command], input=stdin, cwd=ROOT, capture_output=True, text=True
    )
    if process.returncode:
        raise RuntimeError(
            f"{command[0]} exited with status {process.returncode}:\n{process.stderr}"
        )
    return process.stdout


@dataclass(frozen=True)
class Implementation:
    name: str
    python: str

    def bind_probe(
        self,
        probe: Callable[_Arguments, _Result],
        *args: _Arguments.args,
        **kwargs: _Arguments.kwargs,
    ) -> Callable[[], _Result]:
        """Returns a function that runs `probe` in a subprocess, with JSON input and output."""
        request = json.dumps([probe.__module__, probe.__name__, args, kwargs])

        def run_probe() -> Any:
            return json.loads(run_command(self.python, "-m", "benches.probes", stdin=request))

        return run_probe


OURS = Implementation("ours", sys.executable)
REFERENCE = Implementation("reference", str(ROOT / ".venv-reference" / "bin" / "python"))
IMPLEMENTATIONS = (OURS, REFERENCE)

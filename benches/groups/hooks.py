"""Hook latency before and after each tool call of a coding agent."""

import json
import os
import statistics
import subprocess
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from uuid import uuid4

from ..config import Metrics, RunConfig
from ..implementations import CHAP, REFERENCE
from ..measurement import create_temporary_db, measure_ms
from ..table import Row
from ..workloads import SHAPES, JsonObject

EVENTS = ("PreToolUse", "PostToolUse")
POLICY = {
    "max_risk_tier": "medium",
    "block_patterns": [
        {"capability_id": "claude_code.bash", "field": "command", "pattern": pattern}
        for pattern in ("git push", "drop table")
    ],
}


def _build_shell_call(command: str) -> JsonObject:
    response = {"stdout": "test passed\n" * 80, "stderr": ""}
    return {"tool_name": "Bash", "tool_input": {"command": command}, "tool_response": response}


def _build_mcp_call(artefact: JsonObject) -> JsonObject:
    return {"tool_name": "mcp__erp__pay", "tool_input": artefact, "tool_response": artefact}


class SimulatedAgent:
    """Installs the hooks of `program` in `home` and runs them through a shell, as an agent does."""

    def __init__(self, program: Path, home: Path) -> None:
        self.home = home
        self.env = {"HOME": str(home), "PATH": f"{program.parent}{os.pathsep}{os.defpath}"}
        (home / ".chp").mkdir(parents=True)
        (home / ".chp" / "policy.json").write_text(json.dumps(POLICY))
        self.run_shell(f"{program.name} hooks install --with-governance")
        self.hooks = json.loads((home / ".claude" / "settings.json").read_text())["hooks"]
        # Checks that the policy is enforced: a hook that allows everything would do less work.
        self.measure_hook("PreToolUse", _build_shell_call("git push"), expected_status=2)

    def run_shell(self, command: str, stdin: str = "", expected_status: int = 0) -> None:
        process = subprocess.run(
            command,
            shell=True,
            input=stdin,
            cwd=self.home,
            env=self.env,
            capture_output=True,
            text=True,
        )
        if process.returncode != expected_status:
            raise RuntimeError(
                f"{command!r} exited with status {process.returncode}, "
                f"expected {expected_status}:\n{process.stderr}"
            )

    def measure_hook(self, event: str, call: JsonObject, expected_status: int = 0) -> float:
        message = {
            "session_id": "bench",
            "cwd": str(self.home),
            "hook_event_name": event,
            "tool_use_id": uuid4().hex,
            **call,
        }
        if event == "PreToolUse":
            del message["tool_response"]
        stdin, hook_command = json.dumps(message), self.hooks[event][0]["hooks"][0]["command"]
        return measure_ms(lambda: self.run_shell(hook_command, stdin, expected_status))

    def measure_events(self, call: JsonObject, count: int) -> Metrics:
        return {
            event: statistics.median(self.measure_hook(event, call) for _ in range(count))
            for event in EVENTS
        }


def benchmark_hooks(config: RunConfig) -> Iterator[Row]:
    """One hook process as `hooks install` writes it, against chp-core's"""
    programs = {"ours": Path(CHAP), "theirs": Path(REFERENCE.python).with_name("chp")}
    calls = {
        "a usual command": _build_shell_call("cargo test --quiet"),
        "a command that is looked at closely": _build_shell_call(
            "rm -r build && chmod -R u+w dist"
        ),
        **{shape: _build_mcp_call(build_artefact(0)) for shape, build_artefact in SHAPES.items()},
    }
    with create_temporary_db() as path:
        directory = Path(path).parent
        agents = [SimulatedAgent(program, directory / name) for name, program in programs.items()]
        for name, call in calls.items():
            count, target = (9, 20) if name == "a usual command" else (3, None)
            ours, reference = config.measure_medians(
                *(partial(agent.measure_events, call, count) for agent in agents)
            )
            for event in EVENTS:
                yield Row(f"{event}, {name}", "ms", ours[event], reference[event], target)

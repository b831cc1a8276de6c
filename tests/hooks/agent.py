"""A scratch home and project, in which hooks are installed and run as a coding agent runs them."""

import itertools
import json
import os
import subprocess

from support import CHAP

SESSION_ID = "session-1"
SETTINGS_PATHS = {
    "claude-code": ".claude/settings.json",
    "codex": ".codex/hooks.json",
    "gemini": ".gemini/settings.json",
}
SHELL_TOOLS = {"claude-code": "Bash", "codex": "Bash", "gemini": "run_shell_command"}
GEMINI_EVENTS = {"PreToolUse": "BeforeTool", "PostToolUse": "AfterTool", "Stop": "AfterAgent"}


class MockAgent:
    """Simulates a coding agent. It never runs a tool: commands are only input for the hooks."""

    def __init__(self, directory, name="claude-code"):
        self.name, self.home, self.project = name, directory / "home", directory / "project"
        self.home.mkdir(parents=True)
        self.project.mkdir()
        self.store_path = self.home / ".chp" / "evidence.sqlite"
        self.settings_path = self.home / SETTINGS_PATHS[name]
        # Nothing else is inherited, so no variable can lead to a real agent's settings or store.
        self.env = {"HOME": str(self.home), "PATH": os.environ["PATH"]}
        self._call_counter = itertools.count()

    def popen(self, command, **options):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "stdin": subprocess.PIPE}
        options = {**pipes, "cwd": self.project, **options}
        return subprocess.Popen(command, env=self.env, encoding="utf-8", **options)

    def run_chap(self, *arguments, status=0, program=CHAP):
        process_result = wait_for_exit(self.popen([program, *map(str, arguments)]))
        assert process_result.returncode == status, process_result.stdout + process_result.stderr
        return process_result

    def run_chap_json(self, *arguments):
        return json.loads(self.run_chap(*arguments).stdout)

    def install(self, *options, program=CHAP):
        self.run_chap("hooks", "install", "--agent", self.name, *options, program=program)
        if "--project" in options:
            self.settings_path = self.project / SETTINGS_PATHS[self.name]
        return self

    def write_policy(self, policy, directory=None):
        path = (directory or self.home) / ".chp" / "policy.json"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(policy if isinstance(policy, str) else json.dumps(policy))
        return path

    def get_native_event_name(self, event):
        return GEMINI_EVENTS.get(event, event) if self.name == "gemini" else event

    def start_hook_raw(self, event, data, cwd=None):
        """Starts, through a shell, the command that the settings file has for `event`."""
        (group,) = json.loads(self.settings_path.read_text())["hooks"][
            self.get_native_event_name(event)
        ]
        path = self.home / f"input-{next(self._call_counter)}"
        path.write_bytes(data)
        with path.open() as stdin:
            path.unlink()
            command = group["hooks"][0]["command"]
            return self.popen(command, shell=True, stdin=stdin, cwd=cwd or self.project)

    def start_hook(self, event, tool_input=None, cwd=None, **fields):
        """A string `tool_input` is shorthand for a shell command."""
        message = {
            "session_id": SESSION_ID,
            "transcript_path": str(self.home / "transcript.jsonl"),
            "cwd": str(cwd or self.project),
            "hook_event_name": self.get_native_event_name(event),
        }
        if tool_input is not None:
            tool_input = {"command": tool_input} if isinstance(tool_input, str) else tool_input
            message |= {"tool_name": SHELL_TOOLS[self.name], "tool_input": tool_input}
            if self.name != "gemini":
                message["tool_use_id"] = f"toolu_{next(self._call_counter)}"
        return self.start_hook_raw(event, json.dumps(message | fields).encode(), cwd)

    def run_pre_tool_hook(self, tool_input, **fields):
        return wait_for_exit(self.start_hook("PreToolUse", tool_input, **fields))

    def assert_allowed(self, tool_input, **fields):
        """An explicit allow would skip the user's prompt, so the output must be empty."""
        process_result = self.run_pre_tool_hook(tool_input, **fields)
        assert (process_result.returncode, process_result.stdout, process_result.stderr) == (
            0,
            "",
            "",
        )

    def assert_denied(self, tool_input, **fields):
        return get_denial_reason(self.run_pre_tool_hook(tool_input, **fields))

    def run_recording_hook(self, event, tool_input=None, **fields):
        process_result = wait_for_exit(self.start_hook(event, tool_input, **fields))
        assert (process_result.returncode, process_result.stdout, process_result.stderr) == (
            0,
            "",
            "",
        )

    def run_post_tool_hook(self, tool_input, response="done", **fields):
        self.run_recording_hook("PostToolUse", tool_input, tool_response=response, **fields)

    def list_events(self, kind=None, session=SESSION_ID):
        events = self.run_chap_json("session", "export", session)["events"]
        return [event for event in events if kind in (None, event["event_type"])]

    def dump_store(self):
        """Returns the store's files and its export as one searchable string."""
        files = [path.read_bytes() for path in self.store_path.parent.glob("evidence.sqlite*")]
        return (
            b"".join(files).decode("latin-1")
            + self.run_chap("export", "--db", self.store_path).stdout
        )


def wait_for_exit(process):
    stdout, stderr = process.communicate(timeout=120)
    return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)


def get_denial_reason(process_result):
    """Only exit status 2 blocks a call, and Codex also requires a reason on stderr."""
    assert (process_result.returncode, process_result.stdout) == (2, ""), process_result.stderr
    assert process_result.stderr.strip()
    return process_result.stderr

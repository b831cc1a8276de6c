"""Writes a corpus with the installed build. Run it once for each format, with the release.

PYTHONPATH=tests .venv/bin/python -m formats.write_corpus tests/formats/2/corpus
"""

import contextlib
import gzip
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from chap_coordinator import __version__
from formats.corpus import (
    ADMIN,
    ANA,
    OVERDUE_WORKSPACE,
    Corpus,
    call_method,
    dispatch_reads,
    list_task_ids,
    open_coordinator,
    write_checkpoint_key,
)
from formats.integration_calls import (
    EVIDENCE_WORKSPACE,
    GATE_WORKSPACE,
    HOOK_SETTINGS_FILES,
    INTEGRATIONS,
    IntegrationCall,
    call_integration,
    record_llama_index_decision,
    run_hook,
)
from formats.method_calls import WorkspaceClient, build_read_requests, write_workspaces
from formats.webhook_receiver import serve_with_webhook
from support import CHAP, run_chap
from support.postgres import Postgres, find_free_port
from support.server import Member, Server, wait_until

# Written after the kill, so only the cleanly closed store and its PostgreSQL copy hold it.
FLUSH_WORKSPACE = "wsp_flush"


def capture_hook_commands(agent):
    """Installs `agent`'s hooks in a scratch home, and returns their commands by phase."""
    with tempfile.TemporaryDirectory() as home:
        store = f"{home}/evidence.sqlite"
        options = ["--agent", agent, "--store", store, "--reviewer", ANA, "--wait", "0"]
        env = {"HOME": home, "PATH": os.environ["PATH"]}
        command = [CHAP, "hooks", "install", *options]
        subprocess.run(command, env=env, cwd=home, check=True, capture_output=True)
        settings = json.loads(Path(home, HOOK_SETTINGS_FILES[agent]).read_text())
    commands = {}
    for (group,) in settings["hooks"].values():
        command = group["hooks"][0]["command"].replace(store, '"$STORE"')
        command = command.replace(os.path.realpath(CHAP), '"$CHAP"')
        commands[re.search(r" hook (\S+)", command)[1]] = command
    return commands


def create_token(location, workspace, uri, *arguments):
    target = ["--db", location, "--workspace", workspace]
    return run_chap("token", "create", uri, *target, *arguments).stdout.strip()


def open_review(location, manifest, integration, invoice):
    """Calls `integration`, and returns the id of the one task that it creates."""
    _, workspace = INTEGRATIONS[integration]
    existing_ids = list_task_ids(location, workspace)
    assert call_integration(integration, location, invoice, manifest) == []
    (task_id,) = list_task_ids(location, workspace) - existing_ids
    return task_id


def write_integrations(location, manifest):
    for workspace in (GATE_WORKSPACE, EVIDENCE_WORKSPACE):
        call_method(location, workspace, ANA, "participant.join", type="human")
    manifest["hook_commands"] = {name: capture_hook_commands(name) for name in HOOK_SETTINGS_FILES}
    manifest["tokens"] = {"agent:a2a": create_token(location, GATE_WORKSPACE, "agent:a2a")}
    manifest["recorded_task_id"] = record_llama_index_decision(location)
    manifest["reviews"] = {
        integration: {
            state: open_review(location, manifest, integration, f"INV-{state}")
            for state in ("open", "approved")
        }
        for integration in INTEGRATIONS
    }

    # The hook reports an edit to the agent, and stores it until the agent sends the edited call.
    hook = "hook_claude-code"
    task_id = manifest["edited_hook_task_id"] = open_review(location, manifest, hook, "INV-draft")
    diff = [{"op": "replace", "path": "/arguments/command", "value": "pay INV-edited"}]
    edit = {"task_id": task_id, "diff": diff, "rationale": "wrong invoice"}
    call_method(location, EVIDENCE_WORKSPACE, ANA, "decide.override", **edit)
    assert call_integration(hook, location, "INV-draft", manifest) == []
    assert run_hook(IntegrationCall(hook, location, "", manifest), "stop").returncode == 0


@contextlib.contextmanager
def run_witness(location, directory):
    """Yields the `KEY@URL` of a witness for the log of `GATE_WORKSPACE`."""
    log_key = run_chap("key", "show", "--db", location, "--workspace", GATE_WORKSPACE).stdout
    command = [CHAP, "witness", "--name", "witness.example.org", "--dir", directory]
    command += ["--listen", "127.0.0.1:0", "--log", log_key.strip()]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            process.stdout.readline()
            yield process.stdout.readline().split()[-1]
        finally:
            process.kill()


def write_server_metadata(location, manifest, scratch_directory):
    """Adds tokens of every kind, the first-start marker, webhook cursors and an anchor."""
    tokens, long_expiry = manifest["tokens"], ["--expires-in", "36500d"]
    tokens[ANA] = create_token(location, GATE_WORKSPACE, ANA, "--label", "laptop", *long_expiry)
    link = create_token(location, GATE_WORKSPACE, ANA, "--link", *long_expiry)
    manifest["sign_in_secret"] = link.partition("#link=")[2]
    manifest["revoked_token"] = create_token(location, GATE_WORKSPACE, ANA, "--label", "revoked")
    target = ["--db", location, "--workspace", GATE_WORKSPACE]
    records = json.loads(run_chap("token", "list", *target, "--json").stdout)
    (revoked,) = [record for record in records if record.get("label") == "revoked"]
    run_chap("token", "revoke", revoked["id"], *target)
    manifest["token_records"] = [record for record in records if record != revoked]

    port = manifest["webhook_port"] = find_free_port()
    with run_witness(location, scratch_directory / "witness") as address:
        manifest["witness_key"] = address.rpartition("@")[0]
        arguments = ["--witness", address, "--workspace", GATE_WORKSPACE]
        arguments += ["--checkpoint-key", os.environ["CHAP_CHECKPOINT_KEY"]]
        with serve_with_webhook(location, port, *arguments) as (server, _):
            reviewer = Member(server, ANA, tokens[ANA], GATE_WORKSPACE)
            wait_until(lambda: reviewer.call("audit.checkpoint")["anchors"])
            body, headers = {"secret": tokens[ANA]}, {"X-Chap-Console": "1"}
            assert server.request("POST", "/api/session", body, headers).status == 200
            server.stop()


def approve_and_kill(location, manifest):
    """Kills a server after its last commits, which leaves them in unflushed journal slots."""
    with open_coordinator(location) as coordinator:
        WorkspaceClient(coordinator, OVERDUE_WORKSPACE)
    with Server(location, "--dangerously-disable-authentication") as server:
        for integration, task_ids in manifest["reviews"].items():
            reviewer = Member(server, ANA, None, INTEGRATIONS[integration][1])
            reviewer.call("decide.approve", task_id=task_ids["approved"])
        admin = Member(server, ADMIN, None, OVERDUE_WORKSPACE)
        params = {"kind": "pay", "input": {}, "assignee": ADMIN, "review_required": True}
        task_id = admin.call("task.create", **params, expires_in=2)["task_id"]
        admin.call("task.complete", task_id=task_id, output={})
        server.kill()
    manifest["overdue_task_id"] = task_id
    time.sleep(2)


def write_compressed(path, data):
    Path(f"{path}.gz").write_bytes(gzip.compress(data, mtime=0))


def dump_postgres(location):
    with Postgres(fsync="off") as cluster:
        url = cluster.create_database()
        run_chap("import", location, "--db", url)
        command = [cluster.get_program_path("pg_dump"), "--no-owner", url]
        dump = subprocess.run(command, check=True, capture_output=True).stdout
    # Comments, meta-commands and `transaction_timeout` depend on the version of pg_dump.
    return re.sub(rb"(?m)^(--|\\(un)?restrict |SET transaction_timeout).*\n", b"", dump)


def write_stores(corpus, location, scratch_directory):
    """Saves the killed store, a cleanly closed copy and a PostgreSQL copy."""
    for suffix in ("", "-wal"):
        data = Path(location + suffix).read_bytes()
        write_compressed(corpus.directory / f"killed.sqlite{suffix}", data)
    # A close flushes the journal only in a process that has written to a slot, which its first
    # commit does not.
    with open_coordinator(location) as coordinator:
        WorkspaceClient(coordinator, FLUSH_WORKSPACE)
    assert not Path(f"{location}-wal").exists()
    write_compressed(corpus.directory / "closed.sqlite", Path(location).read_bytes())
    source = shutil.copy(location, scratch_directory / "postgres-source.db")
    write_compressed(corpus.directory / "postgres.sql", dump_postgres(source))


def write_expected_output(corpus, location, manifest):
    with open_coordinator(location) as coordinator:
        workspaces = set(coordinator.workspaces) - {OVERDUE_WORKSPACE, FLUSH_WORKSPACE}
    manifest["workspaces"] = sorted(workspaces)
    for workspace in manifest["workspaces"]:
        for command, path in [
            ("export", corpus.get_export_path(workspace)),
            ("checkpoint", corpus.get_checkpoint_path(workspace)),
        ]:
            path.parent.mkdir(exist_ok=True)
            output = run_chap(command, "--db", location, "--workspace", workspace).stdout
            path.write_bytes(output.encode())
    requests = build_read_requests(location, manifest["workspaces"])
    reads = {"requests": requests, "results": dispatch_reads(location, requests)}
    write_compressed(corpus.directory / "reads.json", json.dumps(reads).encode())


def write_corpus(output_directory, scratch_directory):
    output_directory.mkdir(parents=True)
    corpus, location = Corpus(output_directory), str(scratch_directory / "chap.db")
    os.environ["HOME"] = str(scratch_directory)
    os.environ["CHAP_CHECKPOINT_KEY"] = write_checkpoint_key(scratch_directory)
    methods = json.loads(run_chap("schema").stdout)["methods"]
    manifest = {
        "release": __version__,
        "write_methods": [method["name"] for method in methods if method["writes"]],
        "read_methods": [method["name"] for method in methods if not method["writes"]],
    }
    write_workspaces(location, scratch_directory)
    write_integrations(location, manifest)
    write_server_metadata(location, manifest, scratch_directory)
    approve_and_kill(location, manifest)
    write_stores(corpus, location, scratch_directory)
    write_expected_output(corpus, location, manifest)
    (output_directory / "manifest.json").write_text(json.dumps(manifest, indent=2) + "\n")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as scratch:
        write_corpus(Path(sys.argv[1]), Path(scratch))

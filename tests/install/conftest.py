"""Installs into a temporary directory, from a copy of the checkout.

CHAP_PROFILE is cargo's profile. Builds share the checkout's target/, so that dependencies are
compiled once; they overwrite its outputs, so run nothing else from it concurrently.
"""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import ROOT, find_program

PROFILE = os.environ.get("CHAP_PROFILE", "release")
EXCLUDED_VARIABLES = (
    "PYTHONPATH",
    "VIRTUAL_ENV",
    "NODE_PATH",
    "CHAP_DB",
    "CHAP_URL",
    "CHAP_WORKSPACE",
)
ENV = {name: value for name, value in os.environ.items() if name not in EXCLUDED_VARIABLES} | {
    "CHAP_PROFILE": PROFILE,
    "CARGO_TARGET_DIR": str(ROOT / "target"),
    "MATURIN_PEP517_ARGS": f"--profile {PROFILE}",
}
ANA = "human:ana@example.org"


def check_command_output(*command, cwd):
    process = subprocess.run(
        [str(part) for part in command], cwd=cwd, env=ENV, capture_output=True, encoding="utf-8"
    )
    assert process.returncode == 0, process.stdout + process.stderr
    return process.stdout


@pytest.fixture(scope="session")
def profile():
    return PROFILE


@pytest.fixture
def env():
    return dict(ENV)


@pytest.fixture
def run_command(tmp_path):
    return lambda *command, cwd=tmp_path: check_command_output(*command, cwd=cwd)


@pytest.fixture(scope="session")
def repository(tmp_path_factory):
    """A new git repository with a copy of the working tree, excluding ignored files."""
    git, copy_directory = find_program("git"), tmp_path_factory.mktemp("repository")
    relative_paths = check_command_output(
        git, "ls-files", "-zco", "--exclude-standard", cwd=ROOT
    ).split("\0")
    for name in filter(lambda name: (ROOT / name).is_file(), relative_paths):
        (copy_directory / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(ROOT / name, copy_directory / name)
    author = ["-c", "user.name=Test", "-c", "user.email=test@example.org"]
    for git_arguments in (
        ["init"],
        ["add", "."],
        [*author, "commit", "--no-gpg-sign", "-m", "Copy"],
    ):
        check_command_output(git, *git_arguments, cwd=copy_directory)
    return copy_directory


@pytest.fixture(scope="session")
def build_distribution(repository, tmp_path_factory):
    """Returns a function that builds `kind` (`wheel` or `sdist`) and returns its path."""

    def build(kind):
        find_program("cargo")
        output_directory = tmp_path_factory.mktemp(kind)
        command = [sys.executable, "-m", "build", f"--{kind}", "--outdir", output_directory]
        check_command_output(*command, "bindings-python", cwd=repository)
        (path,) = output_directory.iterdir()
        return path

    return build


@pytest.fixture
def check_approval_flow(run_command, tmp_path):
    """Checks that a payment of 500, edited to 50 with `chap edit`, runs exactly once."""

    def check_flow(agent_command, chap_path):
        db_arguments = ["--db", "chap.db"]
        Path(tmp_path, "edit.json").write_text('{"invoice":"INV-7","amount":50,"to":"acct-9"}')
        with subprocess.Popen(
            agent_command, cwd=tmp_path, env=ENV, stdout=subprocess.PIPE
        ) as process:
            try:
                task_id = process.stdout.readline().decode().strip()
                assert task_id.startswith("tsk_")
                edit_options = ["--file", "edit.json", "--yes", "--as", ANA]
                run_command(chap_path, "edit", task_id, *edit_options, *db_arguments)
                assert process.wait(timeout=60) == 0
            finally:
                process.kill()
        run_command(*agent_command)
        payments = [json.loads(line) for line in (tmp_path / "ledger.txt").read_text().splitlines()]
        assert payments == [{"invoice": "INV-7", "amount": 50, "to": "acct-9"}]
        (tmp_path / "log.jsonl").write_text(
            run_command(chap_path, "export", *db_arguments), "utf-8"
        )
        run_command(chap_path, "verify", "log.jsonl")

    return check_flow

import os
import signal

import pytest
from support import ROOT, find_program, run_chap
from support.build import BUILD_DIR, find_build_output
from support.doc_examples import DocExampleRunner, list_code_blocks

_, KOTLIN_SCRIPT, RUBY_SCRIPT, SWIFT_SCRIPT = list_code_blocks("docs/uniffi.md", "sh")


@pytest.fixture
def doc_runner(tmp_path):
    """A runner in a directory where `target/release` links to `BUILD_DIR`."""
    find_build_output("uniffi-bindgen")
    (tmp_path / "bindings-uniffi").symlink_to(ROOT / "bindings-uniffi")
    (tmp_path / "target").mkdir()
    (tmp_path / "target" / "release").symlink_to(BUILD_DIR)
    return DocExampleRunner(tmp_path)


@pytest.mark.parametrize(
    ("required_program", "commands"),
    [("kotlinc", KOTLIN_SCRIPT), ("ruby", RUBY_SCRIPT)],
    ids=["kotlin", "ruby"],
)
def test_documented_commands_run_the_approved_payment(
    doc_runner, tmp_path, required_program, commands
):
    find_program(required_program)
    with doc_runner.start("sh", commands, start_new_session=True) as shell:
        try:
            task_id = shell.stdout.readline().split()[-1]
            run_chap(
                "approve", task_id, "--yes", "--db", tmp_path / "chap.db", "--as", "ana@example.org"
            )
            assert shell.wait(timeout=120) == 0
        finally:
            if shell.poll() is None:
                os.killpg(shell.pid, signal.SIGKILL)
    assert (tmp_path / "ledger.txt").read_text("utf-8") == "paid 500 to Café 東京\n"


def test_documented_command_generates_swift_bindings(doc_runner, tmp_path):
    doc_runner.run("sh", SWIFT_SCRIPT)
    assert "func claim(" in (tmp_path / "build" / "swift" / "chap.swift").read_text()

"""Packaging checks that compile nothing."""

import email
import json

import pytest
from support import ROOT, find_program


@pytest.fixture
def sdist_directory(build_distribution, run_command, tmp_path):
    run_command("tar", "-xzf", build_distribution("sdist"))
    (directory,) = tmp_path.iterdir()
    return directory


def test_sdist_contains_a_complete_locked_workspace(sdist_directory, repository, run_command):
    output = run_command("cargo", "metadata", "--locked", "--format-version=1", cwd=sdist_directory)
    local_crates = [crate for crate in json.loads(output)["packages"] if crate["source"] is None]
    assert {"chap-cli", "chap-server", "chap-python"} <= {crate["name"] for crate in local_crates}

    def list_files(root, directory):
        return {path.relative_to(root) for path in (root / directory).rglob("*") if path.is_file()}

    for directory in ("server/assets", "cli/src", "store/src", "bindings-python/python"):
        assert list_files(sdist_directory, directory) == list_files(repository, directory) != set()
    assert (sdist_directory / "bindings-python" / "backend.py").exists()
    metadata = email.message_from_bytes((sdist_directory / "PKG-INFO").read_bytes())
    assert (metadata["Name"], metadata["Version"]) == (
        "chap-coordinator",
        local_crates[0]["version"],
    )
    assert (sdist_directory / metadata["License-File"]).read_bytes() == (
        ROOT / "LICENSE"
    ).read_bytes()


def test_release_workflow_passes_actionlint(run_command):
    assert (
        run_command(find_program("actionlint"), ROOT / ".github" / "workflows" / "release.yml")
        == ""
    )

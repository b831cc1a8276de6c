"""Runs the code blocks of the guides that need no server."""

import pytest
from compat.reference import ReferenceStore
from support import run_chap
from support.doc_examples import DocExampleRunner, list_code_blocks
from support.embedded_workspace import ADMIN, EmbeddedWorkspace


@pytest.mark.parametrize("page", ["docs/gate.md", "docs/policy.md", "docs/adapters.md"])
def test_python_blocks_of_a_guide_run_as_one_program(page, tmp_path):
    program = "\n".join([*list_code_blocks(page, "python"), "print('the end')"])
    assert DocExampleRunner(tmp_path).run("python", program).endswith("the end\n")


def test_policy_example_requires_two_approvals_for_a_large_transfer(tmp_path):
    embedded_workspace = EmbeddedWorkspace(tmp_path / "chap.db")
    treasury = [f"human:{name}@example.org" for name in ("ana", "ben", "cy")]
    for uri in treasury:
        embedded_workspace.call(uri, "participant.join", type="human")
    (policy,) = list_code_blocks("docs/policy.md", "json")
    (tmp_path / "policy.json").write_text(policy)
    run_chap("policy", tmp_path / "policy.json", "--db", embedded_workspace.path, "--as", ADMIN)
    small, large = (embedded_workspace.request({"amount": amount}) for amount in (10_000, 10_001))
    for review in (small, large):
        embedded_workspace.approve(review.task_id, treasury[0])
    assert (small.wait(0).outcome, large.wait(0).outcome) == ("approved", "pending")
    embedded_workspace.approve(large.task_id, treasury[2])
    assert large.wait(0).outcome == "approved"


def test_reference_api_example_runs(tmp_path):
    (program,) = list_code_blocks("docs/compatibility.md", "python")
    assert DocExampleRunner(tmp_path).run("python", program) == "1\n"


def test_migration_example_imports_a_reference_store(tmp_path):
    reference_store = ReferenceStore(tmp_path / "reference", "reviews")
    reference_store.db.rename(tmp_path / "old.db")
    (commands,) = list_code_blocks("docs/compatibility.md", "sh")
    assert reference_store.state["chain_head"] in DocExampleRunner(tmp_path).run("sh", commands)

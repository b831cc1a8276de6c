from hooks.agent import wait_for_exit
from support.doc_examples import PATH, list_code_blocks

PAGE = "docs/hooks.md"


def test_documented_commands_run(unhooked_agent):
    unhooked_agent.env["PATH"] = PATH
    process_result = wait_for_exit(
        unhooked_agent.popen(["sh", "-ec", "".join(list_code_blocks(PAGE, "sh"))])
    )
    assert process_result.returncode == 0, process_result.stderr
    assert str(unhooked_agent.project / "laptop.token") in unhooked_agent.settings_path.read_text()


def test_documented_policy_behaves_as_described(unhooked_agent):
    unhooked_agent.install("--reviewer", "human:ana", "--wait", 0).write_policy(
        *list_code_blocks(PAGE, "json")
    )
    unhooked_agent.assert_allowed("git status")
    assert "Write a migration" in unhooked_agent.assert_denied("psql -c 'drop table users'")
    assert "waits for a person" in unhooked_agent.assert_denied("git push")

from support.doc_examples import DocExampleRunner, list_code_blocks

GATE_EXAMPLE, BRIDGE_EXAMPLE = list_code_blocks("README.md", "python")
_, COMMANDS = list_code_blocks("README.md", "sh")


def test_gate_example_pays_after_approval_and_its_log_verifies(tmp_path):
    runner = DocExampleRunner(tmp_path)
    with runner.start("python", GATE_EXAMPLE) as agent:
        try:
            task_id = agent.stdout.readline().split()[-1]
            output = runner.run("sh", COMMANDS.replace("TASK", task_id), stdin="y\n")
            assert "The checkpoint that you kept covers" in output
            assert agent.stdout.read() == "Paid 500\n"
        finally:
            agent.kill()
    assert runner.run("python", GATE_EXAMPLE) == f"Waiting on {task_id}\nPaid 500\n"


def test_bridge_example_records_an_approval(tmp_path):
    assert DocExampleRunner(tmp_path).run("python", BRIDGE_EXAMPLE) == "decide.approve\n"

from support import find_program
from support.doc_examples import DocExampleRunner


def test_server_doc_examples_run(tmp_path):
    find_program("curl")
    with DocExampleRunner(tmp_path) as runner:
        output = runner.run_page("docs/server.md")
        assert "human:ana@example.org" in runner.server.stdout
    assert "task.settle" in output and '"tasks":[{' in output

from support.doc_examples import DocExampleRunner, list_fenced_blocks


def test_deploy_doc_examples_run(db, tmp_path):
    for block in list_fenced_blocks("docs/deploy.md"):
        # The later blocks require exclusive use of the store.
        with DocExampleRunner(tmp_path, CHAP_DB=db) as runner:
            runner.run(*block)
            if "chap serve" in block[1]:
                assert runner.server.request("GET", "/health").status == 200

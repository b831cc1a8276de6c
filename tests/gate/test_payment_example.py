import json
import subprocess
import sys
import time

from support import ROOT, run_chap

AGENT_COMMAND = [sys.executable, ROOT / "examples" / "payment-agent" / "agent.py"]
RECEIPT = "INV-7: paid 50.00 to acct-9\n"


def test_edited_payment_runs_once_across_a_kill_and_restarts(tmp_path):
    db_arguments = ["--db", tmp_path / "chap.db"]

    def list_inbox():
        return json.loads(run_chap("inbox", *db_arguments, "--json").stdout)["tasks"]

    def start_agent():
        agent = subprocess.Popen(AGENT_COMMAND, cwd=tmp_path, stdout=subprocess.PIPE, text=True)
        agent.stdout.readline()
        return agent

    with start_agent() as agent:
        while agent.poll() is None and not list_inbox():
            time.sleep(0.02)
        agent.kill()
    assert not (tmp_path / "ledger.txt").exists()

    with start_agent() as agent:
        try:
            (task,) = list_inbox()
            editor_env = {"VISUAL": "sed -i.bak s/500.00/50.00/", "TMPDIR": str(tmp_path)}
            run_chap(
                "edit",
                task["id"],
                *db_arguments,
                "--as",
                "ana@example.org",
                stdin="y\n",
                env=editor_env,
            )
            assert agent.stdout.read() == RECEIPT
        finally:
            agent.kill()

    assert subprocess.check_output(AGENT_COMMAND, cwd=tmp_path, text=True).endswith(RECEIPT)
    assert (tmp_path / "ledger.txt").read_text() == RECEIPT

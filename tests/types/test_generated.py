import os
import subprocess
import sys

import pytest
from support import ROOT

CLIENT_SOURCE = """
from chap_coordinator import Coordinator

api = Coordinator().api
task: str = api.task.create(workspace="w", from_="agent:a", kind="k", input=1)["task_id"]
api.decide.approve(workspace="w", from_="human:h", task_id=task, comment="ok")
api.decide.approve({"workspace": "w", "from": "human:h"}, task_id=task)
"""


def run_python(*arguments, **options):
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True, **options)


@pytest.mark.parametrize("tool", ["generate.py", "chart.py"])
def test_generated_files_match_their_sources(tool):
    process = run_python(ROOT / "tools" / tool, "--check")
    assert process.returncode == 0, process.stdout + process.stderr


def test_misspelt_parameter_or_result_field_is_a_type_error(tmp_path):
    (tmp_path / "right.py").write_text(CLIENT_SOURCE)
    misspelt = CLIENT_SOURCE.replace("comment", "coment").replace('["task_id"]', '["taskid"]')
    (tmp_path / "wrong.py").write_text(misspelt)
    env = {**os.environ, "MYPYPATH": str(ROOT / "bindings-python" / "python")}
    flags = ("--strict", "--follow-imports=silent")
    report = run_python("-m", "mypy", *flags, "right.py", "wrong.py", cwd=tmp_path, env=env).stdout
    errors = [line for line in report.splitlines() if ": error:" in line]
    assert [line.split(": ")[0] for line in errors] == ["wrong.py:5", "wrong.py:6"], report
    assert "taskid" in errors[0]

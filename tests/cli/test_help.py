import re

from support import run_chap


def test_command_help_starts_with_its_summary_line():
    listed = dict(re.findall(r"^  (?!help)(\w+) +(.+)$", run_chap("--help").stdout, re.MULTILINE))
    assert {"serve", "hook"} <= listed.keys()
    assert {name: run_chap(name, "--help").stdout.splitlines()[0] for name in listed} == listed

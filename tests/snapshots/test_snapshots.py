"""The public interfaces match the snapshots in `expected/`, which contain no prose.

After an intended change, run with CHAP_UPDATE_SNAPSHOTS=1 and review the diff.
"""

import os
from pathlib import Path

import pytest
from snapshots.cli_snapshot import collect_cli
from snapshots.node_snapshot import collect_node_exports
from snapshots.python_snapshot import collect_python_exports
from snapshots.schema_snapshot import collect_schema

UPDATE_VARIABLE = "CHAP_UPDATE_SNAPSHOTS"


@pytest.mark.parametrize(
    ("name", "collect_lines", "allows_additions"),
    [
        # An added line here can be a new constraint or a new required argument.
        pytest.param("schema", collect_schema, False, id="schema"),
        pytest.param("cli", collect_cli, False, id="cli"),
        pytest.param("python", collect_python_exports, True, id="python"),
        pytest.param("node", collect_node_exports, True, id="node"),
    ],
)
def test_interface_matches_snapshot(name, collect_lines, allows_additions):
    path = Path(__file__).with_name("expected") / f"{name}.txt"
    actual = set(collect_lines())
    if os.environ.get(UPDATE_VARIABLE) == "1":
        path.write_text("".join(f"{line}\n" for line in sorted(actual)))
    expected = set(path.read_text().splitlines())
    differences = [f"- {line}" for line in sorted(expected - actual)]
    if not allows_additions:
        differences += [f"+ {line}" for line in sorted(actual - expected)]
    if differences:
        heading = f"the build differs from {path.name}; if intended, set {UPDATE_VARIABLE}=1"
        pytest.fail("\n".join([heading, *differences]), pytrace=False)

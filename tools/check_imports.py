"""Fails on a file-level import cycle, and on a Rust import that violates its crate's layers."""

import argparse
import sys
from collections.abc import Iterator
from pathlib import Path

from import_graph.cycles import check_cycles
from import_graph.javascript import list_javascript_imports
from import_graph.layers import LayerTable, check_layers
from import_graph.python import list_python_imports
from import_graph.rust_resolver import Crate

# Each crate's layers, lowest first, as paths under src/. A file may import from its own entry and
# from earlier rows. Entries on one row are independent, and `directory/*` makes each child of the
# directory an entry of its own. The most specific entry applies.
RUST_LAYERS: dict[str, LayerTable] = {
    "core": [
        ["primitives"],
        ["json"],
        ["protocol"],
        ["crypto"],
        ["model"],
        ["storage"],
        ["proof"],
        ["capability"],
        ["schema"],
        ["engine"],
        ["rules"],
        ["methods/*"],
        ["methods/registry.rs"],
        ["methods/mod.rs"],
        ["dispatch"],
        ["lib.rs"],
    ],
    "store": [["common"], ["sqlite", "postgres"], ["open.rs"], ["lib.rs"]],
    "runtime": [
        ["platform"],
        ["integrations"],
        ["client"],
        ["gate"],
        ["audit"],
        ["admin"],
        ["capability"],
        ["agent_hooks"],
        ["lib.rs"],
    ],
    "server": [
        ["state"],
        ["http"],
        ["api/*"],
        ["api/mod.rs"],
        ["background"],
        ["serve.rs"],
        ["lib.rs"],
    ],
    "cli": [
        ["support"],
        ["commands/review"],
        ["commands/audit"],
        ["commands/server"],
        ["commands/hooks"],
        ["commands/mod.rs"],
        ["main.rs"],
    ],
}
RUST_CRATE_ROOTS = ["*/src/lib.rs", "*/src/main.rs"]
PYTHON_PACKAGES = [
    "bindings-python/python/*",
    "adapters/*/src/*",
    "benches",
    "tests/support",
    "tools/import_graph",
]
JAVASCRIPT_DIRECTORIES = ["bindings-node/ts", "adapters/*/src", "server/assets/js"]


def expand_patterns(root: Path, patterns: list[str]) -> list[Path]:
    return sorted(path for pattern in patterns for path in root.glob(pattern))


def check_crate(root_file: Path) -> Iterator[str]:
    crate, source_directory = Crate(root_file), root_file.parent
    imports = crate.list_imports()
    yield from check_cycles(imports)
    for location, name in crate.list_root_reexport_uses():
        yield f"{location}: crate::{name} is a crate-root re-export; import it from its module"
    if table := RUST_LAYERS.get(source_directory.parent.name):
        yield from check_layers(table, source_directory, crate.list_files(), imports)


def check_repository(root: Path) -> Iterator[str]:
    for root_file in expand_patterns(root, RUST_CRATE_ROOTS):
        yield from check_crate(root_file)
    yield from check_cycles(list_python_imports(expand_patterns(root, PYTHON_PACKAGES)))
    yield from check_cycles(list_javascript_imports(expand_patterns(root, JAVASCRIPT_DIRECTORIES)))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", nargs="?", type=Path, default=Path(__file__).parents[1])
    root = parser.parse_args().root.resolve()
    if not root.is_dir():
        parser.error(f"root {root} is not a directory")
    violations = list(check_repository(root))
    for violation in violations:
        print(violation.replace(f"{root}/", ""))
    return 1 if violations else 0


if __name__ == "__main__":
    sys.exit(main())

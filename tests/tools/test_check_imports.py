"""tools/check_imports.py, run on small generated source trees."""

import subprocess
import sys

import pytest
from support import ROOT


@pytest.fixture
def check_tree(tmp_path):
    def run_check(directory, sources):
        """Writes `sources` under `directory`, and returns the tool's output lines."""
        for name, source in sources.items():
            path = tmp_path / directory / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(source)
        command = [sys.executable, ROOT / "tools" / "check_imports.py", tmp_path]
        process = subprocess.run(command, capture_output=True, text=True, timeout=60)
        assert (process.returncode, process.stderr) == (int(bool(process.stdout)), "")
        return process.stdout.replace(f"{directory}/", "").splitlines()

    return run_check


def build_crate(first_source):
    """A crate in which inner/second.rs imports first.rs, so the reverse import is a cycle."""
    return {
        "lib.rs": "mod first; mod inner;",
        "first.rs": f"pub struct First;\n{first_source}",
        "inner/mod.rs": "pub mod second; pub use self::second::{Second as Alias, second};",
        "inner/second.rs": "use crate::first::First; pub struct Second; pub fn second() {}",
    }


@pytest.mark.parametrize(
    "source",
    [
        "use crate::inner::second::Second;",
        "use super::{inner::{second::{Second as _}}};",
        "use crate::inner::Alias;",
        "use crate::inner::second::*;",
        "use crate::inner::{self as renamed}; type T = renamed::Alias;",
        "fn run() { crate::inner::second(); }",
        "fn run() { use crate::inner::Alias; }",
        "fn run() { T { ..super::inner::Alias::default() } }",
        "mod inline { use super::super::inner::Alias; }",
        "fn run<'a>(_: &'a u8) -> char { '\"'; crate::inner::second(); '\"' }",
        "#[cfg(test)] mod tests { fn run() {} } use crate::inner::Alias;",
        "struct Pair(pub (crate::inner::Alias, u8));",
        "macro_rules! local { () => { $crate::inner::Alias } }",
    ],
)
def test_rust_cycle_is_reported_with_defining_files(check_tree, source):
    assert check_tree("sample/src", build_crate(source)) == [
        "import cycle among 2 files: first.rs, inner/second.rs",
        "  first.rs:2 imports inner/second.rs",
        "  inner/second.rs:1 imports first.rs",
    ]


@pytest.mark.parametrize(
    "source",
    [
        "/// crate::inner::Alias",
        "/* /* nested */ crate::inner::Alias */",
        'const TEXT: &str = "\\" crate::inner::Alias";',
        'const TEXT: &str = r#"" crate::inner::Alias"#;',
        "#[cfg(test)] mod tests { use crate::inner::Alias; }",
        "#[cfg(test)] #[allow(unused)] pub(crate) mod tests;",
        "#[macro_export] macro_rules! exported { () => { $crate::inner::Alias } }",
        "use other_crate::inner::Alias; use ::inner::Alias as Other;",
        "pub(in crate::inner) fn run() -> impl Sized + use<> {}",
    ],
)
def test_rust_non_import_is_ignored(check_tree, source):
    assert check_tree("sample/src", build_crate(source)) == []


@pytest.mark.parametrize(("code", "is_cycle"), [("", False), ("fn run(_: Child) {}", True)])
def test_reexport_in_mod_file_counts_only_when_used_there(check_tree, code, is_cycle):
    sources = {
        "lib.rs": "mod parent;",
        "parent/mod.rs": f"mod child; pub use child::Child; struct Parent; {code}",
        "parent/child.rs": "use super::Parent; pub struct Child;",
    }
    assert bool(check_tree("sample/src", sources)) == is_cycle


@pytest.mark.parametrize("reexport", ["first::First", "first::*"])
@pytest.mark.parametrize(
    "source",
    ["use crate::{First, exported};", "type T = super::First;", "use crate::*; type T = First;"],
)
def test_crate_root_reexport_is_reported(check_tree, reexport, source):
    sources = {
        "lib.rs": f"mod first; mod second; pub use {reexport};",
        "first.rs": "pub struct First; #[macro_export] macro_rules! exported { () => {} }",
        "second.rs": source,
    }
    assert check_tree("sample/src", sources) == [
        "second.rs:1: crate::First is a crate-root re-export; import it from its module"
    ]


@pytest.mark.parametrize(
    ("crate", "source", "target", "expected_reason"),
    [
        ("core", "model/task", "json/value", None),
        ("core", "json/value", "json/parse", None),
        ("core", "json/value", "model/task", "model is a higher layer than json"),
        ("core", "methods/registry", "methods/task", None),
        ("core", "methods/task", "methods/registry", "methods/registry.rs is a higher layer"),
        ("core", "methods/task", "methods/audit", "methods/task.rs and methods/audit.rs must be"),
        ("store", "sqlite/file", "postgres/pool", "sqlite and postgres must be independent"),
        ("server", "api/mcp/proxy", "api/mcp/tools", None),
        ("server", "api/a2a/card", "api/mcp/tools", "api/a2a and api/mcp must be independent"),
    ],
)
def test_rust_import_is_checked_against_layers(check_tree, crate, source, target, expected_reason):
    sources = {f"{source}.rs": f"use crate::{target.replace('/', '::')}::Item;"}
    sources[f"{target}.rs"] = "pub struct Item;"
    for module in (source, target):
        parent_file, directory = "lib.rs", ""
        for name in module.split("/"):
            if f"mod {name};" not in sources.setdefault(parent_file, ""):
                sources[parent_file] += f"pub mod {name};"
            directory += f"{name}/"
            parent_file = f"{directory}mod.rs"
    lines = check_tree(f"{crate}/src", sources)
    if expected_reason is None:
        assert lines == []
    else:
        (line,) = lines
        assert line.startswith(f"{source}.rs:1 imports {target}.rs: {expected_reason}")


def test_rust_file_outside_layers_is_reported(check_tree):
    assert check_tree("store/src", {"lib.rs": "mod loose;", "loose.rs": ""}) == [
        "loose.rs is in no layer; move it, or add it to RUST_LAYERS"
    ]


@pytest.mark.parametrize(
    ("source", "is_cycle"),
    [
        ("from .inner.second import Second", True),
        ("from .inner import second", True),
        ("import sample.inner.second", True),
        ("if TYPE_CHECKING:\n    from sample.inner.second import Second", True),
        ("def run():\n    from .inner import second", True),
        ("from . import First", True),
        ("from . import inner", False),
        ("import second  # from .inner import second", False),
    ],
)
def test_python_cycle_is_reported(check_tree, source, is_cycle):
    sources = {
        "__init__.py": "from .first import First",
        "first.py": source,
        "inner/__init__.py": "",
        "inner/second.py": "from ..first import First",
    }
    lines = check_tree("adapters/example/src/sample", sources)
    assert bool(lines) == is_cycle
    assert all("first.py" in line for line in lines)


@pytest.mark.parametrize(
    ("directory", "suffix"), [("bindings-node/ts", "ts"), ("server/assets/js", "js")]
)
@pytest.mark.parametrize(
    ("source", "is_cycle"),
    [
        ('import {\n  second,\n} from "./inner/second.js";', True),
        ('import type { Second } from "./inner/second.js";', True),
        ("export * from './inner/second.js';", True),
        ('import "./inner/second.js";', True),
        ('const pattern = /[`/*]/; await import("./inner/second.js"); /* ` */', True),
        ('// import "./inner/second.js";', False),
        ('/*\nimport "./inner/second.js";\n*/', False),
        ('const text = `\nimport "./inner/second.js"`;', False),
    ],
)
def test_javascript_cycle_is_reported(check_tree, directory, suffix, source, is_cycle):
    sources = {f"first.{suffix}": source, f"inner/second.{suffix}": 'import "../first.js";'}
    expected = [f"import cycle among 2 files: first.{suffix}, inner/second.{suffix}"]
    assert check_tree(directory, sources)[:1] == (expected if is_cycle else [])

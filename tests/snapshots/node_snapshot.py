"""Lists the Node packages' exported names and members, from the declarations that tsc emits.

Unlike the modules at run time, declarations include types and omit `@internal` members.
"""

import json
import re

from support import ROOT, require_dependency

PACKAGE_DIRECTORIES = [ROOT / "bindings-node", ROOT / "adapters" / "ai-sdk"]
DECLARATION = re.compile(
    r"^(export )?(?:declare )?(?:abstract )?(?:class|interface|type|function|const|enum) (\w+)"
    r"(.*)((?:\n .*)*)",
    re.MULTILINE,
)
MEMBER = re.compile(r"^ {4}(?:(?:static|abstract|readonly|get|set) )*(\w+)[?(<:]", re.MULTILINE)
MODULE_REFERENCE = re.compile(
    r'^(import|export) (?:type )?(?:\*(?: as (\w+))?|\{(.*)\}) from "(\..*)\.js";', re.MULTILINE
)


def parse_exports(path):
    """Maps each name that the declaration file at `path` exports to the names of its members."""
    source = re.sub(r"(?s) */\*\*.*?\*/\n", "", path.read_text())
    exports, scope, base_names = {}, {}, {}
    for keyword, namespace, specifiers, module in MODULE_REFERENCE.findall(source):
        if namespace:
            (exports if keyword == "export" else scope)[namespace] = set()
            continue
        bindings = available = parse_exports(path.parent / f"{module}.d.ts")
        if specifiers:
            pairs = re.findall(r"(?:type )?(\w+)(?: as (\w+))?", specifiers)
            bindings = {alias or name: available.get(name, set()) for name, alias in pairs}
        (exports if keyword == "export" else scope).update(bindings)
    for is_exported, name, header, body in DECLARATION.findall(source):
        members = scope.setdefault(name, set())
        members |= set(MEMBER.findall(body)) - {"constructor"}
        base_names[name] = re.findall(r"(?:extends|,) (\w+)(?=[ ,])", re.sub(r"<.*>", "", header))
        if is_exported:
            exports[name] = members
    for name, bases in base_names.items():
        scope[name].update(*(scope.get(base, set()) for base in bases))
    return exports


def collect_node_exports():
    for directory in PACKAGE_DIRECTORIES:
        require_dependency((directory / "build").exists(), f"{directory.name}/build (make setup)")
        package = json.loads((directory / "package.json").read_text())
        entry_points = package["exports"]
        if isinstance(entry_points, str):
            entry_points = {".": entry_points}
        for subpath, target in entry_points.items():
            label = package["name"] + subpath.removeprefix(".")
            yield label
            if target.endswith(".js"):
                for name, members in parse_exports(
                    (directory / target).with_suffix(".d.ts")
                ).items():
                    yield f"{label} {name}"
                    yield from (f"{label} {name}.{member}" for member in members)

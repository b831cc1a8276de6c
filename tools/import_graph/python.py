"""Lists the imports of Python packages, including those in functions and under TYPE_CHECKING."""

import ast
from collections.abc import Iterable, Iterator
from pathlib import Path

from .edges import Import, Location

ModuleName = tuple[str, ...]


def index_modules(package_directories: Iterable[Path]) -> dict[ModuleName, Path]:
    modules = {}
    for directory in package_directories:
        # A stub stands for a module that has no source.
        for file in [*directory.rglob("*.pyi"), *directory.rglob("*.py")]:
            name = file.relative_to(directory.parent).with_suffix("").parts
            modules[name[:-1] if file.stem == "__init__" else name] = file
    return modules


def list_imported_names(node: ast.Import | ast.ImportFrom, package: ModuleName) -> list[ModuleName]:
    """The absolute dotted names that `node` imports, each a module or an attribute of one."""
    if isinstance(node, ast.Import):
        return [tuple(alias.name.split(".")) for alias in node.names]
    base = package[: len(package) - node.level + 1] if node.level else ()
    module = node.module.split(".") if node.module else []
    return [(*base, *module, alias.name) for alias in node.names]


def list_python_imports(package_directories: Iterable[Path]) -> Iterator[Import]:
    modules = index_modules(package_directories)
    for module, file in modules.items():
        package = module if file.stem == "__init__" else module[:-1]
        for node in ast.walk(ast.parse(file.read_bytes(), file)):
            if isinstance(node, ast.Import | ast.ImportFrom):
                for name in list_imported_names(node, package):
                    if target := modules.get(name) or modules.get(name[:-1]):
                        yield Import(Location(file, node.lineno), target)

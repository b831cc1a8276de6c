"""Lists the relative imports of JavaScript and TypeScript files, including type-only ones."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from .edges import Import, Location

SOURCE_SUFFIXES = {".js", ".mjs", ".cjs", ".ts", ".mts", ".cts"}
# The later alternatives consume comments and literals, so an import inside one does not match.
IMPORT_OR_IGNORED = re.compile(
    r"""
      \b(?: from | import | import\s*\( | require\s*\( ) \s* ["'] (?P<specifier> \.[^"'\n]* ) ["']
    | //[^\n]* | /\*.*?\*/
    | "(?:\\.|[^"\\\n])*" | '(?:\\.|[^'\\\n])*' | `(?:\\.|[^`\\])*`
    | [=(,:]\s* /(?![/*]) (?: \\. | \[(?:\\.|[^\]\\\n])*\] | [^/\\\[\n] )+ /
    """,
    re.VERBOSE | re.DOTALL,
)


def resolve_specifier(file: Path, specifier: str, files: set[Path]) -> Path | None:
    path = Path(os.path.normpath(file.parent / specifier))
    # TypeScript sources are imported under the suffix of their output.
    candidates = [path, path.with_suffix(path.suffix.replace("js", "ts"))]
    return next((candidate for candidate in candidates if candidate in files), None)


def list_javascript_imports(directories: Iterable[Path]) -> Iterator[Import]:
    paths = (path for directory in directories for path in directory.rglob("*"))
    files = {path for path in paths if path.suffix in SOURCE_SUFFIXES}
    for file in files:
        source = file.read_text(encoding="utf-8")
        for match in IMPORT_OR_IGNORED.finditer(source):
            specifier = match["specifier"]
            if specifier and (target := resolve_specifier(file, specifier, files)):
                yield Import(Location(file, source.count("\n", 0, match.end()) + 1), target)

"""The edges of an import graph."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True, order=True)
class Location:
    file: Path
    line: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


@dataclass(frozen=True, order=True)
class Import:
    source: Location
    target: Path
    # True for a declaration that only republishes a name. Importers of that name have an edge to
    # its defining file instead, so this one counts for layers and not for cycles.
    is_reexport: bool = False

    def __str__(self) -> str:
        return f"{self.source} imports {self.target}"

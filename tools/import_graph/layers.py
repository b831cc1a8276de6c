"""Checks imports against a table of layers."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from .edges import Import

LayerTable = list[list[str]]


class Layer(NamedTuple):
    row_index: int
    name: str


def find_layer(table: LayerTable, relative_path: Path) -> Layer | None:
    """The layer of the longest entry that matches; an exact entry precedes a wildcard."""
    row_indexes = {entry: index for index, row in enumerate(table) for entry in row}
    for prefix in [relative_path, *relative_path.parents]:
        for entry in (prefix, prefix.parent / "*"):
            if entry.as_posix() in row_indexes:
                return Layer(row_indexes[entry.as_posix()], prefix.as_posix())
    return None


def check_layers(
    table: LayerTable, source_directory: Path, files: Iterable[Path], imports: Iterable[Import]
) -> Iterator[str]:
    """Yields one message for each file outside `table`, and each pair of files that violates it."""
    layers = {file: find_layer(table, file.relative_to(source_directory)) for file in sorted(files)}
    for file, layer in layers.items():
        if layer is None:
            yield f"{file} is in no layer; move it, or add it to RUST_LAYERS"
    first_imports: dict[tuple[Path, Path], Import] = {}
    for edge in sorted(imports):
        first_imports.setdefault((edge.source.file, edge.target), edge)
    for edge in first_imports.values():
        source, target = layers[edge.source.file], layers[edge.target]
        if source is None or target is None or source == target:
            continue
        if source.row_index == target.row_index:
            yield f"{edge}: {source.name} and {target.name} must be independent"
        elif source.row_index < target.row_index:
            yield f"{edge}: {target.name} is a higher layer than {source.name}"

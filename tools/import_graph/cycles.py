"""Finds the strongly connected components of an import graph."""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from pathlib import Path

from .edges import Import

Graph = dict[Path, list[Import]]


def find_shortest_paths(graph: Graph, start: Path) -> dict[Path, list[Import]]:
    """Maps each file reachable from `start` to a shortest path; `start` itself maps to a cycle."""
    paths: dict[Path, list[Import]] = {}
    queue: deque[tuple[Path, list[Import]]] = deque([(start, [])])
    while queue:
        file, path = queue.popleft()
        for edge in graph.get(file, []):
            if edge.target not in paths:
                paths[edge.target] = [*path, edge]
                queue.append((edge.target, paths[edge.target]))
    return paths


def check_cycles(imports: Iterable[Import]) -> Iterator[str]:
    """Yields one message for each component, with its files and its shortest cycle."""
    graph: Graph = defaultdict(list)
    for edge in sorted(imports):
        if not edge.is_reexport and edge.source.file != edge.target:
            graph[edge.source.file].append(edge)
    paths = {file: find_shortest_paths(graph, file) for file in graph}
    components = {
        tuple(sorted(other for other in paths[file] if file in paths.get(other, {})))
        for file in graph
        if file in paths[file]
    }
    for files in sorted(components):
        cycle = min((paths[file][file] for file in files), key=len)
        heading = f"import cycle among {len(files)} files: {', '.join(map(str, files))}"
        yield "\n  ".join([heading, *map(str, cycle)])

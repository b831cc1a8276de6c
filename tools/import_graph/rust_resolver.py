"""Resolves the paths in a Rust crate to the files that define their items."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from .edges import Import, Location
from .rust_parser import GLOB, Module, Reference, Segments, Use, parse_crate

# A `pub use` in one of these files is a declaration, not a dependency of the file's own code.
MODULE_INDEX_FILES = {"lib.rs", "main.rs", "mod.rs"}


@dataclass(frozen=True)
class Resolution:
    # The module itself or the one that defines the item; None outside the crate.
    module: Module | None
    is_item: bool = False
    # The name of the crate root's re-export that the path goes through.
    root_reexport: str | None = None


EXTERNAL = Resolution(None)


class Crate:
    def __init__(self, root_file: Path) -> None:
        self._root = parse_crate(root_file)
        self._modules = list(self._root.list_modules())
        self._macros = {name for module in self._modules for name in module.exported_macros}
        # Stops the recursion on `use name;` and on glob imports that refer to each other.
        self._active_lookups: set[tuple[Module, str]] = set()

    def list_files(self) -> set[Path]:
        return {module.file for module in self._modules}

    def list_imports(self) -> list[Import]:
        imports = []
        for module in self._modules:
            is_index_file = module.file.name in MODULE_INDEX_FILES
            for reference, use, resolution in self._resolve_references(module):
                # Naming a module is no dependency; the paths that start with it are.
                if resolution.module and (resolution.is_item or (use and use.bound_name == GLOB)):
                    is_reexport = is_index_file and use is not None and use.is_public
                    imports.append(Import(reference.location, resolution.module.file, is_reexport))
        return imports

    def list_root_reexport_uses(self) -> list[tuple[Location, str]]:
        """The first use of each of the root's re-exports in every other file."""
        first_uses: dict[tuple[Path, str], Location] = {}
        for module in self._modules:
            if module.file == self._root.file:
                continue
            for reference, _, resolution in self._resolve_references(module):
                if name := resolution.root_reexport:
                    first_uses.setdefault((module.file, name), reference.location)
        return sorted((location, name) for (_, name), location in first_uses.items())

    def _resolve_references(
        self, module: Module
    ) -> Iterator[tuple[Reference, Use | None, Resolution]]:
        for use in module.uses:
            yield use.reference, use, self._resolve_path(module, use.reference.segments)
        for segments, location in module.paths.items():
            yield Reference(location, segments), None, self._resolve_path(module, segments)

    def _resolve_path(self, scope: Module, segments: Segments) -> Resolution:
        current, root_reexport = Resolution(scope), None
        for index, name in enumerate(segments):
            if current.module is None or current.is_item:
                break
            module = current.module
            if name == "crate":
                current = Resolution(self._root)
            elif name == "super":
                current = Resolution(module.parent)
            elif name != "self":
                # An unknown first segment is a crate or a local. A later one is an item that a
                # macro defines.
                fallback = EXTERNAL if index == 0 else Resolution(module, is_item=True)
                is_last = index == len(segments) - 1
                current = self._look_up_name(module, name, is_last) or fallback
                # A re-export reached through another file's `use` is reported in that file.
                if module is self._root or index == 0:
                    root_reexport = root_reexport or current.root_reexport
        return replace(current, root_reexport=root_reexport)

    def _look_up_name(self, module: Module, name: str, is_last: bool) -> Resolution | None:
        """A module and a function may share `name`; only a path's last segment is the function."""
        key = (module, name)
        child = module.children.get(name)
        if child and (not is_last or key in self._active_lookups):
            return Resolution(child)
        if key in self._active_lookups:
            return None
        self._active_lookups.add(key)
        try:
            return self._look_up_binding(module, name)
        finally:
            self._active_lookups.remove(key)

    def _look_up_binding(self, module: Module, name: str) -> Resolution | None:
        def mark_reexport(resolution: Resolution) -> Resolution:
            return replace(resolution, root_reexport=name) if module is self._root else resolution

        for use in module.uses:
            if use.bound_name == name:
                return mark_reexport(self._resolve_path(module, use.reference.segments))
        if name in module.children:
            return Resolution(module.children[name])
        if name in module.item_names:
            return Resolution(module, is_item=True)
        if module is self._root and name in self._macros:
            return EXTERNAL
        for use in module.uses:
            if use.bound_name == GLOB:
                source = self._resolve_path(module, use.reference.segments)
                if source.module is None or source.is_item:
                    continue
                if found := self._look_up_name(source.module, name, is_last=True):
                    return mark_reexport(found)
        return None

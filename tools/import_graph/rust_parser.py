"""Parses a Rust crate into its module tree, with each module's `use` declarations and paths.

A `use` inside a function is treated as part of the enclosing module.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from .edges import Location
from .rust_lexer import TokenStream

GLOB = "*"
ITEM_KEYWORDS = {"const", "enum", "fn", "static", "struct", "trait", "type", "union"}
Segments = tuple[str, ...]


@dataclass(frozen=True)
class Reference:
    location: Location
    segments: Segments


@dataclass(frozen=True)
class Use:
    reference: Reference
    bound_name: str
    is_public: bool


@dataclass(eq=False)
class Module:
    file: Path
    child_directory: Path
    parent: Module | None = None
    children: dict[str, Module] = field(default_factory=dict)
    item_names: set[str] = field(default_factory=set)
    exported_macros: set[str] = field(default_factory=set)
    uses: list[Use] = field(default_factory=list)
    # The first occurrence of every path outside a `use`, including single identifiers.
    paths: dict[Segments, Location] = field(default_factory=dict)

    def list_modules(self) -> Iterator[Module]:
        yield self
        for child in self.children.values():
            yield from child.list_modules()


def parse_use_tree(tokens: TokenStream, prefix: Segments, is_public: bool) -> Iterator[Use]:
    location, segments = tokens.get_location(), prefix
    # A leading `::` names another crate; the empty segment resolves to nothing.
    if tokens.accept_tokens("::"):
        segments += ("",)
    while not tokens.accept_tokens("{"):
        tokens.accept_tokens("$")
        segments += (tokens.take_token(),)
        if not tokens.accept_tokens("::"):
            if segments[-1] == "self" and prefix:
                segments = segments[:-1]
            bound_name = tokens.take_token() if tokens.accept_tokens("as") else segments[-1]
            path = segments[:-1] if bound_name == GLOB else segments
            yield Use(Reference(location, path), bound_name, is_public)
            return
    while tokens.peek_token() and not tokens.accept_tokens("}"):
        yield from parse_use_tree(tokens, segments, is_public)
        tokens.accept_tokens(",")


def skip_item(tokens: TokenStream) -> None:
    """Consumes tokens through the next `;` or `{...}`, but not the end of the enclosing block."""
    while (token := tokens.peek_token()) not in ("}", ""):
        tokens.skip_token_tree()
        if token in (";", "{"):
            return


def parse_child_module(tokens: TokenStream, parent: Module) -> None:
    name = tokens.take_token()
    directory = parent.child_directory / name
    if tokens.accept_tokens("{"):
        child = parent.children[name] = Module(parent.file, directory, parent)
        parse_block(tokens, child)
        return
    candidates = [directory.with_suffix(".rs"), directory / "mod.rs"]
    file = next((candidate for candidate in candidates if candidate.exists()), None)
    if file is None:
        raise SystemExit(f"{parent.file}: `mod {name};` has no file at {directory}.rs or mod.rs")
    child = parent.children[name] = Module(file, directory, parent)
    parse_block(TokenStream(file), child)


def parse_path(tokens: TokenStream, module: Module) -> None:
    location, previous_token = tokens.get_location(), tokens.peek_token(-1)
    is_member = previous_token == "::" or (previous_token == "." and tokens.peek_token(-2) != ".")
    segments = [tokens.take_token()]
    while tokens.peek_token() == "::" and tokens.peek_token(1).isidentifier():
        tokens.take_token()
        segments.append(tokens.take_token())
    if previous_token in ITEM_KEYWORDS:
        module.item_names.add(segments[0])
    if not is_member:
        module.paths.setdefault(tuple(segments), location)


def parse_visibility(tokens: TokenStream) -> bool:
    """Consumes `pub` and its scope, if present. In `pub (A, B)`, the group is a field's type."""
    if not tokens.accept_tokens("pub"):
        return False
    if tokens.peek_token() == "(" and (tokens.peek_token(1) == "in" or tokens.peek_token(2) == ")"):
        tokens.skip_token_tree()
    return True


def parse_block(tokens: TokenStream, module: Module) -> None:
    """Parses up to the `}` that closes the current block, or the end of the file."""
    while tokens.peek_token() and not tokens.accept_tokens("}"):
        is_public = parse_visibility(tokens)
        if tokens.accept_tokens("#", "[", "cfg", "(", "test", ")", "]"):
            skip_item(tokens)
        elif tokens.accept_tokens("#", "[", "macro_export", "]"):
            while tokens.peek_token() and not tokens.accept_tokens("macro_rules", "!"):
                tokens.take_token()
            module.exported_macros.add(tokens.take_token())
            tokens.skip_token_tree()
        # `use<...>` is a precise-capturing bound.
        elif tokens.peek_token(1) != "<" and tokens.accept_tokens("use"):
            module.uses += parse_use_tree(tokens, (), is_public)
        elif tokens.peek_token(2) in (";", "{") and tokens.accept_tokens("mod"):
            parse_child_module(tokens, module)
        elif tokens.accept_tokens("{"):
            parse_block(tokens, module)
        elif tokens.peek_token().isidentifier():
            parse_path(tokens, module)
        else:
            tokens.take_token()


def parse_crate(root_file: Path) -> Module:
    root = Module(root_file, root_file.parent)
    parse_block(TokenStream(root_file), root)
    return root

"""Writes the TypeScript types, the Python types and docs/methods.md from `chap schema`.

With `--check` it writes nothing, and exits with 1 if a file is out of date.
"""

import json
import keyword
import subprocess
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Schema = dict[str, Any]

ROOT = Path(__file__).resolve().parents[1]
GENERATED_NOTICE = "Generated from `chap schema` by tools/generate.py. Do not edit."
COMMON_PARAMS = {
    "workspace": "The workspace's name.",
    "from": "The sender's URI.",
    "ts": "The sender's own time for the call.",
    "idempotency_key": "Names the call, so that sending it again takes effect once.",
}


@dataclass(frozen=True)
class TypeSyntax:
    """The syntax of each JSON Schema type in one output language."""

    scalars: dict[str, str]
    any_type: str
    literal: str
    array: str
    mapping: str

    def format_type(self, schema: Schema) -> str:
        if "$ref" in schema:
            return str(schema["$ref"].rpartition("/")[2])
        if variants := schema.get("anyOf") or schema.get("oneOf"):
            return " | ".join(map(self.format_type, variants))
        if values := schema.get("enum") or ([schema["const"]] if "const" in schema else []):
            return " | ".join(self.literal.format(json.dumps(value)) for value in values)
        match schema.get("type"):
            case None:
                return self.any_type
            case list(json_types):
                return " | ".join(
                    self.format_type({**schema, "type": json_type}) for json_type in json_types
                )
            case "array":
                return self.array.format(self.format_type(schema.get("items") or {}))
            case "object":
                value_schema = schema.get("additionalProperties")
                return self.mapping.format(
                    self.format_type(value_schema if isinstance(value_schema, dict) else {})
                )
            case json_type:
                return self.scalars[json_type]


_JSON_TYPES = ("string", "integer", "number", "boolean", "null")
_TYPESCRIPT_SCALARS = dict(zip(_JSON_TYPES, ("string", "number", *_JSON_TYPES[2:]), strict=True))
_PYTHON_SCALARS = dict(zip(_JSON_TYPES, ("str", "int", "float", "bool", "None"), strict=True))
TYPESCRIPT = TypeSyntax(_TYPESCRIPT_SCALARS, "unknown", "{}", "Array<{}>", "Record<string, {}>")
PYTHON = TypeSyntax(_PYTHON_SCALARS, "Any", "Literal[{}]", "list[{}]", "dict[str, {}]")
PYTHON_INPUT = TypeSyntax(_PYTHON_SCALARS, "Any", "Literal[{}]", "Sequence[{}]", "Mapping[str, {}]")
MARKDOWN = TypeSyntax(
    dict(zip(_JSON_TYPES, _JSON_TYPES, strict=True)), "any", "{}", "[{}]", "{{name: {}}}"
)


def iterate_fields(schema: Schema) -> Iterator[tuple[str, Schema, bool]]:
    """Yields `(name, schema, is_required)` for each property."""
    for name, field in schema.get("properties", {}).items():
        yield name, field, name in schema.get("required", ())


def get_description(schema: Schema) -> str:
    return " ".join(schema.get("description", "").split())


def merge_common_params(method: Schema) -> Schema:
    """Returns the schema of `COMMON_PARAMS` followed by the method's own parameters."""
    method_params = method["params"]
    common = {name: {"type": "string", "description": text} for name, text in COMMON_PARAMS.items()}
    required_common = ["workspace", "from"] if method["writes"] else ["workspace"]
    return {
        "properties": common | method_params.get("properties", {}),
        "required": method_params.get("required", [])
        + required_common * (method["name"] != "workspace.create"),
    }


def group_methods(schema: Schema) -> dict[str, dict[str, Schema]]:
    grouped: dict[str, dict[str, Schema]] = {}
    for method in schema["methods"]:
        group, verb = method["name"].split(".")
        grouped.setdefault(group, {})[verb] = method
    return grouped


def render_typescript(schema: Schema) -> Iterator[str]:
    def render_comment(documented_schema: Schema, indent: str) -> Iterator[str]:
        if text := get_description(documented_schema):
            yield f"{indent}/** {text.replace('*/', '* /')} */"

    def render_members(object_schema: Schema, indent: str) -> Iterator[str]:
        for name, field, is_required in iterate_fields(object_schema):
            yield from render_comment(field, indent)
            yield f"{indent}{name}{'' if is_required else '?'}: {TYPESCRIPT.format_type(field)};"

    yield f"// {GENERATED_NOTICE}\n"
    for name, definition in schema["$defs"].items():
        yield from render_comment(definition, "")
        if "properties" in definition:
            yield from (f"export interface {name} {{", *render_members(definition, "  "), "}\n")
        else:
            yield f"export type {name} = {TYPESCRIPT.format_type(definition)};\n"
    yield "export interface MethodTable {"
    for method in schema["methods"]:
        yield from (f'  "{method["name"]}": {{', "    params: {")
        yield from render_members(merge_common_params(method), "      ")
        yield from ("    };", f"    result: {TYPESCRIPT.format_type(method['result'])};", "  };")
    yield "}\n"
    yield "type Call<Name extends keyof MethodTable, Promised> = ("
    yield '  params: MethodTable[Name]["params"],'
    yield ') => Promised extends true ? Promise<MethodTable[Name]["result"]>'
    yield '  : MethodTable[Name]["result"];\n'
    yield "export interface Api<Promised extends boolean> {"
    for group, methods in group_methods(schema).items():
        yield f"  {group}: {{"
        for verb, method in methods.items():
            yield from render_comment(method["params"], "    ")
            yield f'    {verb}: Call<"{method["name"]}", Promised>;'
        yield "  };"
    yield "}\n"
    names = [method["name"] for method in schema["methods"]]
    yield f"export const METHODS = {json.dumps(names, indent=2)} as const;\n"
    yield "/** The error codes. */\nexport const E = {"
    for error in schema["errors"]:
        yield f"  /** {error['meaning']} */\n  {error['name']}: {error['code']},"
    yield "} as const;"


def render_python(schema: Schema) -> Iterator[str]:
    def escape_keyword(name: str) -> str:
        return name + "_" * keyword.iskeyword(name)

    yield f"# {GENERATED_NOTICE}\n# A stub with no module: import it only under TYPE_CHECKING.\n"
    yield "from collections.abc import Mapping, Sequence"
    yield "from typing import Any, Literal, TypeAlias, TypedDict, overload\n"
    yield "from typing_extensions import NotRequired\n"
    for name, definition in schema["$defs"].items():
        types = {
            key: ("{}" if is_required else "NotRequired[{}]").format(PYTHON.format_type(field))
            for key, field, is_required in iterate_fields(definition)
        }
        if not types:
            yield f"{name}: TypeAlias = {PYTHON.format_type(definition)}"
        elif any(map(keyword.iskeyword, types)):
            pairs = ", ".join(f'"{key}": {type_text}' for key, type_text in types.items())
            yield f'{name} = TypedDict("{name}", {{{pairs}}})'
        else:
            yield f"class {name}(TypedDict):"
            yield from (f"    {key}: {type_text}" for key, type_text in types.items())
    for group, methods in group_methods(schema).items():
        yield f"class _{group.title()}Calls:"
        for verb, method in methods.items():
            keywords = ", ".join(
                f"{escape_keyword(name)}: {PYTHON_INPUT.format_type(field)}"
                f"{'' if is_required else ' = ...'}"
                for name, field, is_required in iterate_fields(merge_common_params(method))
            )
            for parameters in (f"*, {keywords}", "params: Mapping[str, Any], /, **more: Any"):
                result = PYTHON.format_type(method["result"])
                yield "    @overload"
                yield f"    def {escape_keyword(verb)}(self, {parameters}) -> {result}: ..."
    yield "class Api:"
    yield from (f"    {group}: _{group.title()}Calls" for group in group_methods(schema))


def render_markdown(schema: Schema) -> Iterator[str]:
    def format_type_link(type_schema: Schema) -> str:
        type_text = MARKDOWN.format_type(type_schema).removesuffix(" | null").replace("|", "\\|")
        return (
            f"[`{type_text}`](#{type_text.lower()})"
            if type_text in schema["$defs"]
            else f"`{type_text}`"
        )

    def render_table(object_schema: Schema, heading: str) -> Iterator[str]:
        if object_schema.get("properties"):
            yield f"| {heading} | Type | Required | Description |\n|---|---|---|---|"
            for name, field, is_required in iterate_fields(object_schema):
                type_link, description = format_type_link(field), get_description(field)
                yield f"| `{name}` | {type_link} | {'yes' * is_required} | {description} |"
            yield ""

    yield f"<!-- {GENERATED_NOTICE} -->\n\n# Methods\n"
    yield "Besides its own parameters, every method takes these strings:\n"
    yield from (f"- `{name}`: {text}" for name, text in COMMON_PARAMS.items())
    yield "\n[Types](#types) and [error codes](#errors) follow the methods.\n"
    yield "| Method | Profile | Caller | Logged | Privileged | While paused |"
    yield "|---|---|---|---|---|---|"
    for method in schema["methods"]:
        link = f"[`{method['name']}`](#{method['name'].replace('.', '')})"
        flags = " | ".join(
            "yes" * method[flag] for flag in ("writes", "privileged", "while_paused")
        )
        yield f"| {link} | {method['profile'] or ''} | {method['access']} | {flags} |"
    yield ""
    for method in schema["methods"]:
        yield f"### {method['name']}\n"
        yield f"{get_description(method['params'])} Returns {format_type_link(method['result'])}.\n"
        yield from render_table(method["params"], "Parameter")
    yield "## Types\n"
    for name, definition in schema["$defs"].items():
        yield f"### {name}\n"
        if text := get_description(definition):
            yield f"{text}\n"
        if "properties" not in definition:
            yield f"`{MARKDOWN.format_type(definition)}`\n"
        yield from render_table(definition, "Field")
    yield "## Errors\n\n| Code | Name | Description |\n|---|---|---|"
    for error in schema["errors"]:
        yield f"| {error['code']} | `{error['name']}` | {error['meaning']} |"


RENDERERS: dict[str, Callable[[Schema], Iterator[str]]] = {
    "bindings-node/ts/methods.ts": render_typescript,
    "bindings-python/python/chap_coordinator/api_types.pyi": render_python,
    "docs/methods.md": render_markdown,
}


def run_program(program: str, *arguments: str, stdin: str = "") -> str:
    command = [str(Path(sys.executable).with_name(program)), *arguments]
    return subprocess.check_output(command, input=stdin, cwd=ROOT, encoding="utf-8")


def main() -> int:
    is_check = sys.argv[1:] == ["--check"]
    schema = json.loads(run_program("chap", "schema"))
    stale_files = []
    for name, render in RENDERERS.items():
        path, text = ROOT / name, "\n".join(render(schema)) + "\n"
        if path.suffix == ".pyi":
            text = run_program("ruff", "format", "--stdin-filename", name, stdin=text)
        if not is_check:
            path.write_text(text, encoding="utf-8", newline="\n")
        elif not path.exists() or path.read_text(encoding="utf-8") != text:
            stale_files.append(name)
    for name in stale_files:
        print(f"{name} is out of date: run tools/generate.py")
    return 1 if stale_files else 0


if __name__ == "__main__":
    sys.exit(main())

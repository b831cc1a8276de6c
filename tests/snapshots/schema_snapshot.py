"""Reduces `chap schema` to everything but its prose."""

import json

from support import run_chap


def remove_descriptions(value):
    if isinstance(value, list):
        return [remove_descriptions(item) for item in value]
    if not isinstance(value, dict):
        return value
    # A property that is named `description` has a schema as its value, and stays.
    return {
        key: remove_descriptions(item)
        for key, item in value.items()
        if not (key == "description" and isinstance(item, str))
    }


def format_line(label, value):
    return f"{label} {json.dumps(value, sort_keys=True, separators=(',', ':'))}"


def list_schema_lines(label, schema):
    """One line for the schema's own keywords, and one for each property."""
    keywords = {key: value for key, value in schema.items() if key != "properties"}
    yield format_line(label, keywords)
    for name, property_schema in schema.get("properties", {}).items():
        yield format_line(f"{label}.{name}", property_schema)


def collect_schema():
    schema = remove_descriptions(json.loads(run_chap("schema").stdout))
    for error in schema.pop("errors"):
        yield format_line(f"error {error['name']}", error["code"])
    for name, definition in schema.pop("$defs").items():
        yield from list_schema_lines(f"type {name}", definition)
    for method in schema.pop("methods"):
        label = f"method {method.pop('name')}"
        for part in ("params", "result"):
            yield from list_schema_lines(f"{label} {part}", method.pop(part))
        yield format_line(label, method)
    for key, value in schema.items():
        yield format_line(key, value)

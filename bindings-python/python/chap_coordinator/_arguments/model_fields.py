"""Serialises and validates one field of a pydantic model, without touching the others."""

from __future__ import annotations

import functools
import sys
from typing import Any

from .._values import simplify_value, to_artefact
from .conversion import hide_validation_input


def get_field_names(model: Any) -> dict[str, str]:
    """Map each name in the model's JSON to the name of its field."""
    uses_aliases = model.model_config.get("serialize_by_alias")
    return {
        (uses_aliases and field.serialization_alias) or name: name
        for name, field in type(model).model_fields.items()
    }


def serialize_field(model: Any, name: str, value: Any) -> Any:
    """Return what a reviewer would see of the field `name` if it held `value`."""
    fields = simplify_value(model.model_copy(update={name: value}))
    if model.__pydantic_root_model__:
        return to_artefact(fields)
    json_name = next(key for key, field in get_field_names(model).items() if field == name)
    return to_artefact(fields.get(json_name))


def validate_field(model: Any, name: str, value: Any) -> Any:
    """Run the field's own validators on `value`. The model's validators do not run."""
    cls: Any = type(model)
    validator = _create_field_validator(cls)
    with hide_validation_input():
        if model.__pydantic_root_model__:
            return validator.validate_python(value)
        fields = {key: vars(model)[key] for key in cls.model_fields if key in vars(model)}
        return validator.validate_assignment(fields, name, value)[0][name]


@functools.lru_cache(maxsize=1024)
def _create_field_validator(cls: Any) -> Any:
    schema = cls.__pydantic_core_schema__
    definitions: list[Any] = []
    while schema["type"] != "model":
        if schema["type"] == "definition-ref":
            schema = next(entry for entry in definitions if entry["ref"] == schema["schema_ref"])
        else:
            definitions, schema = schema.get("definitions", definitions), schema["schema"]
    config, schema = schema.get("config"), schema["schema"]
    if not cls.__pydantic_root_model__:
        while schema["type"] != "model-fields":
            schema = schema["schema"]
        fields = {name: {**field, "frozen": False} for name, field in schema["fields"].items()}
        schema = {**schema, "fields": fields}
    schema = {"type": "definitions", "schema": schema, "definitions": definitions}
    return sys.modules["pydantic_core"].SchemaValidator(schema, config)

"""Whether a tool call's arguments fit the JSON Schema that the agent declared for the tool."""

import json
from collections.abc import Mapping
from functools import lru_cache
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jsonschema.protocols import Validator


def fits(arguments: Mapping[str, Any], schema: Mapping[str, Any]) -> bool:
    """A schema that is invalid, or that refers to another document, rejects nothing."""
    try:
        if _plainly_fits(arguments, schema):
            return True
        validator = _validator(json.dumps(schema))
        return validator is None or validator.is_valid(arguments)
    except Exception:  # A broken schema can raise almost anything, and is not the reply's fault.
        return True


def _plainly_fits(arguments: Mapping[str, Any], schema: Mapping[str, Any]) -> bool:
    """Most calls give only plain strings, and need not wait for jsonschema's import."""
    properties = schema.get("properties", {})
    return (
        schema.keys() <= {"type", "properties", "required", "additionalProperties", "description"}
        and all(name in arguments for name in schema.get("required", ()))
        and all(
            isinstance(value, str)
            and name in properties
            and isinstance(properties[name], dict)
            and properties[name].get("type") == "string"
            and properties[name].keys() <= {"type", "description", "title"}
            for name, value in arguments.items()
        )
    )


@lru_cache(maxsize=256)
def _validator(schema_text: str) -> "Validator | None":
    from jsonschema import Draft202012Validator, SchemaError, validators
    from referencing import Registry

    schema = json.loads(schema_text)
    kind = validators.validator_for(schema, default=Draft202012Validator)
    try:
        kind.check_schema(schema)
    except SchemaError:
        return None
    # The default registry would fetch a remote `$ref`.
    return kind(schema, registry=Registry())

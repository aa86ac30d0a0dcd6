"""Checking a caller's JSON Schema, and a value against it."""

import json
from collections.abc import Iterator
from fractions import Fraction
from typing import Annotated, Any

from pydantic import Field, TypeAdapter

from vauq_guard import limits

Schema = dict[str, Any]


def checked_schema(schema: Schema) -> Schema:
    """The schema itself, or a ValueError that says why it cannot be used."""
    import jsonschema

    parts = list(objects_in(schema))
    if len(dumps(schema)) > limits.MAX_SCHEMA_CHARACTERS:
        raise ValueError(f"the schema has more than {limits.MAX_SCHEMA_CHARACTERS:,} characters")
    for part in parts:
        if isinstance(target := part.get("$ref"), str) and not target.startswith("#"):
            raise ValueError("a $ref must point into its own schema")
        if "patternProperties" in part:
            raise ValueError("patternProperties is not supported")
    try:
        jsonschema.Draft202012Validator.check_schema(schema)
    except jsonschema.SchemaError as error:
        raise ValueError(f"it is not a JSON Schema: {error.message[:200]}") from None
    return schema


def fits(value: object, schema: Schema) -> bool:
    import jsonschema
    from referencing import Registry

    def pattern(_: object, wanted: str, text: object, __: object) -> Iterator[Exception]:
        # Pydantic's engine takes linear time, where Python's could be made to hang.
        if isinstance(text, str):
            try:
                TypeAdapter(Annotated[str, Field(pattern=wanted)]).validate_python(text)
            except ValueError:
                yield jsonschema.ValidationError("pattern")

    def multiple(checker: Any, step: float, number: object, _: object) -> Iterator[Exception]:
        # In decimals, since no float is a multiple of 0.01.
        if checker.is_type(number, "number") and Fraction(str(number)) % Fraction(str(step)):
            yield jsonschema.ValidationError("multipleOf")

    extend: Any = jsonschema.validators.extend
    validator = extend(
        jsonschema.Draft202012Validator, {"pattern": pattern, "multipleOf": multiple}
    )
    try:
        return bool(validator(schema, registry=Registry()).is_valid(value))
    except Exception:  # such as a $ref that leads nowhere, or in a circle
        return False


def declared_keys(schema: Schema) -> set[str]:
    """Every property that the schema names. Any other key is the model's own text."""
    named = (part.get("properties") for part in objects_in(schema))
    return {key for properties in named if isinstance(properties, dict) for key in properties}


def objects_in(value: object, depth: int = 0) -> Iterator[dict[str, Any]]:
    if depth > limits.MAX_JSON_DEPTH:
        raise ValueError(f"it is nested more than {limits.MAX_JSON_DEPTH} levels deep")
    if isinstance(value, dict):
        yield value
        value = list(value.values())
    if isinstance(value, list | tuple):
        for inner in value:
            yield from objects_in(inner, depth + 1)


def dumps(value: object) -> str:
    try:
        return json.dumps(value, ensure_ascii=False, allow_nan=False)
    except (TypeError, RecursionError) as error:
        raise ValueError(f"it is not JSON: {error}") from None

"""The part of a schema that describes one value within it."""

from collections.abc import Iterator, Sequence
from typing import Any

from vauq_guard.json_schema import Schema

Key = str | int


def subschemas_at(root: Schema, keys: Sequence[Key]) -> list[Schema]:
    """Each alternative for the value, with references followed. Empty where none is declared."""
    found = list(_alternatives(root, root, set()))
    for key in keys:
        children = (_child(parent, key) for parent in found)
        found = [own for child in children for own in _alternatives(child, root, set())]
    return found


def _alternatives(schema: object, root: Schema, seen: set[int]) -> Iterator[Schema]:
    if not isinstance(schema, dict) or id(schema) in seen:
        return
    seen.add(id(schema))
    yield schema
    branches = [own for word in ("anyOf", "oneOf", "allOf") for own in schema.get(word, ())]
    for branch in (*branches, _referred(schema.get("$ref"), root)):
        yield from _alternatives(branch, root, seen)


def _referred(reference: object, root: Schema) -> object:
    if not isinstance(reference, str):
        return None
    target: Any = root
    for name in reference.split("/")[1:]:
        target = target.get(name) if isinstance(target, dict) else None
    return target


def _child(schema: Schema, key: Key) -> object:
    if isinstance(key, str):
        return schema.get("properties", {}).get(key)
    leading = schema.get("prefixItems", ())
    return leading[key] if key < len(leading) else schema.get("items")

"""Where each value lies in a JSON text."""

import json
import re
from collections.abc import Container, Iterator
from dataclasses import dataclass
from typing import Any

from vauq_guard.json_schema import dumps, objects_in

_BETWEEN = re.compile(r"[ \t\r\n,:]*")


@dataclass(frozen=True)
class Value:
    path: str
    value: Any
    start: int
    end: int


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(found := dict(pairs)) < len(pairs):
        raise ValueError("a key is repeated")
    return found


_DECODER = json.JSONDecoder(object_pairs_hook=_without_repeats)


def parse(text: str, start: int) -> tuple[Any, int]:
    """The JSON value at `start` and its end, or a ValueError."""
    try:
        value, end = _DECODER.raw_decode(text, start)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    list(objects_in(value))
    dumps(value).encode()  # NaN, infinity and lone surrogates parse, but cannot be passed on
    return value, end


def values_in(text: str, start: int, keys: Container[str], path: str = "") -> Iterator[Value]:
    """The leaves of the JSON that `parse` accepts at `start`. A string's span has no quotes.

    An object with a key outside `keys` is one value: the model chose that key, so it is scored,
    and it stays out of the paths.
    """
    value, end = _DECODER.raw_decode(text, start)
    named = isinstance(value, dict) and all(key in keys for key in value)
    if not (value and (named or isinstance(value, list))):
        quote = int(isinstance(value, str) and bool(value))
        yield Value(path or "$", value, start + quote, end - quote)
        return
    place = start + 1
    for index, key in enumerate(value):
        if named:
            place = _DECODER.raw_decode(text, _next(text, place))[1]
        place = _next(text, place)
        yield from values_in(text, place, keys, _child(path, key) if named else f"{path}[{index}]")
        place = _DECODER.raw_decode(text, place)[1]


def _next(text: str, place: int) -> int:
    return gap.end() if (gap := _BETWEEN.match(text, place)) else place


def _child(path: str, key: str) -> str:
    if not key or not set(key).isdisjoint(".[]$"):  # it could be taken for another path
        return f"{path}[{dumps(key)}]"
    return f"{path}.{key}" if path else key

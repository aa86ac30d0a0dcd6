"""Where each value lies in a JSON text."""

import functools
import json
import re
from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from vauq_guard.json_schema import dumps, objects_in
from vauq_guard.structured_output.subschemas import Key

_WORD_BREAK = re.compile(r"[_-]+|(?<=[a-z])(?=[A-Z])")
_BETWEEN = re.compile(r"[ \t\r\n,:]*")


@dataclass(frozen=True)
class Value:
    path: str
    value: Any
    start: int
    end: int
    keys: tuple[Key, ...] = ()
    """The way to it, which `path` spells."""

    @property
    def name(self) -> str | None:
        return next((key for key in reversed(self.keys) if isinstance(key, str)), None)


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


def values_in(
    text: str, start: int, declared: Container[str] | None, keys: tuple[Key, ...] = ()
) -> Iterator[Value]:
    """The leaves of the JSON that `parse` accepts at `start`. A string's span has no quotes.

    An object with a key that is not `declared` is one value: the model chose that key, so it is
    scored, and it stays out of the paths.
    """
    value, end = _DECODER.raw_decode(text, start)
    named = isinstance(value, dict) and (declared is None or all(key in declared for key in value))
    if not (value and (named or isinstance(value, list))):
        quote = int(isinstance(value, str) and bool(value))
        yield Value(path_of(keys), value, start + quote, end - quote, keys)
        return
    place = start + 1
    for index, key in enumerate(value):
        if named:
            place = _DECODER.raw_decode(text, _next(text, place))[1]
        place = _next(text, place)
        yield from values_in(text, place, declared, (*keys, key if named else index))
        place = _DECODER.raw_decode(text, place)[1]


def with_values(text: str, changes: Iterable[tuple[Value, Any]]) -> str:
    for old, new in sorted(changes, key=lambda change: -change[0].start):
        quote = int(isinstance(old.value, str) and bool(old.value))
        text = text[: old.start - quote] + dumps(new) + text[old.end + quote :]
    return text


def path_of(keys: Iterable[Key]) -> str:
    return functools.reduce(_child, keys, "") or "$"


def shared_path(path: str) -> str:
    """The items of a list share one: `items[].price`."""
    return re.sub(r"\[\d+\]", "[]", path)


def field_name(value: Value) -> str:
    """In words, from the inside out: `items[1].unit_price` is "unit price of item 2 of items"."""
    is_argument = value.keys[1:2] == ("arguments",) and isinstance(value.keys[0], int)
    names = [
        f"item {key + 1}" if isinstance(key, int) else _WORD_BREAK.sub(" ", key).lower()
        for key in reversed(value.keys[2 * is_argument :])
    ]
    return " of ".join(names) or "answer"


def _next(text: str, place: int) -> int:
    return gap.end() if (gap := _BETWEEN.match(text, place)) else place


def _child(path: str, key: Key) -> str:
    if isinstance(key, int) or not key or not set(key).isdisjoint(".[]$"):
        return f"{path}[{dumps(key)}]"  # or it could be taken for another path
    return f"{path}.{key}" if path else key

"""Pydantic's common types, each with JSON that it takes and JSON that it does not."""

import datetime as dt
import enum
import ipaddress
import re
import uuid
from collections import Counter, deque
from decimal import Decimal
from fractions import Fraction
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

import pydantic as p
from pydantic import BaseModel, Field
from typing_extensions import TypedDict


class Colour(enum.Enum):
    RED = "red"
    BLUE = "蓝"


class Size(enum.IntEnum):
    SMALL = 1
    LARGE = 2


class Cat(BaseModel):
    kind: Literal["cat"]
    lives: int = 9


class Dog(BaseModel):
    kind: Literal["dog"]


class Tree(BaseModel):
    name: str
    children: list["Tree"] = []


class Point(NamedTuple):
    x: int
    y: int


class Place(TypedDict):
    city: str


class Keywords(BaseModel):
    """Its names and its default look like parts of a schema."""

    pattern: str
    format: int
    rules: dict[str, str] = Field({"pattern": "("}, alias="patternProperties")


def where(kind, **constraints):
    return Annotated[kind, Field(**constraints)]


def decimal_like(digits):
    """A Decimal as Pydantic 2.12 describes it, and as clients send it whatever is installed."""
    text = {"type": "string", "pattern": rf"^(?!^[-+.]*$)[+-]?{digits}"}
    return Annotated[Decimal, p.WithJsonSchema({"anyOf": [{"type": "number"}, text]})]


def schema_with(kind):
    return p.create_model("Answer", v=(kind, ...)).model_json_schema()


ID = "12345678-1234-4234-8234-123456789abc"
CODE = where(str, pattern=r"^[a-z]{2}$")
TYPES = {
    "decimal": (Decimal, [12.5, "12.50", "-3", 0], [[]]),
    "money": (where(Decimal, max_digits=6, decimal_places=2), [19.99, "19.99"], [None]),
    "decimal of 2.12": (decimal_like(r"0*\d*\.?\d*$"), [1.5, "12.50"], ["twelve", "", "."]),
    "money of 2.12": (
        decimal_like(r"0*(?:\d{0,4}$|(?=[\d.]{1,7}0*$)\d{0,4}\.\d{0,2}0*$)"),
        ["19.99"],
        ["1.234"],
    ),
    "decimal range": (where(Decimal, gt=0, le=Decimal("9.5")), [0.01, "2"], [0, 10]),
    "decimal step": (where(Decimal, multiple_of=Decimal("0.01")), [19.99], [19.995]),
    "fraction": (Fraction, ["1/3"], [[]]),
    "complex": (complex, ["1+2j"], [[]]),
    "date": (dt.date, ["2026-03-17", "2024-02-29"], ["17 March", "2026-13-01", "2026-02-30"]),
    "datetime": (dt.datetime, ["2026-03-17T09:30:00Z", "2026-03-17T09:30:00"], ["noon"]),
    "aware": (p.AwareDatetime, ["2026-03-17T09:30:00+01:00"], ["noon"]),
    "naive": (p.NaiveDatetime, ["2026-03-17T09:30:00"], ["noon"]),
    "date range": (where(dt.date, gt=dt.date(2020, 1, 1)), ["2026-03-17"], ["x", "0"]),
    "time": (dt.time, ["09:30:00", "09:30:00Z"], ["25:00:00"]),
    "duration": (dt.timedelta, ["PT1H30M", "P3D", "-P1DT1H5.5S"], ["long"]),
    "uuid": (uuid.UUID, [ID], ["123"]),
    "uuid4": (p.UUID4, [ID], ["123"]),
    "url": (p.AnyUrl, ["https://example.com/a?b=c"], ["no url"]),
    "http url": (p.HttpUrl, ["https://example.com/"], ["no url"]),
    "ipv4": (ipaddress.IPv4Address, ["192.0.2.1"], ["192.0.2.300"]),
    "ipv6": (ipaddress.IPv6Address, ["2001:db8::1"], ["g::"]),
    "any ip": (p.IPvAnyAddress, ["192.0.2.1", "2001:db8::1"], ["here"]),
    "network": (ipaddress.IPv4Network, ["192.0.2.0/24"], ["here"]),
    "path": (Path, ["a/b.txt"], [1]),
    "bytes": (bytes, ["abc"], [1]),
    "base64": (p.Base64Bytes, ["YWJj"], [1]),
    "secret": (p.SecretStr, ["abc"], [1]),
    "byte size": (p.ByteSize, ["1.5 MB", 12], [-1]),
    "regex": (re.Pattern, ["a+"], [1]),
    "json": (p.Json[list[int]], ["[1]"], [1]),
    "any": (Any, [None, {"a": [1]}], []),
    "json value": (p.JsonValue, [{"a": [1]}], []),
    "enum": (Colour, ["red", "蓝"], ["green"]),
    "int enum": (Size, [2], [3]),
    "literal": (Literal["a", 1, None, True], ["a", 1, None, True], ["b"]),
    "optional": (int | None, [1, None], ["x"]),
    "union": (int | str | list[int], [1, "a", [1]], [{}]),
    "tagged": (where(Cat | Dog, discriminator="kind"), [{"kind": "dog"}], [{"kind": "x"}]),
    "tuple": (tuple[int, str], [[1, "a"]], [[1], [1, "a", 2], ["a", 1]]),
    "long tuple": (tuple[float, ...], [[], [1.5, 2]], [["a"]]),
    "empty tuple": (tuple[()], [[]], [[1]]),
    "named tuple": (Point, [[1, 2]], [[1]]),
    "set": (set[int], [[1, 2]], [["a"], [1, 1]]),
    "frozenset": (where(frozenset[str], min_length=1), [["a"]], [[]]),
    "deque": (deque[int], [[1]], [1]),
    "list": (where(list[int], min_length=1, max_length=2), [[1]], [[], [1, 2, 3]]),
    "dict": (dict[str, Decimal], [{"a": "1.5"}, {}], [{"a": []}]),
    "counter": (Counter[str], [{"a": 1}], [{"a": "x"}]),
    "sized dict": (where(dict[str, int], min_length=1, max_length=1), [{"a": 1}], [{}]),
    "int keys": (dict[int, str], [{"1": "a"}], [{"1": 1}]),
    "pattern keys": (dict[CODE, int], [{"en": 1, "fr": 2}], [{"en": "x"}]),
    "short keys": (dict[where(str, max_length=2), int], [{"en": 1}], [{"eng": 1}]),
    "enum keys": (dict[Colour, int], [{"red": 1}, {"蓝": 1}], [{"green": 1}]),
    "int enum keys": (dict[Size, int], [{"1": 1}], [{"3": 1}]),
    "literal keys": (dict[Literal["a", "b"], int], [{"b": 1}], [{"c": 1}]),
    "date keys": (dict[dt.date, int], [{"2026-03-17": 1}], [{"today": 1}]),
    "uuid keys": (dict[uuid.UUID, int], [{ID: 1}], [{"a": 1}]),
    "decimal keys": (dict[Decimal, int], [{"1.5": 1}], [{"1.5": "x"}]),
    "int range": (where(int, gt=0, le=100, multiple_of=5), [5, 100], [0, 7, 105]),
    "float range": (where(float, ge=-1.5, lt=1), [-1.5, 0.25], [1, -2]),
    "float step": (where(float, multiple_of=0.25), [0.75], [0.3]),
    "int64": (where(int, ge=-(2**63), le=2**63 - 1), [7, -7], ["x"]),
    "positive": (p.PositiveFloat, [0.5], [0]),
    "length": (where(str, min_length=2, max_length=3), ["ab", "狗狗"], ["a", "abcd"]),
    "long text": (where(str, max_length=100_000), ["ab"], [1]),
    "pattern": (where(str, pattern=r"^\d{3}-\w+$"), ["123-a"], ["12-a"]),
    "loose pattern": (where(str, pattern=r"\d"), ["a1b"], ["ab"]),
    "word pattern": (where(str, pattern=r"\bcat\b"), ["a cat"], ["cats"]),
    "two anchors": (where(str, pattern=r"^a$|^b+$"), ["a", "bb"], ["ab"]),
    "flags": (where(str, pattern=r"(?i)^\p{L}+$"), ["Été"], ["1"]),
    "look-ahead": (where(str, pattern=re.compile(r"^(?!no)\w+$")), ["yes"], ["nope"]),
    "back-reference": (where(str, pattern=re.compile(r"^(\w)\1$")), ["aa"], ["ab"]),
    "recursive": (Tree, [{"name": "a", "children": [{"name": "b"}]}], [{"children": []}]),
    "typed dict": (Place, [{"city": "Paris"}], [{}]),
    "keywords": (Keywords, [{"pattern": "a", "format": 1}], [{"pattern": 1, "format": 1}]),
}

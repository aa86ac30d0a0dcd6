"""Pydantic's schemas in the check of a finished answer. The runner's tests try them in decoding."""

import pytest

from tests.structured_output.pydantic_types import TYPES, schema_with
from vauq_guard import InputError, Request
from vauq_guard.json_schema import fits


@pytest.mark.parametrize("name", TYPES)
def test_a_value_fits_if_its_type_takes_it(name):
    kind, good, bad = TYPES[name]
    schema = Request(question="?", output_schema=schema_with(kind)).output_schema
    assert [value for value in good + bad if fits({"v": value}, schema)] == good


@pytest.mark.parametrize(
    ("schema", "cause"),
    [
        ({"pattern": "(a"}, r"the pattern '\(a' cannot be read: missing \)"),
        ({"patternProperties": {"(a": {}}}, "cannot be read"),
        ({"pattern": "(?!b)(a{9999}){9999}"}, "too complex"),
        ({"pattern": "(?!b)" + "(" * 40 + "a" + ")+" * 40}, "too complex"),
        ({"pattern": "(?x)(?!b)a{9 9 9 9 9 9 9 9}"}, "too complex"),
        ({"patternProperties": {"a": {}}, "unevaluatedProperties": False}, "together with"),
    ],
)
def test_a_pattern_that_cannot_be_checked_is_refused_with_its_cause(schema, cause):
    with pytest.raises(InputError, match=cause):
        Request(question="?", output_schema=schema)


def test_neither_a_look_ahead_nor_a_key_can_hang_the_check(monkeypatch):
    monkeypatch.setattr("vauq_guard.json_schema._BACKTRACKING_SECONDS", 0.01)
    text = "a" * 200 + "!"
    assert not fits(text, {"pattern": "^(?!b)(a|aa)+$"})
    assert not fits(
        {text: 1}, {"patternProperties": {"^(a+)+$": {}}, "additionalProperties": False}
    )

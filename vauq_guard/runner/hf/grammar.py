"""Constrained decoding, with llguidance. It limits the choice, never the scored logits."""

import copy
import functools
from collections.abc import Callable, Sequence

import numpy as np
import torch
from llguidance import LLMatcher, LLParserLimits, LLTokenizer
from torch import Tensor

from vauq_guard.errors import InputError
from vauq_guard.json_schema import Schema, dumps, objects_in
from vauq_guard.structured_output.output_format import OutputFormat

# What llguidance cannot enforce is left to the check of the finished answer.
_STYLE = {
    "whitespace_flexible": False,
    "item_separator": ", ",
    "key_separator": ": ",
    "coerce_one_of": True,
    "lenient": True,
}
_QUIET = LLParserLimits(verbose_errors=False)  # its long errors quote the draft


class Constraint:
    """One answer's way through a grammar."""

    def __init__(self, matcher: LLMatcher) -> None:
        self._matcher = matcher

    def started(self) -> "Constraint":
        return Constraint(self._matcher.deep_copy())

    def forbidden(self, vocabulary: int) -> Tensor:
        bits = np.frombuffer(self._matcher.compute_bitmask(), dtype=np.uint8)
        return torch.from_numpy(np.unpackbits(bits, count=vocabulary, bitorder="little") == 0)

    def take(self, token: int) -> None:
        """After a failure only the end token is allowed, and the answer is then refused."""
        self._matcher.consume_token(token)


class Grammars:
    def __init__(self, tokenizer_json: Callable[[], str], ends: Sequence[int]) -> None:
        self._source, self._ends = tokenizer_json, list(ends)

    @functools.cached_property
    def _tokenizer(self) -> LLTokenizer:
        return LLTokenizer(self._source(), eos_token=self._ends)

    def constraint(self, output_format: OutputFormat) -> Constraint:
        grammar = LLMatcher.grammar_from_lark(_lark(output_format))
        matcher = LLMatcher(self._tokenizer, grammar, log_level=0, limits=_QUIET)
        if matcher.is_error():
            cause = matcher.get_error().partition("\n")[0][:300]
            raise InputError(f"No answer can be made to fit the schema: {cause}")
        return Constraint(matcher)


def _lark(output_format: OutputFormat) -> str:
    choices, rules = [], []
    for index, tool in enumerate(output_format.tools):
        opening = f'{{"name": {dumps(tool.name)}, "arguments": '
        choices.append(f'{dumps(opening)} tool{index} "}}"')
        rules.append(f"tool{index}: {_json({'type': 'object', **tool.parameters})}")
    if output_format.schema is not None and not output_format.must_call:
        choices.append("data")
        rules.append(f"data: {_json(output_format.schema)}")
    if output_format.allows_text:
        choices.append(r"/[^{\s](.|\n)*/")
    return "\n".join([f'start: " "? ({" | ".join(choices)})', *rules])


def _json(schema: Schema) -> str:
    closed = copy.deepcopy(schema)
    for part in list(objects_in(closed)):
        # Allowed any key, a model goes on inventing them.
        if part.get("type") == "object" and isinstance(part.get("properties"), dict):
            part.setdefault("additionalProperties", False)
    return f"%json {dumps({**closed, 'x-guidance': _STYLE})}"

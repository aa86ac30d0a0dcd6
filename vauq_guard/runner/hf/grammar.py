"""Constrained decoding, with llguidance. It limits the choice, never the scored logits."""

import functools
import re
from collections.abc import Callable, Sequence

import numpy as np
import torch
from llguidance import LLMatcher, LLParserLimits, LLTokenizer
from torch import Tensor

from vauq_guard.errors import InputError
from vauq_guard.structured_output.grammar import lark_grammar
from vauq_guard.structured_output.output_format import OutputFormat

_QUIET = LLParserLimits(verbose_errors=False)  # its long errors quote the draft
_LISTING = re.compile(r"(?s)^at \d+\(\d+\): |\n +\d+ \| .*")  # of a grammar that no caller wrote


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
        grammar = LLMatcher.grammar_from_lark(lark_grammar(output_format, _compiles))
        matcher = LLMatcher(self._tokenizer, grammar, log_level=0, limits=_QUIET)
        if matcher.is_error():
            cause = " ".join(_LISTING.sub("", matcher.get_error()).split())
            raise InputError(f"No answer can be made to fit the schema: {cause}")
        return Constraint(matcher)


def _compiles(lark: str) -> bool:
    return not LLMatcher.validate_grammar(LLMatcher.grammar_from_lark(lark), limits=_QUIET)

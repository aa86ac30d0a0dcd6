"""A model's answer before the decision, and the spans of it that are scored."""

import bisect
import itertools
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import regex

from vauq_guard.runner.protocol import Observation, TokenScores
from vauq_guard.scoring.sentences import sentence_spans
from vauq_guard.types import Box

_LONGEST_KEY = 40


@dataclass(frozen=True, slots=True)
class Sentence:
    start: int
    end: int
    tokens: range
    presence: float | None = None
    """Where its claims were checked: how likely the least likely thing it names is to be there."""


@dataclass(frozen=True, slots=True)
class Draft:
    """One attempt's answer, live or from a trace."""

    observation: Observation
    sentences: tuple[Sentence, ...]
    image_index: int | None = None
    crop: Box | None = None
    premise: float | None = None
    """Where it was checked: the same as a sentence's presence, for the question."""
    detail: float | None = None
    """Where a probe needs it: how sharp the least sharp picture is."""
    signals: Mapping[str, float] = field(default_factory=dict)
    """Values for the whole answer that were measured earlier, such as a trace's."""
    forced: bool = False
    """Whether its words were given or constrained, and so may not be those the model prefers."""

    @classmethod
    def of(
        cls, observation: Observation, image_index: int | None = None, crop: Box | None = None
    ) -> Self:
        return cls(observation, _sentences(observation), image_index, crop)

    @property
    def whole(self) -> "Span":
        return Span(self, range(len(self.observation.plain.entropies)))

    def part(self, start: int, end: int) -> "Draft":
        """One value of a JSON answer, as an answer of its own."""
        whole = self.observation
        tokens = tokens_within(whole, start, end)
        own = slice(tokens.start, tokens.stop)

        def within(scores: TokenScores) -> TokenScores:
            return TokenScores(scores.entropies[own], scores.surprisals[own], scores.margins[own])

        found = replace(
            whole,
            answer=whole.answer[start:end],
            plain=within(whole.plain),
            masked=tuple(map(within, whole.masked)),
            attention=(),
            token_ends=tuple(min(max(at, start), end) - start for at in whole.token_ends[own]),
        )
        sentence = Sentence(0, end - start, range(len(tokens)))
        return Draft(found, (sentence,), self.image_index, self.crop, forced=True)


@dataclass(frozen=True, slots=True)
class Reading:
    """What a second look made of one field."""

    draft: Draft
    is_usable: bool = False
    """Whether it gave a value that fits the schema."""
    value: Any = None
    input_tokens: int = 0
    output_tokens: int = 0
    """Both are summed over its crops."""


@dataclass(frozen=True, slots=True)
class Span:
    """The tokens that get one score: a whole answer, a sentence or a field."""

    draft: Draft
    tokens: range

    def of(self, values: Sequence[float]) -> Sequence[float]:
        """The span's own part of a list that has one value for each token."""
        return values[self.tokens.start : self.tokens.stop]

    @property
    def is_whole(self) -> bool:
        return len(self.tokens) == len(self.draft.observation.plain.entropies)

    @property
    def text(self) -> str:
        answer, ends = self.draft.observation.answer, self.draft.observation.token_ends
        if self.is_whole:
            return answer
        first, last = self.tokens[0], self.tokens[-1]
        return answer[ends[first - 1] if first else 0 : ends[last]] if ends else ""

    @property
    def entropies(self) -> Sequence[float]:
        return self.of(self.draft.observation.plain.entropies)

    @property
    def surprisals(self) -> Sequence[float]:
        return self.of(self.draft.observation.plain.surprisals)

    @property
    def entropy(self) -> float:
        return sum(self.entropies) / len(self.tokens)

    @property
    def masked_entropy(self) -> float | None:
        """None where the runner cannot make a masked pass."""
        masked = self.draft.observation.masked
        return sum(self.of(masked[0].entropies)) / len(self.tokens) if masked else None


def is_empty(answer: str) -> bool:
    """Whether it has nothing but spaces, invisible characters, and marks that go around words."""
    return not regex.search(
        r"[^\s\p{Cf}\p{Terminal_Punctuation}\p{Quotation_Mark}*`\u2026]", answer
    )


def answer_key(answer: str) -> str:
    """An answer in lower case and without punctuation, as a risk model looks it up."""
    return " ".join(re.findall(r"\w+", answer.casefold()))[:_LONGEST_KEY].rstrip()


def tokens_within(observation: Observation, start: int, end: int) -> range:
    """The tokens that write any of these characters, or a byte of one."""
    ends = observation.token_ends
    if not ends:
        return range(len(observation.plain.entropies))
    first = min(bisect.bisect_right(ends, start), len(ends) - 1)
    while first and ends[first - 1] == start == (ends[first - 2] if first > 1 else 0):
        first -= 1
    return range(first, min(max(first, bisect.bisect_left(ends, end)) + 1, len(ends)))


def _sentences(observation: Observation) -> tuple[Sentence, ...]:
    """The last sentence has the end token too, so that a lone sentence scores as its answer."""
    spans, count = sentence_spans(observation.answer), len(observation.plain.entropies)
    own = [tokens_within(observation, start, end) for start, end in spans]
    starts = [0, *(min(a.stop, b.start) for a, b in itertools.pairwise(own))]
    tokens = map(range, starts, [*(each.stop for each in own[:-1]), count])
    return tuple(Sentence(*span, each) for span, each in zip(spans, tokens, strict=True))

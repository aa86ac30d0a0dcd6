"""Signals from the answer's own token probabilities."""

import math

from vauq_guard.scoring.draft import Span


def total_entropy(span: Span) -> float:
    """The mean would let a full stop and an end token dilute the tokens that carry the answer."""
    return sum(span.entropies)


def surprisal(span: Span) -> float:
    return math.log1p(max(sum(span.surprisals), 0))

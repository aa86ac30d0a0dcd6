"""Signals from reading the answer again with image tokens hidden."""

import math

from vauq_guard.scoring.draft import Span


def image_information(span: Span) -> float | None:
    return None if (masked := span.masked_entropy) is None else masked - span.entropy


def masked_surprisal(span: Span) -> float | None:
    masked = span.draft.observation.masked
    return math.log1p(max(sum(span.of(masked[0].surprisals)), 0)) if masked else None

"""Signals from asking whether the things that the question names are in the picture."""

import math

from vauq_guard.scoring.draft import Span
from vauq_guard.scoring.groups import denies

_SUREST = 1e-4


def premise_doubt(span: Span) -> float | None:
    """For an answer that takes the things as there: the bits by which the model doubts one."""
    if (presence := span.draft.premise) is None:
        return None
    return 0.0 if denies(span.text) else math.log1p(-math.log2(max(presence, _SUREST)))


def denial_support(span: Span) -> float | None:
    """The same for a "no" or a "0", which a missing thing bears out."""
    if (presence := span.draft.premise) is None:
        return None
    return math.log1p(-math.log2(max(presence, _SUREST))) if denies(span.text) else 0.0

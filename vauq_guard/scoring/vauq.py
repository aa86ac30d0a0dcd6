"""VAUQ (arXiv 2602.21054). `tests/definition.py` is the slow definition that this must equal."""

import math

from vauq_guard.scoring.draft import Span
from vauq_guard.types import Score


def vauq_score(entropy: float, masked_entropy: float | None, alpha: float, **more: object) -> Score:
    """With no masked pass it is plain entropy, and a guard then allows only an alpha of 0."""
    information = None if masked_entropy is None else masked_entropy - entropy
    vauq = entropy if information is None else entropy - alpha * information
    values = {"vauq": vauq, "entropy": entropy, "masked_entropy": masked_entropy}
    return Score.model_validate({**values, "image_information": information, **more})


def in_words(score: Score) -> list[str]:
    shown = score.model_dump(exclude_defaults=True, exclude_none=True).items()
    return [f"{name} {own if isinstance(own, str) else f'{own:.3f}'}" for name, own in shown]


def disagreement(span: Span) -> float:
    """How much the model preferred other words. The first word is not averaged away: in "No, there
    is no dog", the rest follows easily once the "No" is given."""
    if not span.draft.forced:
        return 0.0
    plain = span.draft.observation.plain
    singles = (Span(span.draft, range(token, token + 1)) for token in span.tokens)
    words = [one.tokens[0] for one in singles if any(map(str.isalnum, one.text))] or span.tokens
    # Without margins, the worst case: one other token has all the remaining probability.
    gaps = [
        -plain.margins[n] if plain.margins else _log_odds_against(plain.surprisals[n])
        for n in words
    ]
    gaps = [max(0.0, gap) for gap in gaps]
    return max(gaps[0], sum(gaps) / len(gaps))


def _log_odds_against(surprisal: float) -> float:
    return surprisal + math.log2(1 - 2**-surprisal) if surprisal > 1 else 0.0

"""The score of an answer, a sentence or a field, and what the rules say of it."""

from vauq_guard.pipeline.state import LoopState
from vauq_guard.policy.decide import Decision, decide
from vauq_guard.policy.settings import risk_model
from vauq_guard.scoring.draft import Span
from vauq_guard.scoring.risk import risk_of
from vauq_guard.scoring.vauq import disagreement, vauq_score
from vauq_guard.types import Score


def decide_span(state: LoopState, span: Span, certified: bool) -> tuple[Score, Decision]:
    settings, after_crop, found = state.settings, bool(state.steps), state.assessment
    model = risk_model(settings, after_crop)
    probed = found.probe_log_odds if found and span.is_whole and not after_crop else 0.0
    score = vauq_score(
        span.entropy,
        span.masked_entropy,
        settings.score.alpha,
        disagreement=disagreement(span),
        risk=risk_of(model, span, probed) if model else None,
        entropy_kind=span.draft.observation.entropy_kind,
    )
    # The probe cannot tell whether a request with tools is familiar, so it gets the stricter rules.
    unprobed = state.probe and state.output_format.tools and not (certified or state.given)
    return score, decide(
        settings,
        score,
        truncated=span.draft.observation.truncated,
        cut_off=bool(state.given and state.given.cut_off),
        after_crop=after_crop,
        unfamiliar=bool(found and (found.unfamiliar or (unprobed and settings.when_unfamiliar))),
        certified=certified,
    )

"""The probability that an answer is wrong, from its signals."""

import math
from collections.abc import Mapping
from typing import Protocol

from vauq_guard.scoring.draft import Span, answer_key
from vauq_guard.scoring.signals import signal_value


class RiskWeights(Protocol):
    @property
    def bias(self) -> float: ...
    @property
    def weights(self) -> Mapping[str, float]: ...
    @property
    def probe(self) -> float: ...
    @property
    def answers(self) -> Mapping[str, float]: ...


def risk_of(model: RiskWeights, span: Span, probe_log_odds: float = 0.0) -> float | None:
    """None where a signal is missing, which no bound on the risk accepts."""
    log_odds = (
        model.bias + model.probe * probe_log_odds + model.answers.get(answer_key(span.text), 0.0)
    )
    for name, weight in model.weights.items():
        if (value := signal_value(name, span)) is None:
            return None
        log_odds += weight * value
    return (1 + math.tanh(log_odds / 2)) / 2  # the logistic function, which here cannot overflow

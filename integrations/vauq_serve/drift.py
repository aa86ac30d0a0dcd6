"""Whether live scores still look like those that a certificate was proved on."""

import bisect
import math
from collections import deque
from dataclasses import dataclass

from vauq_guard import Policy, Request, Result

_Calibration = tuple[str, tuple[float, ...], int]
"""A certificate's hash, its deciles, and the size of its sample."""

_WINDOW = 500
_KOLMOGOROV_1_PERCENT = 1.63
_ROUNDING = 1e-4  # a certificate has four decimals, and a sure model's scores can be smaller


@dataclass(frozen=True)
class Distance:
    samples: int
    distance: float
    """The largest gap, at a decile, between the live and the calibration fraction of scores."""
    limit: float
    """Two samples of these sizes from one source are this far apart under 1% of the time."""

    @property
    def drifted(self) -> bool:
        return self.distance > self.limit


class Drift:
    """The latest first-attempt scores under each certificate that has deciles."""

    def __init__(self, policy: Policy, earlier: "Drift | None" = None) -> None:
        self._policy = policy
        self._calibration: dict[_Calibration, str | None] = {}
        """The task or group that each belongs to."""
        for task in (None, *policy.tasks):
            for group in (None, *policy.settings_for(task).groups):
                if found := self._calibration_of(task, group):
                    self._calibration.setdefault(found, group or task)
        # A reload must not silence an alarm that still applies.
        kept = earlier._windows if earlier else {}
        self._windows: dict[_Calibration, deque[float]] = {
            key: kept.get(key, deque(maxlen=_WINDOW)) for key in self._calibration
        }

    def add(self, request: Request, result: Result) -> None:
        score, key = result.steps[0].score, self._calibration_of(result.task, result.group)
        # Other requests are uncertified anyway, and their scores would raise false alarms.
        if score and key and not self._policy.why_uncovered(request, result.task):
            self._windows[key].append(score.vauq)

    def distances(self) -> dict[str | None, Distance]:
        return {
            self._calibration[key]: _compare(sorted(window), *key[1:])
            for key, window in self._windows.items()
            if window
        }

    def _calibration_of(self, task: str | None, group: str | None) -> "_Calibration | None":
        own = self._policy.settings_for(task).for_group(group).certificate
        return (own.seal, own.deciles, own.pictures) if own and own.deciles else None


def _compare(scores: list[float], deciles: tuple[float, ...], calibrated_on: int) -> Distance:
    distance = 0.0
    for tenths, decile in enumerate(deciles, start=1):
        # Scores equal to a decile may lie on either side of it.
        below = bisect.bisect_left(scores, decile - _ROUNDING) / len(scores)
        up_to = bisect.bisect_right(scores, decile + _ROUNDING) / len(scores)
        distance = max(distance, below - tenths / 10, tenths / 10 - up_to)
    limit = _KOLMOGOROV_1_PERCENT * math.sqrt(1 / len(scores) + 1 / calibrated_on)
    return Distance(len(scores), distance, limit)

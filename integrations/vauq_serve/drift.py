"""Whether live scores still look like those that a certificate was proved on."""

import bisect
import math
from collections import deque
from dataclasses import dataclass

from vauq_guard import Policy, Request, Result

_WINDOW = 500
_KOLMOGOROV_1_PERCENT = 1.63
_ROUNDING = 1e-4  # a certificate has four decimals, and a sure model's scores can be smaller


@dataclass(frozen=True)
class Reading:
    samples: int
    distance: float
    """The largest gap, at a decile, between the live and the calibration share of scores."""
    limit: float
    """Two samples of these sizes from one source are this far apart under 1% of the time."""

    @property
    def drifted(self) -> bool:
        return self.distance > self.limit


class Drift:
    """The latest first-look scores of each task whose certificate has deciles."""

    def __init__(self, policy: Policy, earlier: "Drift | None" = None) -> None:
        self._policy = policy
        self._calibration = {
            task: (certificate.seal, certificate.deciles, certificate.pictures)
            for task in (None, *policy.tasks)
            if (certificate := policy.settings_for(task).certificate) and certificate.deciles
        }
        self._windows = {task: deque[float](maxlen=_WINDOW) for task in self._calibration}
        for task in self._windows:  # a reload must not silence an alarm that still applies
            if earlier and earlier._calibration.get(task) == self._calibration[task]:
                self._windows[task] = earlier._windows[task]

    def add(self, request: Request, result: Result) -> None:
        score = result.steps[0].score
        if not score or result.task not in self._windows:
            return
        # Other requests are uncertified anyway, and their scores would raise false alarms.
        if not self._policy.why_uncovered(request, result.task):
            self._windows[result.task].append(score.vauq)

    def readings(self) -> dict[str | None, Reading]:
        return {
            task: _compare(sorted(window), *self._calibration[task][1:])
            for task, window in self._windows.items()
            if window
        }


def _compare(scores: list[float], deciles: tuple[float, ...], calibrated_on: int) -> Reading:
    distance = 0.0
    for tenths, decile in enumerate(deciles, start=1):
        # Scores equal to a decile may lie on either side of it.
        below = bisect.bisect_left(scores, decile - _ROUNDING) / len(scores)
        up_to = bisect.bisect_right(scores, decile + _ROUNDING) / len(scores)
        distance = max(distance, below - tenths / 10, tenths / 10 - up_to)
    limit = _KOLMOGOROV_1_PERCENT * math.sqrt(1 / len(scores) + 1 / calibrated_on)
    return Reading(len(scores), distance, limit)

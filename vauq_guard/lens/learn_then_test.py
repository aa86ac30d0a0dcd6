"""Learn-then-Test (arXiv 2110.01052) for one task, with a fixed sequence of thresholds.

The tune part chooses a ladder and the rung to start from, by rehearsing the test on resamples of
itself. The calibrate part then tests that rung and each looser one, and stops at the first that
fails. Since the order was fixed beforehand, the chance of passing any rung that breaks the target
is at most one minus the confidence.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from vauq_guard.lens.binomial import fewest_accepted, most_errors, proves_at_most
from vauq_guard.lens.candidates import Candidate, Ladder, Part, candidates
from vauq_guard.looks import Mask

_Counts = NDArray[np.int64]
_Rungs = NDArray[np.intp]

_REHEARSALS = 300
_REHEARSED_ROWS = 150_000  # a large sample varies little, and needs fewer rehearsals
_ROWS_WORTH_THE_FITTED_CURVE = 1_000
_IN_REACH = 0.75  # the rehearsed chance of a certificate, which errs on the hopeful side
_FEWEST_FOR_A_RATE = 10
_MOST_PICTURES = 1_000_000


@dataclass(frozen=True)
class Plan:
    """All that the tune part decided."""

    target: float
    ladder: Ladder
    start: int
    chance: float


@dataclass(frozen=True)
class Proof:
    rung: int
    accepted: int
    wrong: int


class Learner:
    """Sees the tune part, and of the calibrate part only its size."""

    def __init__(
        self, tune: Part, masks: Sequence[Mask], with_crop: bool, pictures: int, confidence: float
    ) -> None:
        self._tune_rows, self._pictures, self._confidence = len(tune.weights), pictures, confidence
        random = np.random.default_rng(0)
        shape = (min(_REHEARSALS, max(10, _REHEARSED_ROWS // pictures)), pictures)
        rows, luck = random.choice(self._tune_rows, shape, p=tune.weights), random.random(shape)
        # With few labels, a stretch that happens to have no error would look perfect.
        trust = self._tune_rows / (self._tune_rows + _ROWS_WORTH_THE_FITTED_CURVE)
        self._rehearsed: list[tuple[Candidate, _Counts, _Counts]] = []
        for candidate in candidates(tune, masks, with_crop):
            first_wrong, second_wrong = (
                luck < (trust * looks.wrong + (1 - trust) * risk)[rows]
                for looks, risk in zip((tune.first, tune.second), candidate.risks, strict=True)
            )
            first, second = (rungs[rows] for rungs in candidate.ladder.rungs_of(tune))
            counts = _counts(candidate.ladder, first, second, first_wrong, second_wrong)
            self._rehearsed.append((candidate, *counts))

    def plan(self, targets: Sequence[float]) -> Plan:
        """The plan for the lowest target that is in reach, or else for the highest."""
        for target in sorted(targets):
            plan = self._plan_for(target)
            if plan.chance >= _IN_REACH:
                break
        return plan

    def _plan_for(self, target: float) -> Plan:
        allowed = most_errors(self._pictures, target, self._confidence)
        merits = []
        for candidate, accepted, wrong in self._rehearsed:
            passes = wrong <= allowed[accepted]
            reached, final = np.zeros_like(accepted), np.zeros(len(accepted), dtype=np.int64)
            for rung in reversed(range(accepted.shape[1])):
                final[:] = np.where(passes[:, rung], np.maximum(final, accepted[:, rung]), 0)
                reached[:, rung] = final
            # The square root makes a sure, modest coverage worth more than a gamble on a high one.
            worth = np.sqrt(reached / self._pictures).mean(axis=0)
            start = int(worth.argmax()) if worth.any() else _nearest_miss(accepted, wrong, target)
            # The best of many scores wins partly by luck, and a crop costs time.
            discount = 1 - candidate.complexity / (2 * math.sqrt(self._tune_rows) + 2)
            plan = Plan(target, candidate.ladder, start, float(passes[:, start].mean()))
            merits.append((worth[start] * discount, plan))
        return max(merits, key=lambda pair: pair[0])[1]


def prove(plan: Plan, sample: Part, confidence: float) -> Proof | None:
    """The last rung that passes. `sample` must have one question for each picture."""
    accepted, wrong = counts_on(plan.ladder, sample)
    proof = None
    for rung in range(plan.start, len(accepted)):
        if not proves_at_most(wrong[rung], accepted[rung], plan.target, confidence):
            break
        proof = Proof(rung, accepted[rung], wrong[rung])
    return proof


def least_certifiable(
    learner: Learner, sample: Part, above: float, confidence: float
) -> float | None:
    """The lowest whole percent at which the same procedure gives a certificate."""
    for percent in range(math.floor(above * 100) + 1, 100):
        if prove(learner.plan([percent / 100]), sample, confidence):
            return percent / 100
    return None


def pictures_needed(plan: Plan, sample: Part, confidence: float) -> int | None:
    """About how large a sample would prove the target, if its rates were those of this one."""
    size, needed = len(sample.weights), []
    for accepted, wrong in zip(*counts_on(plan.ladder, sample), strict=True):
        if accepted < min(_FEWEST_FOR_A_RATE, size) or (rate := wrong / accepted) >= plan.target:
            continue
        count = max(accepted + 1, fewest_accepted(plan.target, confidence))
        while count < _MOST_PICTURES and not proves_at_most(
            round(rate * count), count, plan.target, confidence
        ):
            count = math.ceil(count * 1.05)
        needed.append(math.ceil(count * size / accepted))
    return min(needed) if needed and min(needed) < _MOST_PICTURES else None


def counts_on(ladder: Ladder, part: Part) -> tuple[list[int], list[int]]:
    """How many rows each rung accepts, and how many of those wrongly."""
    first, second = ladder.rungs_of(part)
    wrongs = part.first.wrong[None], part.second.wrong[None]
    accepted, wrong = _counts(ladder, first[None], second[None], *wrongs)
    return accepted[0].tolist(), wrong[0].tolist()


def _counts(
    ladder: Ladder,
    first: _Rungs,
    second: _Rungs,
    first_wrong: NDArray[np.bool_],
    second_wrong: NDArray[np.bool_],
) -> tuple[_Counts, _Counts]:
    """The same for many samples at once. The arguments are samples x rows."""
    samples, width = len(first), len(ladder.first) + 1
    offsets = width * np.arange(samples)[:, None]

    def from_rung(rungs: _Rungs) -> _Counts:
        entering = np.bincount(rungs.ravel(), minlength=samples * width)
        return entering.reshape(samples, width).cumsum(axis=1)[:, :-1]

    first, second = first + offsets, second + offsets
    # A second look counts only on the rungs that do not accept the first.
    by_crop = second_wrong & (second < first)
    wrong = from_rung(first[first_wrong]) + from_rung(second[by_crop]) - from_rung(first[by_crop])
    return from_rung(np.minimum(first, second)), wrong


def _nearest_miss(accepted: _Counts, wrong: _Counts, target: float) -> int:
    """The rung whose errors are the most standard deviations under the target."""
    mean_accepted = accepted.mean(axis=0)
    return int(
        ((target * mean_accepted - wrong.mean(axis=0)) / np.sqrt(mean_accepted + 1)).argmax()
    )

"""Counting what a policy did with a group of questions."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

from scipy.special import betaincinv

from vauq_guard.lens.replay import Outcome, Row

TAIL = 0.025
"""What each end of a 95% interval leaves out."""


@dataclass(frozen=True)
class Tally:
    questions: int
    accuracy: float | None
    """Of the first look, with every answer accepted."""
    coverage: float | None
    error: float | None
    interval: tuple[float, float] | None
    model_labelled: int

    @classmethod
    def of(cls, outcomes: Sequence[Outcome]) -> Self:
        accepted = [outcome for outcome in outcomes if outcome.accepted]
        return cls(
            questions=len(outcomes),
            accuracy=share(first_is_right(outcome.row) for outcome in outcomes),
            coverage=share(outcome.accepted for outcome in outcomes),
            error=share(outcome.wrongly_accepted for outcome in accepted),
            interval=_error_interval(accepted) if accepted else None,
            model_labelled=sum(bool(judges_of(outcome.row)) for outcome in outcomes),
        )


def share(flags: Iterable[bool]) -> float | None:
    counts = Counter(flags)
    return counts[True] / counts.total() if counts else None


def first_is_right(row: Row) -> bool:
    return bool(row.looks) and row.looks[0].right


def judges_of(row: Row) -> set[str]:
    grades = (row.vote, *(look.grade for look in row.looks))
    return {grade.judge for grade in grades if grade and grade.judge}


def _error_interval(accepted: Sequence[Outcome]) -> tuple[float, float]:
    """Clopper-Pearson, as if the questions about one picture were all right or all wrong.

    A bootstrap would claim an error of exactly zero whenever it saw no mistake.
    """
    sizes = Counter(outcome.row.picture for outcome in accepted).values()
    weight = len(accepted) / sum(size**2 for size in sizes)
    wrong = weight * sum(outcome.wrongly_accepted for outcome in accepted)
    right = weight * sum(not outcome.wrongly_accepted for outcome in accepted)
    return (
        float(betaincinv(wrong, right + 1, TAIL)) if wrong else 0.0,
        float(betaincinv(wrong + 1, right, 1 - TAIL)) if right else 1.0,
    )

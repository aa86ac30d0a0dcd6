"""VAUQ under any mask and `alpha`, from the stored entropies."""

from collections.abc import Sequence

from benchmarks.scores.metrics import Areas, Scores
from benchmarks.scores.plan import ENTROPY, PAPER_MASK, RANDOM, TRUE_BOX, mask_name
from benchmarks.scores.rows import Row
from vauq_guard.scoring.vauq import vauq_score

ALPHAS = (0.0, 0.25, 0.5, 0.75, 1.0, 1.5, 2.0, 3.0)
PAPER = mask_name(PAPER_MASK)


def vauq(rows: Sequence[Row], mask: str = PAPER, alpha: float = 1.0) -> Scores:
    scores: dict[int, float | None] = {}
    for index, row in enumerate(rows):
        if mask in row.masked:
            plain, masked = row.scores[ENTROPY], row.masked[mask]
            scores[index] = None
            if plain is not None and masked is not None:
                scores[index] = vauq_score(plain, masked, alpha).vauq
    return scores


def tune(tuning: Sequence[Row], reported: Sequence[Row]) -> tuple[str, float] | None:
    """The mask and `alpha` with the best AUROC on `tuning`. A tie goes to the paper's.

    Of the reported rows, it asks only which masks they have.
    """
    tuning = [row for row in tuning if row.masked]
    if len({row.wrong for row in tuning}) < 2:
        return None
    measured = (set(row.masked) for row in (*tuning, *reported) if row.masked)
    masks = sorted(set.intersection(*measured) - {RANDOM, TRUE_BOX})

    def auroc(setting: tuple[str, float]) -> float:
        areas = Areas.of(tuning, vauq(tuning, *setting), range(len(tuning)))
        return areas.auroc if areas else 0.0

    return max([(PAPER, 1.0), *((mask, alpha) for mask in masks for alpha in ALPHAS)], key=auroc)

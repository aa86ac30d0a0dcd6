"""The answer's entropy under each mask. Every `alpha` follows from it."""

from collections.abc import Sequence

import numpy as np

from benchmarks.scores.batch import Batch
from benchmarks.scores.internals import Hidden
from benchmarks.scores.plan import BLANK, PAPER_MASK, RANDOM, TRUE_BOX, Plan
from benchmarks.scores.questions import Question


def mask_names(plan: Plan, question: Question) -> set[str]:
    return {*plan.masks, BLANK, RANDOM, *([TRUE_BOX] if question.evidence else [])}


def masked_entropies(
    batch: Batch, wanted: Sequence[set[str]], plain: Sequence[float | None]
) -> list[dict[str, float | None]]:
    """For each question, the masks that it names. Equal masks are run once."""
    sequences = batch.internals.sequences
    hidden = [{n: _hidden(batch, i, n) for n in sorted(names)} for i, names in enumerate(wanted)]
    found = batch.internals.masked_entropies(
        {t: set(filter(None, own.values())) for t, own in zip(sequences, hidden, strict=True)}
    )
    # A box hides nothing where the model crops that part of the picture away.
    return [
        {name: found[sequence, tokens] if tokens else entropy for name, tokens in own.items()}
        for sequence, own, entropy in zip(sequences, hidden, plain, strict=True)
    ]


def _hidden(batch: Batch, index: int, name: str) -> Hidden:
    sequence, question = batch.internals.sequences[index], batch.questions[index]
    count = len(sequence.image_slots)
    if name == BLANK:
        return frozenset(range(count))
    if name == TRUE_BOX:
        cells = sequence.pictures[0].cells()[:, None] * np.tile(question.item.size, 2)
        boxes = np.array(question.evidence)
        overlap = (cells[..., :2] < boxes[:, 2:]) & (boxes[:, :2] < cells[..., 2:])
        return frozenset(np.flatnonzero(overlap.all(axis=2).any(axis=1)).tolist())
    if name == RANDOM:
        mask, order = PAPER_MASK, np.random.default_rng(batch.seed(index)).permutation(count)
    else:
        mask = batch.plan.masks[name]
        attention = batch.internals.attention[sequence][list(batch.layers(mask.layers))]
        order = attention.mean(0).argsort(descending=True).numpy()
    return frozenset(order[: max(1, int(count * mask.ratio))].tolist())

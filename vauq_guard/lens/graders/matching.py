"""Matching boxes at IoU 0.5, and average precision over the matches."""

from collections.abc import Iterable, Sequence
from itertools import groupby

from vauq_guard.lens.graders.grades import Grade
from vauq_guard.lens.suites.items import PixelBox

_LEAST_IOU = 0.5 - 1e-9  # Scaling to pixels must not round an exact half down.


def match_boxes(boxes: Sequence[PixelBox], truths: Sequence[PixelBox]) -> tuple[bool, ...]:
    """Whether each box has a true box of its own in a maximum matching. Earlier boxes win ties."""
    near = [[t for t, truth in enumerate(truths) if _overlap(box, truth)] for box in boxes]
    owners: dict[int, int] = {}
    return tuple(_claim(box, near, owners) for box in range(len(boxes)))


def average_precision(detections: Iterable[tuple[float, Grade]]) -> float | None:
    """All-point interpolated AP, where each box is as sure as its answer. None with no true box."""
    ranked = sorted(detections, key=lambda detection: -detection[0])
    true_boxes = sum(grade.true_boxes or 0 for _, grade in ranked)
    if not true_boxes:
        return None
    steps, found, claimed = [], 0, 0
    # Equally sure boxes are one step, so that the order of the items does not matter.
    for _, tied in groupby(ranked, key=lambda detection: detection[0]):
        if hits := [hit for _, grade in tied for hit in grade.hits or ()]:
            found, claimed = found + sum(hits), claimed + len(hits)
            steps.append((sum(hits), found / claimed))
    area = best = 0.0
    for gained, precision in reversed(steps):
        best = max(best, precision)
        area += gained * best
    return area / true_boxes


def _claim(box: int, near: list[list[int]], owners: dict[int, int]) -> bool:
    """Give a box a true box, moving earlier boxes to others along an augmenting path."""
    reached_from: dict[int, int | None] = dict.fromkeys(near[box])
    queue = list(near[box])
    for truth in queue:
        if truth not in owners:
            while (previous := reached_from[truth]) is not None:
                owners[truth], truth = owners[previous], previous
            owners[truth] = box
            return True
        onward = [other for other in near[owners[truth]] if other not in reached_from]
        reached_from.update(dict.fromkeys(onward, truth))
        queue.extend(onward)
    return False


def _overlap(a: PixelBox, b: PixelBox) -> bool:
    shared = _area((max(a[0], b[0]), max(a[1], b[1]), min(a[2], b[2]), min(a[3], b[3])))
    return shared > 0 and shared >= _LEAST_IOU * (_area(a) + _area(b) - shared)


def _area(box: PixelBox) -> float:
    return max(0.0, box[2] - box[0]) * max(0.0, box[3] - box[1])

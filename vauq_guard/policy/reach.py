"""Finding rules that no score can reach. A rule is a box, with one side for each score field."""

import math
from collections.abc import Iterator, Mapping, Sequence

Bounds = Mapping[str, tuple[float | None, float | None]]
_Box = dict[str, tuple[float, float]]
_OPEN = (-math.inf, math.inf)


def unreachable(rules: Sequence[Bounds]) -> Iterator[tuple[int, str]]:
    """The index of each rule that can never be the first match, and why."""
    boxes = [_as_box(bounds) for bounds in rules]
    for index, box in enumerate(boxes):
        if empty := [field for field, (low, high) in box.items() if low > high]:
            why = f"min_{empty[0]} is above max_{empty[0]}. Swap them."
        elif _covered(box, boxes[:index]):
            alone = [i + 1 for i in range(index) if _covered(box, [boxes[i]])]
            taker = f"rule {alone[0]} takes" if alone else "the rules above it take"
            why = f"{taker} every score that it matches. Move it up, or remove it."
        else:
            continue
        yield index, f"this rule is unreachable: {why}"


def _as_box(bounds: Bounds) -> _Box:
    return {
        field: (-math.inf if low is None else low, math.inf if high is None else high)
        for field, (low, high) in bounds.items()
    }


def _covered(box: _Box, others: Sequence[_Box]) -> bool:
    for index, other in enumerate(others):
        if all(_overlap(box.get(field, _OPEN), side) for field, side in other.items()):
            return all(_covered(rest, others[index + 1 :]) for rest in _outside(box, other))
    return False


def _overlap(first: tuple[float, float], second: tuple[float, float]) -> bool:
    return max(first[0], second[0]) <= min(first[1], second[1])


def _outside(box: _Box, other: _Box) -> Iterator[_Box]:
    """Boxes that together hold what `other` leaves of `box`."""
    for field, (other_low, other_high) in other.items():
        low, high = box.get(field, _OPEN)
        if low < other_low:
            yield box | {field: (low, math.nextafter(other_low, -math.inf))}
        if high > other_high:
            yield box | {field: (math.nextafter(other_high, math.inf), high)}
        box = box | {field: (max(low, other_low), min(high, other_high))}

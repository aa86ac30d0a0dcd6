"""From an answer's attention to the window that is worth a second attempt."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from vauq_guard.images.attention import RASTER, AttentionMap, heat_map
from vauq_guard.types import Box

_SMOOTHED_TOKENS = 3
_WINDOW_FRACTION = 0.4
TALL = 1.6  # height over width, from which a picture is read like a receipt


def most_attended(maps: Sequence[AttentionMap]) -> int:
    """The picture that holds the most attention."""
    return int(np.argmax([picture.attention.sum() for picture in maps]))


def crop_window(found: AttentionMap, size: tuple[int, int], strip_height: float) -> Box:
    """A square of 40% of the long side around the peak, or a full-width strip of a tall picture."""
    width, height = size
    if height >= TALL * width:
        crop_width, crop_height = width, round(strip_height * width)
    else:
        crop_width = crop_height = round(_WINDOW_FRACTION * max(size))
    x, y = _peak(found)
    left, right = _placed(x * width, crop_width, width)
    top, bottom = _placed(y * height, crop_height, height)
    return left, top, right, bottom


def _peak(found: AttentionMap) -> tuple[float, float]:
    """The centre of attention within the 3 by 3 tokens that hold the most of it."""
    heat = heat_map(without_corner_sinks(found))
    token_sizes = (found.cells[:, 2:] - found.cells[:, :2]).min(axis=0)
    edges, totals, spans = np.arange(RASTER + 1), heat, []
    for axis, fraction in enumerate(token_sizes[::-1]):
        reach = max(1, round(_SMOOTHED_TOKENS * fraction * RASTER / 2))
        starts, ends = (edges - reach).clip(min=0), (edges + reach).clip(max=RASTER)
        sums = np.insert(totals.cumsum(axis), 0, 0, axis)
        totals = sums.take(ends, axis) - sums.take(starts, axis)
        spans.append(list(map(slice, starts, ends)))
    row, column = np.unravel_index(totals.argmax(), totals.shape)
    rows, columns = spans[0][row], spans[1][column]
    near, centres = heat[rows, columns] + 1e-30, (edges + 0.5) / RASTER
    x = np.average(centres[columns], weights=near.sum(axis=0))
    return float(x), float(np.average(centres[rows], weights=near.sum(axis=1)))


def without_corner_sinks(found: AttentionMap) -> AttentionMap:
    """The corner tokens draw attention whatever the question is."""
    starts, ends = found.cells[:, :2], found.cells[:, 2:]
    corners = ((starts == starts.min(axis=0)) | (ends == ends.max(axis=0))).all(axis=1)
    usual = np.minimum(found.attention, np.median(found.attention))
    return replace(found, attention=np.where(corners, usual, found.attention))


def _placed(centre: float, length: int, limit: int) -> tuple[int, int]:
    length = min(max(length, 1), limit)
    start = min(max(round(centre - length / 2), 0), limit - length)
    return start, start + length

"""Overlapping windows that cover a picture, from which a field's crops are chosen.

They do not depend on the field, so fields that lie close together share one encoded crop.
"""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from vauq_guard.images.attention import RASTER, AttentionMap, heat_map
from vauq_guard.images.crop import without_corner_sinks
from vauq_guard.types import Box

_TALL = 1.3  # height over width, from which whole lines of print are kept together
_STRIP_HEIGHT, _SQUARE_SIDE = 0.8, 0.5  # of the width, and of the long side
_STRIDE = 0.6
_MOST_IN_A_ROW = 12
_REDUCTION, _INK, _STRAY_INK, _MARGIN = 4, 60, 0.002, 4


def windows_over(image: Image.Image) -> list[Box]:
    """Full-width strips of a tall picture, or else squares. Blank margins are left out."""
    left, top, right, bottom = _content(image)
    width, height = right - left, bottom - top
    if height >= _TALL * width:
        across, down = width, round(_STRIP_HEIGHT * width)
    else:
        across = down = round(_SQUARE_SIDE * max(width, height))
    columns, rows = _spans(left, right, across), _spans(top, bottom, down)
    return [(x, y, x_end, y_end) for y, y_end in rows for x, x_end in columns]


def attention_within(
    found: AttentionMap, windows: Sequence[Box], size: tuple[int, int]
) -> list[float]:
    heat = heat_map(without_corner_sinks(found))
    edges = (np.array(windows) / np.tile(size, 2) * RASTER).astype(int)
    return [
        float(heat[top : max(bottom, top + 1), left : max(right, left + 1)].sum())
        for left, top, right, bottom in edges
    ]


def _spans(start: int, end: int, length: int) -> list[tuple[int, int]]:
    length = min(max(length, math.ceil((end - start) / (_STRIDE * _MOST_IN_A_ROW))), end - start)
    count = 1 + math.ceil((end - start - length) / (length * _STRIDE))
    return [(own, own + length) for own in map(round, np.linspace(start, end - length, count))]


def _content(image: Image.Image) -> Box:
    """A receipt that was scanned on a whole sheet would otherwise be a speck in each window."""
    grey = np.asarray(image.convert("L").reduce(_REDUCTION), float)
    ink = np.abs(grey - np.median(grey)) > _INK
    if not ink.any():
        return 0, 0, *image.size
    (left, right), (top, bottom) = _extent(ink.sum(axis=0)), _extent(ink.sum(axis=1))
    return left, top, min(right, image.width), min(bottom, image.height)


def _extent(ink: NDArray[np.int64]) -> tuple[int, int]:
    first, last = np.searchsorted(ink.cumsum() / ink.sum(), [_STRAY_INK, 1 - _STRAY_INK]).tolist()
    return max(first - _MARGIN, 0) * _REDUCTION, (last + 1 + _MARGIN) * _REDUCTION

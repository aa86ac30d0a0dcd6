"""Choosing a crop with no attention map: the model answers from each tile alone."""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import replace

from vauq_guard.errors import GuardError
from vauq_guard.images.crop import TALL
from vauq_guard.images.load import Picture
from vauq_guard.runner.abilities import observe
from vauq_guard.runner.prompting import showing
from vauq_guard.runner.protocol import Attempt, Observation, Runner, is_finite
from vauq_guard.scoring.draft import is_empty
from vauq_guard.types import Box

Tile = tuple[int, Box, Picture]
"""Which picture, the window in it, and what that shows."""

_STRIPS, _LEAST_STRIP_FRACTION = 4, 0.3
_QUARTER_FRACTION = 0.6
_MOST_PICTURES = 4
_MOST_TOKENS = 24


def surest_tiles(
    runner: Runner, checkpoint: Callable[[], None], searches: Sequence[tuple[Attempt, float]]
) -> list[Tile]:
    """For each attempt and strip height, the tile from which the model answers most surely."""
    tiles = [tiles_of(attempt.pictures, strip_height) for attempt, strip_height in searches]
    asked = [
        from_tile(attempt, picture)
        for (attempt, _), own in zip(searches, tiles, strict=True)
        for _, _, picture in own
    ]
    doubts = map(doubt, observe(runner, asked, checkpoint))
    return [min(own, key=lambda _: next(doubts)) for own in tiles]


def tiles_of(pictures: Sequence[Picture], strip_height: float) -> list[Tile]:
    tiles = []
    for index, picture in list(enumerate(pictures))[-_MOST_PICTURES:]:
        pixels, name = picture.pixels(), f"the crop of {picture.name}"
        for box in _windows(*pixels.size, strip_height):
            tiles.append((index, box, Picture.from_image(pixels.crop(box), name)))
    return tiles


def from_tile(attempt: Attempt, tile: Picture) -> Attempt:
    tokens = min(attempt.max_new_tokens, _MOST_TOKENS)
    return replace(showing(attempt, tile), masks=(), hidden_layers=(), max_new_tokens=tokens)


def doubt(outcome: Observation | GuardError) -> float:
    if isinstance(outcome, GuardError) or is_empty(outcome.answer) or not is_finite(outcome):
        return math.inf
    return sum(outcome.plain.surprisals) / len(outcome.plain.surprisals)


def _windows(width: int, height: int, strip_height: float) -> list[Box]:
    """Four that overlap: strips of a tall picture, and the corners of any other."""
    if height >= TALL * width:
        columns = [(0, width)]
        rows = _spread(max(strip_height * width, _LEAST_STRIP_FRACTION * height), height, _STRIPS)
    else:
        columns, rows = (_spread(_QUARTER_FRACTION * edge, edge, 2) for edge in (width, height))
    boxes = itertools.product(rows, columns)
    return list(dict.fromkeys((left, top, right, bottom) for (top, bottom), (left, right) in boxes))


def _spread(length: float, limit: int, count: int) -> list[tuple[int, int]]:
    length = min(math.ceil(length), limit)
    starts = (round((limit - length) * step / (count - 1)) for step in range(count))
    return [(start, start + length) for start in starts]

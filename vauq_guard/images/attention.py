"""Where image tokens lie in their picture, and how much an answer attended to each."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Region = tuple[float, float, float, float]
WHOLE: Region = (0.0, 0.0, 1.0, 1.0)
RASTER = 96  # a multiple of the usual grids: 8, 16, 24, 32 and 48


@dataclass(frozen=True)
class Grid:
    """A run of image tokens that covers a region row by row.

    The region is (left, top, right, bottom) in fractions of the picture's width and height.
    """

    rows: int
    columns: int
    region: Region = WHOLE

    def cells(self) -> NDArray[np.float64]:
        """The region of each token."""
        left, top, right, bottom = self.region
        xs, ys = np.meshgrid(
            np.linspace(left, right, self.columns + 1), np.linspace(top, bottom, self.rows + 1)
        )
        corners = (xs[:-1, :-1], ys[:-1, :-1], xs[1:, 1:], ys[1:, 1:])
        return np.stack(corners, axis=-1).reshape(-1, 4)


@dataclass(frozen=True, eq=False)
class AttentionMap:
    """An answer's attention on one picture. Each array has one entry for each image token."""

    cells: NDArray[np.float64]
    """The token's region: left, top, right and bottom, from 0 to 1."""
    attention: NDArray[np.float32]
    masked: NDArray[np.bool_]
    by_token: NDArray[np.float32] | None = None
    """For JSON: a row like `attention` for each of the answer's tokens, to crop for one field."""


def attention_of(tokens: range, found: AttentionMap) -> AttentionMap:
    """Where some of the answer's tokens looked, as far as that is known."""
    if found.by_token is None:
        return found
    return AttentionMap(found.cells, found.by_token[tokens].mean(axis=0), found.masked)


def heat_map(found: AttentionMap) -> NDArray[np.float64]:
    """Each token's attention spread over its region, on a square raster of the whole picture."""
    edges = np.linspace(0, 1, RASTER + 1)

    def spread(starts: NDArray[np.float64], ends: NDArray[np.float64]) -> NDArray[np.float64]:
        covered = (edges - starts[:, None]) / (ends - starts)[:, None]
        return np.diff(covered.clip(0, 1), axis=1)

    left, top, right, bottom = found.cells.T
    # Not a matmul, which would wake NumPy's BLAS threads to compete with the model's.
    weighted = spread(top, bottom) * found.attention[:, None]
    heat: NDArray[np.float64] = np.einsum("ty,tx->yx", weighted, spread(left, right))
    return heat

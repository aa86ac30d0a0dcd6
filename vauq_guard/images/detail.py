"""How much fine detail a picture has. A blank, dark or blurred one has next to none."""

import threading

import numpy as np
from cachetools import LRUCache, cached

from vauq_guard.images.load import Picture

_SIDE = 256


@cached(LRUCache(1024), key=lambda picture: picture.digest, lock=threading.Lock())
def detail_of(picture: Picture) -> float:
    """The strength of its sharpest edges, so that a small thing against the sky counts in full."""
    grey = np.pad(np.asarray(picture.thumbnail(_SIDE).convert("L"), np.float32), 1, "edge")
    around = grey[:-2, 1:-1] + grey[2:, 1:-1] + grey[1:-1, :-2] + grey[1:-1, 2:]
    edges = np.abs(around - 4 * grey[1:-1, 1:-1])  # the Laplacian
    return round(float(np.quantile(edges, 0.998)), 2)

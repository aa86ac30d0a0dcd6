"""Linear probes of hidden states, and the test of whether a request is like the suite's.

Hidden states are one row for the picture's mean feature, and one for the prompt's last token in
each of `HIDDEN_LAYERS`. Stored probes depend on that layout.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from numpy.typing import NDArray

HIDDEN_LAYERS = (0.25, 0.5, 0.625, 0.75, 1.0)
Head = Literal["wrong", "reading", "explanation"]


@dataclass(frozen=True)
class Probe:
    tensors: Mapping[str, NDArray[np.float32]] = field(compare=False)

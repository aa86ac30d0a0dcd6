"""Keys and values for a batch, written in place."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from vauq_guard.runner.hf.decoder import Decoder
from vauq_guard.runner.hf.sequence import TokenSequence

_SPARE_COLUMNS = 32


class Cache:
    """One row for each sequence, filled from its first column.

    Each layer has one tensor: 2 (keys, values) x rows x heads x columns x head size. Unused
    columns hold zeros, because a NaN there would get through the attention mask.
    """

    def __init__(self, decoder: Decoder, sequences: Sequence[TokenSequence]) -> None:
        self.rows = list(sequences)
        self._columns = max(map(len, sequences)) + _SPARE_COLUMNS
        shape = (2, len(sequences), decoder.key_heads, self._columns)
        self.layers: list[Tensor] = [
            torch.zeros(*shape, layer.head_size, dtype=decoder.dtype, device=layer.device)
            for layer in decoder.layers
        ]

    def row_of(self, sequence: TokenSequence) -> int:
        return self.rows.index(sequence)

    def reserve(self, columns: int) -> None:
        """Grow by a fraction, so that memory follows the answer and not `max_new_tokens`."""
        if columns > self._columns:
            extra = max(columns - self._columns, _SPARE_COLUMNS, self._columns // 8)
            self._columns += extra
            for index, layer in enumerate(self.layers):
                self.layers[index] = functional.pad(layer, (0, 0, 0, extra))

    def swap(self, first: int, second: int) -> None:
        if first == second:
            return
        self.rows[first], self.rows[second] = self.rows[second], self.rows[first]
        for layer in self.layers:
            held = layer[:, first].clone()
            layer[:, first] = layer[:, second]
            layer[:, second] = held

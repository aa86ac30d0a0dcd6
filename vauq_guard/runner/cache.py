"""Keys and values for a batch, written in place."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from vauq_guard.runner.decoder import Decoder
from vauq_guard.runner.transcript import Transcript

_SPARE_COLUMNS = 32


class Cache:
    """One row for each transcript, filled from its first column.

    Each layer has one tensor: 2 (keys, values) x rows x heads x columns x head size. Unused
    columns hold zeros, because a NaN there would get through the attention mask.
    """

    def __init__(self, decoder: Decoder, transcripts: Sequence[Transcript]) -> None:
        self.rows = list(transcripts)
        self._columns = max(map(len, transcripts)) + _SPARE_COLUMNS
        shape = (2, len(transcripts), decoder.key_heads, self._columns)
        self.layers: list[Tensor] = [
            torch.zeros(*shape, layer.head_size, dtype=decoder.dtype, device=layer.device)
            for layer in decoder.layers
        ]

    def row_of(self, transcript: Transcript) -> int:
        return self.rows.index(transcript)

    def reserve(self, columns: int) -> None:
        """Grow by a share, so that memory follows the answer and not `max_new_tokens`."""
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

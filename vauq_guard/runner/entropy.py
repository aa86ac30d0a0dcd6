"""What the raw logits say of each token, in bits and in float32."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from vauq_guard.runner.decoder import Decoder
from vauq_guard.runner.devices import indices
from vauq_guard.runner.prefill import Reading

_ROWS_AT_ONCE = 64  # bounds the matrix of tokens by vocabulary


def token_values(logits: Tensor, tokens: Tensor) -> Tensor:
    """For each row, the distribution's entropy and the token's surprisal."""
    log_p = logits.log_softmax(-1)
    surprisal = -log_p.gather(1, tokens[:, None])[:, 0]
    # The clamp makes an impossible token count as zero, and lets a NaN through.
    entropy = -(log_p.exp() * log_p.clamp_(min=-1e4)).sum(-1)
    return torch.stack([entropy, surprisal], dim=1) / math.log(2)


def answer_values(decoder: Decoder, readings: Sequence[Reading]) -> Sequence[Tensor]:
    """`token_values` for the answer of each reading."""
    if not readings:
        return []
    answers = [reading.transcript.answer for reading in readings]
    hidden = torch.cat([torch.cat(r.hidden)[: len(r.transcript.answer)] for r in readings])
    tokens = [token for answer in answers for token in answer]
    values = []
    for start in range(0, len(tokens), _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        logits = decoder.logits(hidden[rows])
        values.append(token_values(logits, indices(tokens[rows], logits.device)))
    return torch.cat(values).split_with_sizes([len(answer) for answer in answers])

"""What the raw logits say of each token, in bits and in float32."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from vauq_guard.runner.hf.decoder import Decoder
from vauq_guard.runner.hf.devices import indices
from vauq_guard.runner.hf.prefill import PrefillJob
from vauq_guard.runner.protocol import TokenScores

_ROWS_AT_ONCE = 64  # bounds the matrix of tokens by vocabulary
RIVALS = 8
_MOST_BITS = 100.0


def token_values(logits: Tensor, tokens: Tensor) -> Tensor:
    """For each row, the distribution's entropy, the token's surprisal, and then the surprisals
    and the ids of the likeliest tokens."""
    log_p = logits.log_softmax(-1)
    likeliest = log_p.topk(RIVALS)
    surprisal = -log_p.gather(1, tokens[:, None])[:, 0]
    # The clamp makes an impossible token count as zero, and lets a NaN through.
    entropy = -(log_p.exp() * log_p.clamp_(min=-1e4)).sum(-1)
    nats = torch.cat([entropy[:, None], surprisal[:, None], -likeliest.values], dim=1)
    return torch.cat([nats / math.log(2), likeliest.indices], dim=1)


def token_scores(
    values: Tensor, answer: Sequence[int], spelling: Callable[[int], str]
) -> TokenScores:
    """From rows of `token_values` on the host."""
    rows = values.tolist()
    margins = []
    for token, (_, surprisal, *rivals) in zip(answer, rows, strict=True):
        surprisals = {
            **dict(zip(map(int, rivals[RIVALS:]), rivals, strict=False)),
            token: surprisal,
        }
        odds: dict[str, float] = defaultdict(float)
        for rival, bits in surprisals.items():
            odds[spelling(rival)] += 2 ** -min(bits, _MOST_BITS)
        own = odds.pop(spelling(token))
        margins.append(math.log2(own / max(odds.values(), default=2**-_MOST_BITS)))
    return TokenScores(tuple(row[0] for row in rows), tuple(row[1] for row in rows), tuple(margins))


def answer_values(decoder: Decoder, jobs: Sequence[PrefillJob]) -> Sequence[Tensor]:
    """`token_values` for the answer of each row."""
    if not jobs:
        return []
    answers = [job.sequence.answer for job in jobs]
    hidden = torch.cat([torch.cat(r.hidden)[: len(r.sequence.answer)] for r in jobs])
    tokens = [token for answer in answers for token in answer]
    values = []
    for start in range(0, len(tokens), _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        logits = decoder.logits(hidden[rows])
        values.append(token_values(logits, indices(tokens[rows], logits.device)))
    return torch.cat(values).split_with_sizes([len(answer) for answer in answers])

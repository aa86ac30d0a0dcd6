"""Choosing the next token as `generate(do_sample=False)` does."""

import warnings
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from vauq_guard.runner.devices import indices, send
from vauq_guard.runner.transcript import Transcript

_NOT_APPLIED = (
    "bad_words_ids",
    "begin_suppress_tokens",
    "exponential_decay_length_penalty",
    "forced_bos_token_id",
    "forced_eos_token_id",
    "min_length",
    "no_repeat_ngram_size",
    "sequence_bias",
    "stop_strings",
)


def end_ids(config: Any) -> list[int]:
    ends = config.eos_token_id
    return [ends] if isinstance(ends, int) else list(ends or [])


def warn_of_unused_settings(config: Any) -> None:
    if names := [name for name in _NOT_APPLIED if getattr(config, name, None)]:
        warnings.warn(
            f"vauq-guard does not apply {', '.join(names)} from the model's generation config, "
            "so answers may differ from those of generate().",
            stacklevel=2,
        )


class Chooser:
    """Applies the generation config to the choice alone. Entropy uses the raw logits."""

    def __init__(self, config: Any, transcripts: Sequence[Transcript], logits: Tensor) -> None:
        self._penalty = config.repetition_penalty or 1.0
        self._fewest_tokens = config.min_new_tokens or 0
        self._ends = indices(end_ids(config), logits.device)
        self._suppressed = indices(config.suppress_tokens or [], logits.device)
        self._samplers = [
            (how.temperature, torch.Generator().manual_seed(how.seed)) if how else None
            for how in (transcript.look.sampling for transcript in transcripts)
        ]
        self._seen: Tensor | None = None
        if self._penalty != 1.0:
            seen = torch.zeros(logits.shape, dtype=torch.bool)
            for row, transcript in zip(seen, transcripts, strict=True):
                row[transcript.ids[transcript.ids < len(row)]] = True
            self._seen = send(seen, logits.device)

    def choose(self, logits: Tensor, step: int) -> Tensor:
        if self._seen is not None:
            penalised = torch.where(logits < 0, logits * self._penalty, logits / self._penalty)
            logits = torch.where(self._seen, penalised, logits)
        if len(self._suppressed):
            logits = logits.index_fill(1, self._suppressed, -torch.inf)
        if step < self._fewest_tokens:
            logits = logits.index_fill(1, self._ends, -torch.inf)
        if any(self._samplers):
            logits = torch.stack(
                [_perturbed(*row) for row in zip(logits, self._samplers, strict=True)]
            )
        tokens = logits.argmax(-1)
        if self._seen is not None:
            self._seen.scatter_(1, tokens[:, None], True)
        return tokens

    def keep(self, rows: list[int]) -> None:
        self._samplers = [self._samplers[row] for row in rows]
        if self._seen is not None:
            self._seen = self._seen[indices(rows, self._seen.device)]


def _perturbed(logits: Tensor, sampler: tuple[float, torch.Generator] | None) -> Tensor:
    """With Gumbel noise, the largest logit is a sample. Each row has its own random stream."""
    if sampler is None:
        return logits
    temperature, generator = sampler
    noise = -torch.empty(len(logits)).exponential_(generator=generator).log()
    return logits / temperature + send(noise, logits.device)

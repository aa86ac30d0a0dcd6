"""Choosing the next token as `generate(do_sample=False)` does."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor

from vauq_guard.runner.hf.chat import ChatTokenizer
from vauq_guard.runner.hf.devices import indices, send
from vauq_guard.runner.hf.sequence import TokenSequence
from vauq_guard.runner.protocol import Attempt, first_stop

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


@dataclass(frozen=True)
class Generation:
    """What the model's generation config says of greedy decoding."""

    ends: tuple[int, ...]
    penalty: float
    fewest_tokens: int
    suppressed: tuple[int, ...]
    usual_ending: tuple[int, ...]
    """A full stop and the end token, which is how most short answers close."""
    chat: ChatTokenizer

    @classmethod
    def of(cls, config: Any, chat: ChatTokenizer) -> Self:
        if names := [name for name in _NOT_APPLIED if getattr(config, name, None)]:
            warnings.warn(
                f"vauq-guard does not apply {', '.join(names)} from the model's generation config, "
                "so answers may differ from those of generate().",
                stacklevel=2,
            )
        given = config.eos_token_id
        ends = (given,) if isinstance(given, int) else tuple(given or ())
        return cls(
            ends=ends,
            penalty=config.repetition_penalty or 1.0,
            fewest_tokens=config.min_new_tokens or 0,
            suppressed=tuple(config.suppress_tokens or ()),
            usual_ending=tuple(chat.answer("Yes.", ends)[-2:]) if ends else (),
            chat=chat,
        )

    def is_over(self, attempt: Attempt, answer: Sequence[int]) -> bool:
        if answer[-1] in self.ends or len(answer) >= attempt.max_new_tokens:
            return True
        return (
            bool(attempt.stop) and first_stop(self.chat.written(answer), attempt.stop) is not None
        )


class Chooser:
    """Applies the generation config to the choice alone. Entropy uses the raw logits."""

    def __init__(self, how: Generation, sequences: Sequence[TokenSequence], logits: Tensor) -> None:
        self._how = how
        self._ends = indices(how.ends, logits.device)
        self._suppressed = indices(how.suppressed, logits.device)
        self._samplers = [
            (own.temperature, torch.Generator().manual_seed(own.seed)) if own else None
            for own in (sequence.attempt.sampling for sequence in sequences)
        ]
        self._constraints = [t.constraint and t.constraint.started() for t in sequences]
        self._seen: Tensor | None = None
        if how.penalty != 1.0:
            seen = torch.zeros(logits.shape, dtype=torch.bool)
            for row, sequence in zip(seen, sequences, strict=True):
                row[sequence.ids[sequence.ids < len(row)]] = True
            self._seen = send(seen, logits.device)

    @property
    def is_stateless(self) -> bool:
        """Whether a choice can be tried and then thrown away."""
        return self._seen is None and not any(self._samplers) and not any(self._constraints)

    def choose(self, logits: Tensor, step: int) -> Tensor:
        if self._seen is not None:
            penalty = self._how.penalty
            penalised = torch.where(logits < 0, logits * penalty, logits / penalty)
            logits = torch.where(self._seen, penalised, logits)
        if len(self._suppressed):
            logits = logits.index_fill(1, self._suppressed, -torch.inf)
        if step < self._how.fewest_tokens:
            logits = logits.index_fill(1, self._ends, -torch.inf)
        if any(self._samplers):
            logits = torch.stack(list(map(_perturbed, logits, self._samplers)))
        tokens = logits.argmax(-1)
        for row, constraint in enumerate(self._constraints):
            if constraint:
                forbidden = send(constraint.forbidden(logits.shape[1]), logits.device)
                tokens[row] = logits[row].masked_fill(forbidden, -torch.inf).argmax()
                constraint.take(int(tokens[row]))
        if self._seen is not None:
            self._seen.scatter_(1, tokens[:, None], True)
        return tokens

    def keep(self, rows: list[int]) -> None:
        self._samplers = [self._samplers[row] for row in rows]
        self._constraints = [self._constraints[row] for row in rows]
        if self._seen is not None:
            self._seen = self._seen[indices(rows, self._seen.device)]


def _perturbed(logits: Tensor, sampler: tuple[float, torch.Generator] | None) -> Tensor:
    """With Gumbel noise, the largest logit is a sample. Each row has its own random stream."""
    if sampler is None:
        return logits
    temperature, generator = sampler
    noise = -torch.empty(len(logits)).exponential_(generator=generator).log()
    return logits / temperature + send(noise, logits.device)

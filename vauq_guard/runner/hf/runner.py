"""The runner for a transformers model in this process."""

import bisect
import traceback
import warnings
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import astuple, replace
from functools import partial
from typing import Any, get_args

import torch

from vauq_guard.errors import GuardError, ModelError, prompt_too_long
from vauq_guard.runner.hf.chat import ChatTokenizer
from vauq_guard.runner.hf.decoder import Decoder
from vauq_guard.runner.hf.families import family_of
from vauq_guard.runner.hf.grammar import Grammars
from vauq_guard.runner.hf.greedy import Generation
from vauq_guard.runner.hf.identity import identify
from vauq_guard.runner.hf.loading import has_bfloat16
from vauq_guard.runner.hf.passes import Measurement, measure
from vauq_guard.runner.hf.sequence import TokenSequence
from vauq_guard.runner.hf.vision import Encoded, Vision
from vauq_guard.runner.protocol import (
    AbandonedError,
    Ability,
    Attempt,
    Observation,
    TokenScores,
    first_stop,
)

# A CPU that runs out of memory is killed rather than told, so the cache's size has a bound too.
_MAX_CACHED_TOKENS_CPU = 16_384


class HFRunner:
    """Not safe for threads: one worker owns it."""

    abilities: Collection[Ability] = get_args(Ability)

    def __init__(self, model: Any, processor: Any, cache_bytes: int) -> None:
        model_type = getattr(getattr(model, "config", None), "model_type", type(model).__name__)
        family = family_of(model_type)
        if not all(hasattr(processor, part) for part in ("image_processor", "tokenizer")):
            raise ModelError(
                f"{type(processor).__name__} is not a processor for pictures and text. "
                "Load one with AutoProcessor.from_pretrained."
            )
        if model.get_output_embeddings() is None:
            raise ModelError(
                f"{type(model).__name__} has no output layer. "
                "Load the model with AutoModelForImageTextToText.from_pretrained."
            )
        if hasattr(model, "get_base_model"):  # PEFT's adapters sit inside the model that it wraps
            model = model.get_base_model()
        self.identity = identify(model)
        self._model = model
        self._family = family(model, processor)
        self._decoder = Decoder(model)
        self._chat = ChatTokenizer(processor, model.config.image_token_id)
        self._how = Generation.of(model.generation_config, self._chat)
        self._grammars = Grammars(self._chat.source, self._how.ends)
        self._vision = Vision(self._family, cache_bytes)
        self._on_cpu = self._decoder.device.type == "cpu"
        if self._decoder.dtype == torch.bfloat16 and self._on_cpu:
            _warn_if_emulated()
        self.batch_size = 16 if self._on_cpu else 32

    def observe(
        self, attempts: Sequence[Attempt], checkpoint: Callable[[], None]
    ) -> list[Observation | GuardError]:
        with torch.inference_mode(), _evaluating(self._model):
            encoded: dict[object, Encoded] = {}
            prepared = [self._prepare_or_fail(attempt, encoded, checkpoint) for attempt in attempts]
            ready = [item for item in prepared if isinstance(item, TokenSequence)]
            observed = iter(self._run(ready, checkpoint))
        return [next(observed) if isinstance(item, TokenSequence) else item for item in prepared]

    def _prepare_or_fail(
        self, attempt: Attempt, encoded: dict[object, Encoded], checkpoint: Callable[[], None]
    ) -> TokenSequence | GuardError:
        try:
            return self._prepare(attempt, encoded, checkpoint)
        except AbandonedError:
            raise
        except Exception as error:
            return self._explain(error)

    def _prepare(
        self, attempt: Attempt, encoded: dict[object, Encoded], checkpoint: Callable[[], None]
    ) -> TokenSequence:
        ceiling, output_format, answer, constraint = (
            attempt.max_image_tokens,
            attempt.output_format,
            None,
            None,
        )
        if attempt.answer is not None:
            answer = self._chat.answer(attempt.answer, self._how.ends)
        elif not output_format.allows_text or (output_format.tools and not self._chat.knows_tools):
            constraint = self._grammars.constraint(output_format)
        # A model that must call a tool starts inside its own tag, where the grammar takes over.
        write = partial(
            self._chat.prompt,
            attempt.messages,
            output_format=output_format,
            in_call=output_format.must_call and answer is None,
        )
        answer_length = attempt.max_new_tokens if answer is None else len(answer)
        # Checked on the headers first, so that a prompt that cannot fit costs no decoding.
        text_length = len(write([""] * len(attempt.pictures)))
        image_length = sum(self._vision.token_count(p, ceiling) for p in attempt.pictures)
        self._check_length(text_length + image_length, answer_length)

        for picture in attempt.pictures:
            if (picture, ceiling) not in encoded:
                checkpoint()
                encoded[picture, ceiling] = self._vision.encode(picture, ceiling)
        pictures = [encoded[picture, ceiling] for picture in attempt.pictures]
        prompt = write([picture.placeholder for picture in pictures])
        self._check_length(len(prompt), answer_length)
        sequence = TokenSequence.from_prompt(attempt, prompt, pictures, self._family)
        sequence.constraint = constraint
        if answer is not None:
            sequence.add_answer(answer)
        return sequence

    def _check_length(self, prompt: int, answer: int) -> None:
        if prompt + answer > self._decoder.context_length:
            raise prompt_too_long(
                f"The prompt is too long: its {prompt:,} tokens and the answer's {answer:,} pass "
                f"the model's limit of {self._decoder.context_length:,}. "
                "Send less text or fewer pictures, or lower look.max_image_tokens."
            )

    def _run(
        self, batch: list[TokenSequence], checkpoint: Callable[[], None]
    ) -> list[Observation | GuardError]:
        """Halve a batch that fails: it then fits in memory, or its bad request fails alone."""
        if not batch:
            return []
        cached = len(batch) * max(t.prompt_length + t.attempt.max_new_tokens for t in batch)
        if len(batch) == 1 or not self._on_cpu or cached <= _MAX_CACHED_TOKENS_CPU:
            try:
                return list(self._observe_together(batch, checkpoint))
            except AbandonedError:
                raise
            except Exception as error:
                if len(batch) == 1:
                    return [self._explain(error)]
        # Outside the handler, whose traceback would keep the failed batch's tensors alive.
        half = len(batch) // 2
        return self._run(batch[:half], checkpoint) + self._run(batch[half:], checkpoint)

    def _observe_together(
        self, batch: list[TokenSequence], checkpoint: Callable[[], None]
    ) -> Iterator[Observation]:
        batch = [replace(sequence) for sequence in batch]  # a retry starts with no answers
        measurements = measure(self._decoder, batch, self._how, checkpoint)
        for sequence, found in zip(batch, measurements, strict=True):
            yield self._observation(sequence, found)

    def _observation(self, sequence: TokenSequence, found: Measurement) -> Observation:
        attempt, answer = sequence.attempt, sequence.answer
        written, ends = self._chat.written(answer), self._chat.token_ends(answer)
        stop, count = first_stop(written, attempt.stop), len(answer)
        if stop is not None:  # its first token ends the answer, as an end token would
            count = min(bisect.bisect_right(ends, stop) + 1, count)
        text = written[:stop].rstrip()

        def kept(whole: TokenScores) -> TokenScores:
            return TokenScores(*(values[:count] for values in astuple(whole)))

        return Observation(
            text,
            attempt.answer is None and stop is None and answer[-1] not in self._how.ends,
            kept(found.plain),
            tuple(map(kept, found.masked)),
            found.attention,
            tuple(min(end, len(text)) for end in ends[:count]),
            sequence.prompt_length,
            found.hidden_states,
        )

    def _explain(self, error: Exception) -> GuardError:
        if isinstance(error, GuardError):
            return error
        if isinstance(error, torch.OutOfMemoryError | MemoryError):
            self._vision.clear()
            return ModelError(
                "Out of memory on a single request. "
                "Lower look.max_image_tokens, or send fewer pictures."
            )
        failure = ModelError(f"The model failed: {type(error).__name__}: {error}")
        traceback.clear_frames(error.__traceback__)  # they hold the request's tensors
        failure.__cause__ = error
        return failure


def _warn_if_emulated() -> None:
    if not has_bfloat16(torch.device("cpu")):
        warnings.warn(
            "This CPU emulates bfloat16, which is several times slower than float32. "
            "Load the model with dtype='float32'.",
            stacklevel=4,
        )


@contextmanager
def _evaluating(model: torch.nn.Module) -> Iterator[None]:
    """Turn dropout off for a model that was left in training mode, and then put that back."""
    training = [module for module in model.modules() if module.training]
    for module in training:
        module.training = False
    try:
        yield
    finally:
        for module in training:
            module.training = True

"""The paper's rivals. Each gives a number for each question, and higher means more likely wrong."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from statistics import fmean

import numpy as np
import torch
from PIL import ImageFilter
from torch import Tensor

from benchmarks.scores.batch import SVAR_LAYERS, Batch
from benchmarks.scores.internals import Internals
from benchmarks.scores.meaning import entropy_of_meanings
from benchmarks.scores.plan import Plan
from benchmarks.scores.probe import LOOKS_AT_ONCE
from vauq_guard.images.load import Picture
from vauq_guard.runner.protocol import Message, TokenScores

Rival = Callable[[Batch], Sequence[float | None]]

_RIDGE = 1e-3
_BLUR_RADII = (0.6, 1.4)
_ASK_CONFIDENCE = "How confident are you that your answer is right? Give a number from 0 to 100."
_CONFIDENCE_TOKENS = 16
_NUMBER = re.compile(r"(?<![\w.-])\d+(?:\.\d+)?")
_LEAD_INS = (
    "Look at the image.",
    "Here is a question about this picture:",
    "Please tell me:",
    "Going by what you can see, answer this.",
    "I have been wondering about this photo, and would like to know the following.",
)


def rivals(plan: Plan, group: str) -> dict[str, Rival]:
    """A count is part of a name, so that runs with different counts are never mixed."""
    by_group: dict[str, dict[str, Rival]] = {
        "single": {"SVAR": svar, "Contextual Lens": contextual_lens},
        "verbal": {"Verbalized confidence": verbalized},
        "samples": {
            f"EigenScore ({plan.samples})": eigen_score,
            f"Semantic entropy ({plan.samples})": semantic_entropy,
            f"Semantic entropy, discrete ({plan.samples})": discrete_semantic_entropy,
        },
        "perturbed": {f"VL-Uncertainty ({plan.perturbations})": vl_uncertainty},
    }
    return by_group.get(group, {})


def perplexity(plain: TokenScores) -> float:
    return float(2 ** fmean(plain.surprisals))


def svar(batch: Batch) -> list[float]:
    layers = list(batch.layers(SVAR_LAYERS))
    return [-float(own[layers].sum()) for own in batch.internals.attention.values()]


def contextual_lens(batch: Batch) -> list[float]:
    scores = []
    for sequence, states in batch.internals.states.items():
        words = states[sequence.prompt_length :][: batch.probe.last_word(sequence.answer) + 1]
        patches = states[sequence.image_slots]
        scores.append(-float(torch.cosine_similarity(patches, words.mean(0)[None]).max()))
    return scores


def verbalized(batch: Batch) -> list[float | None]:
    attempts = [
        replace(
            attempt,
            messages=(
                *attempt.messages,
                Message("assistant", said),
                Message("user", _ASK_CONFIDENCE),
            ),
            max_new_tokens=_CONFIDENCE_TOKENS,
        )
        for attempt, said in zip(batch.attempts, batch.answers, strict=True)
    ]
    return [stated_doubt(reply.seen.answer) for reply in batch.probe.write(attempts)]


def stated_doubt(reply: str) -> float | None:
    found = _NUMBER.search(reply)
    if not found or (number := float(found[0])) > 100:
        return None
    is_share = "." in found[0] and number <= 1 and "%" not in reply
    return 1 - (number if is_share else number / 100)


def eigen_score(batch: Batch) -> list[float]:
    drawn = [[(i, tuple(s.tokens)) for s in own] for i, own in enumerate(batch.samples)]
    distinct = list(dict.fromkeys(key for own in drawn for key in own))
    probe, last = batch.probe, {}
    for start in range(0, len(distinct), LOOKS_AT_ONCE):
        keys = distinct[start : start + LOOKS_AT_ONCE]
        sequences = [probe.sequence(batch.attempts[index], tokens) for index, tokens in keys]
        states = Internals(probe.decoder, sequences, len(probe.decoder.layers) // 2 + 1).states
        for key, t in zip(keys, sequences, strict=True):
            last[key] = states[t][t.prompt_length + probe.last_word(t.answer)].clone()
    return [_log_volume(torch.stack([last[key] for key in own])) for own in drawn]


def _log_volume(states: Tensor) -> float:
    spread = states.double().cov() + _RIDGE * torch.eye(len(states))
    return float(spread.logdet() / len(states) / np.log(10))


def semantic_entropy(batch: Batch) -> list[float]:
    return [
        entropy_of_meanings(
            question.item,
            answer,
            [sample.seen.answer for sample in own],
            [1 / perplexity(sample.seen.plain) for sample in own],
        )
        for question, answer, own in zip(batch.questions, batch.answers, batch.samples, strict=True)
    ]


def discrete_semantic_entropy(batch: Batch) -> list[float]:
    return [
        entropy_of_meanings(question.item, answer, [sample.seen.answer for sample in own])
        for question, answer, own in zip(batch.questions, batch.answers, batch.samples, strict=True)
    ]


def vl_uncertainty(batch: Batch) -> list[float]:
    rounds = []
    for draw, radius in enumerate(np.linspace(*_BLUR_RADII, batch.plan.perturbations).tolist()):
        blurred = {
            p: Picture.from_image(p.pixels().filter(ImageFilter.GaussianBlur(radius)), p.name)
            for p in {attempt.pictures[0] for attempt in batch.attempts}
        }
        attempts = []
        for index, attempt in enumerate(batch.attempts):
            *earlier, last = attempt.messages
            text = f"{_LEAD_INS[draw % len(_LEAD_INS)]} {last.text}"
            turn = replace(last, text=text, pictures=(blurred[attempt.pictures[0]],))
            attempts.append(
                batch.sampled(replace(attempt, messages=(*earlier, turn)), index, -1 - draw)
            )
        rounds.append([reply.seen.answer for reply in batch.probe.write(attempts)])
    return [
        entropy_of_meanings(question.item, answer, replies)
        for question, answer, *replies in zip(batch.questions, batch.answers, *rounds, strict=True)
    ]

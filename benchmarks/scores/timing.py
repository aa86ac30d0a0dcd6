"""What each method costs alone: one question, from the picture's file to the score."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from statistics import fmean

import torch

from benchmarks.scores.batch import Batch
from benchmarks.scores.plan import ENTROPY, PAPER_MASK, UNSCORED, VAUQ, Plan
from benchmarks.scores.probe import Probe
from benchmarks.scores.questions import Question
from benchmarks.scores.rivals import Rival, rivals
from benchmarks.scores.rows import Timing
from vauq_guard.policy.schema import Policy


@torch.inference_mode()
def time_methods(probe: Probe, policy: Policy, plan: Plan, question: Question) -> Timing:
    methods: dict[str, Callable[[Batch], object]] = {UNSCORED: Batch.answer, ENTROPY: _entropy}
    if "masks" in plan.groups:
        methods[VAUQ] = _vauq
    for group in plan.groups:
        methods |= {name: partial(_rival, own) for name, own in rivals(plan, group).items()}
    alone, seconds = replace(plan, groups=()), {}
    for name, method in methods.items():
        probe.forget_pictures()
        start = time.perf_counter()
        method(Batch(probe, policy, alone, [question]))
        seconds[name] = time.perf_counter() - start
    return Timing(suite=question.suite, id=question.item.id, seconds=seconds)


def _entropy(batch: Batch) -> float:
    return fmean(batch.answer()[0].seen.plain.entropies)


def _vauq(batch: Batch) -> object:
    """As the guard runs it."""
    return batch.probe.write([replace(batch.attempts[0], masks=(PAPER_MASK,))])[0].seen


def _rival(rival: Rival, batch: Batch) -> object:
    batch.answer()
    return rival(batch)

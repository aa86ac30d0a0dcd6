"""How often a certified policy breaks its target, beside a naive threshold, by simulation."""

import argparse
from dataclasses import dataclass

import numpy as np

from benchmarks.simulated import simulated_part
from vauq_guard.lens.calibration import learn_then_test as ltt
from vauq_guard.lens.calibration.candidates import candidates
from vauq_guard.lens.calibration.sample import Answers, Sample

TARGET, CONFIDENCE = 0.15, 0.9
_QUESTIONS = 4  # for each picture
_TUNE_PICTURES, _CALIBRATE_PICTURES = 100, 200


@dataclass
class Tally:
    draws: int = 0
    broken: int = 0
    coverage: float = 0.0

    def add(self, accepted: int, wrong: int, population: int) -> None:
        self.draws += 1
        self.broken += wrong > TARGET * accepted
        self.coverage += (accepted / population - self.coverage) / self.draws


def simulate(draws: int, with_crop: bool) -> tuple[Tally, Tally]:
    """The certified and the naive tally. True rates come from 40,000 fresh pictures."""
    random = np.random.default_rng(0)
    population = simulated_part(random, 40_000, 1)
    size, certified, naive = len(population.weights), Tally(), Tally()
    for _ in range(draws):
        tune = simulated_part(random, _TUNE_PICTURES, _QUESTIONS, masks=1)
        held = simulated_part(random, _CALIBRATE_PICTURES, _QUESTIONS)
        plan = ltt.Learner(tune, candidates(tune, with_crop), _CALIBRATE_PICTURES, CONFIDENCE).plan(
            [TARGET]
        )
        if proof := ltt.prove(plan, _first_questions(held), CONFIDENCE):
            accepted, wrong = ltt.counts_on(plan.grid, population)
            certified.add(accepted[proof.index], wrong[proof.index], size)
        else:
            certified.add(0, 0, size)
        taken = population.first.entropy <= _naive_threshold(held)
        naive.add(int(taken.sum()), int(population.first.wrong[taken].sum()), size)
    return certified, naive


def _first_questions(part: Sample) -> Sample:
    first, second = (
        Answers(k.entropy[::_QUESTIONS], k.masked[::_QUESTIONS], k.wrong[::_QUESTIONS])
        for k in (part.first, part.second)
    )
    return Sample(first, second, part.weights[::_QUESTIONS])


def _naive_threshold(part: Sample) -> float:
    """The loosest one whose error on the sample is within the target."""
    order = np.argsort(part.first.entropy)
    errors = part.first.wrong[order].cumsum() / np.arange(1, len(order) + 1)
    return float(part.first.entropy[order][errors <= TARGET].max(initial=-np.inf))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=1000)
    draws = parser.parse_args().draws
    single, naive = simulate(draws, with_crop=False)
    cascade, _ = simulate(draws, with_crop=True)
    for name, tally in (("one look", single), ("with the crop", cascade), ("naive", naive)):
        print(
            f"{name}: the target was broken in {tally.broken} of {tally.draws} draws, "
            f"at a mean coverage of {tally.coverage:.0%}"
        )


if __name__ == "__main__":
    main()

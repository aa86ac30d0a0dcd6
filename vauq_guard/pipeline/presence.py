"""Asking the model whether things are in the picture: a question's premises, an answer's claims."""

import math
from collections.abc import Iterable

from vauq_guard.errors import GuardError
from vauq_guard.pipeline.state import RequestState
from vauq_guard.runner.protocol import Attempt, Message, Observation


def presence_checks(state: RequestState, things: Iterable[str]) -> list[Attempt]:
    """Each costs a dozen tokens, since it shares the pictures' prefix with its batch."""
    pictures, ceiling = tuple(state.pictures), state.max_image_tokens
    return [
        Attempt(
            messages=(Message("user", f"Is there a {thing} in the image?", pictures),),
            max_image_tokens=ceiling,
            max_new_tokens=2,
            answer="Yes",
            presence_of=thing,
        )
        for thing in things
    ]


def least_presence(checks: Iterable[Observation | GuardError]) -> float:
    """The probability of the least likely thing. A check that failed finds nothing there."""
    return min(map(_probability_of_yes, checks), default=1.0)


def _probability_of_yes(check: Observation | GuardError) -> float:
    if isinstance(check, GuardError):
        return 0.0
    plain = check.plain
    found = (
        (1 + math.tanh(plain.margins[0] * math.log(2) / 2)) / 2
        if plain.margins
        else 2 ** -max(plain.surprisals[0], 0)
    )
    return found if math.isfinite(found) else 0.0

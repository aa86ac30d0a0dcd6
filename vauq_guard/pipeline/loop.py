"""The one loop: answer, score, decide, and answer again with a crop where the policy says so.

Serving and recording pass it a live model (`model_calls.py`), and replay passes it a trace.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TypeVar

from vauq_guard.errors import GuardError
from vauq_guard.pipeline.field_step import step_after_readings
from vauq_guard.pipeline.state import LoopState
from vauq_guard.pipeline.step import step_for, step_without_model
from vauq_guard.scoring.draft import Draft, Reading

_State = TypeVar("_State", bound=LoopState)
Answered = Draft | Mapping[str, Reading] | GuardError
"""The second attempt at JSON is a reading of each doubtful field."""


def run_loop(
    states: Sequence[_State], answer: Callable[[list[_State]], Sequence[Answered]]
) -> Iterator[tuple[_State, GuardError | None]]:
    """Fill in each request's steps. A request is yielded as soon as it needs the model no more."""
    waiting = []
    for state in states:
        if step := step_without_model(state):
            state.steps.append(step)
            yield state, None
        else:
            waiting.append(state)
    while waiting:
        answered, waiting = zip(waiting, answer(waiting), strict=True), []
        for state, draft in answered:
            if isinstance(draft, GuardError):
                yield state, draft
                continue
            if not isinstance(draft, Draft):
                state.steps.append(step_after_readings(state, draft))
                state.readings = draft
                yield state, None
                continue
            if not state.steps:
                state.assign_group(draft)
            state.steps.append(step_for(state, draft))
            state.drafts.append(draft)
            if _needs_another_attempt(state):
                waiting.append(state)
            else:
                yield state, None


def _needs_another_attempt(state: LoopState) -> bool:
    step = state.steps[-1]
    if state.second_attempt is None:
        return step.action == "reobserve"
    group = state.assessment and state.assessment.group
    wanted = state.second_attempt or group in state.cropped_groups
    return wanted and len(state.steps) == 1 and step.score is not None

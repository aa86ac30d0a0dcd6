"""The loop: look, score, decide, and look again at a crop where the policy says so."""

from collections.abc import Callable, Iterator, Sequence

from vauq_guard.case import Case, Crop
from vauq_guard.crop import crop_window, most_attended
from vauq_guard.errors import GuardError
from vauq_guard.images import Picture
from vauq_guard.looks import Observation, Runner
from vauq_guard.policy.decide import Decision, decide, decide_without_picture
from vauq_guard.records import Step


def run_cascade(
    runner: Runner, cases: Sequence[Case], checkpoint: Callable[[], None]
) -> Iterator[tuple[Case, GuardError | None]]:
    """Fill in each case's steps. A case is yielded as soon as it needs the model no more."""
    looking = []
    for case in cases:
        if case.pictures or decide_without_picture(case.settings).action == "accept":
            looking.append(case)
        else:
            _add_step(case, decide_without_picture(case.settings), None)
            yield case, None
    while looking:
        outcomes = runner.observe([case.next_look() for case in looking], checkpoint)
        again = []
        for case, outcome in zip(looking, outcomes, strict=True):
            if isinstance(outcome, GuardError):
                yield case, outcome
                continue
            _add_step(case, _decision(case, outcome), outcome)
            if case.steps[-1].action == "reobserve" and case.given_answer is None:
                case.crop = cut_crop(case, outcome)
                again.append(case)
            else:
                yield case, None
        looking = again


def _decision(case: Case, seen: Observation) -> Decision:
    if not case.pictures and seen.finite:
        return decide_without_picture(case.settings)
    return decide(
        case.settings,
        seen.score(case.settings.score.alpha),
        truncated=seen.truncated,
        second_look=case.crop is not None,
        certified=case.objection is None,
    )


def _add_step(case: Case, decision: Decision, seen: Observation | None) -> None:
    focus = seen.focus if seen and seen.finite else ()
    attended = most_attended(focus) if focus else None
    case.focus.append(focus)
    case.steps.append(
        Step(
            answer=seen.answer if seen else None,
            score=seen.score(case.settings.score.alpha) if seen else None,
            action=decision.action,
            reason=decision.reason,
            truncated=bool(seen and seen.truncated),
            image_index=case.crop.image_index if case.crop else attended,
            crop=case.crop.box if case.crop else None,
        )
    )


def cut_crop(case: Case, seen: Observation) -> Crop:
    index = most_attended(seen.focus)
    original = case.pictures[index]
    pixels = original.pixels()
    box = crop_window(seen.focus[index], pixels.size)
    return Crop(index, box, Picture.from_image(pixels.crop(box), f"the crop of {original.name}"))

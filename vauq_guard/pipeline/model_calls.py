"""Asking the live model: from a request's state to its next attempt, and to a draft."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from vauq_guard.errors import GuardError
from vauq_guard.images.crop import crop_window, most_attended
from vauq_guard.images.load import Picture
from vauq_guard.pipeline.state import RequestState
from vauq_guard.runner.abilities import observe
from vauq_guard.runner.protocol import Attempt, Message, Observation, Runner, is_finite
from vauq_guard.scoring.draft import Draft
from vauq_guard.types import Box

_Crop = tuple[int, Box, Picture]
"""Which picture, the window in it, and what that shows."""


def ask_model(
    runner: Runner, checkpoint: Callable[[], None], states: Sequence[RequestState]
) -> list[Draft | GuardError]:
    crops = [_cut_crop(state) if state.drafts else None for state in states]
    attempts = [attempt_for(s, crop and crop[2]) for s, crop in zip(states, crops, strict=True)]
    return [
        outcome if isinstance(outcome, GuardError) else _draft(outcome, crop)
        for outcome, crop in zip(observe(runner, attempts, checkpoint), crops, strict=True)
    ]


def attempt_for(state: RequestState, crop: Picture | None = None) -> Attempt:
    """The policy's words are added, and a crop follows the last turn's own pictures."""
    request, prompt, look = state.request, state.settings.prompt, state.settings.look
    messages, masks = list(state.messages), state.masks
    asked = messages[place := len(request.history)]
    messages[place] = replace(asked, text="\n".join(filter(None, [asked.text, prompt.instruction])))
    if crop:
        messages[-1] = replace(messages[-1], pictures=(*messages[-1].pictures, crop))
        # Other layers would have placed another crop.
        masks = tuple(mask for mask in masks if mask.layers == masks[0].layers)
    if system := "\n\n".join(filter(None, [prompt.system, request.system])):
        messages.insert(0, Message("system", system))
    return Attempt(
        messages=tuple(messages),
        max_image_tokens=look.max_image_tokens,
        max_new_tokens=look.max_new_tokens,
        masks=masks,
        answer=state.given.content if state.given else None,
        output_format=state.output_format,
        stop=() if state.given else request.stop,
        cropped=crop is not None,
    )


def _cut_crop(state: RequestState) -> _Crop:
    attention = state.drafts[-1].observation.attention
    original = state.pictures[index := most_attended(attention)]
    pixels = original.pixels()
    box = crop_window(attention[index], pixels.size, state.settings.look.strip_height)
    return index, box, Picture.from_image(pixels.crop(box), f"the crop of {original.name}")


def _draft(observation: Observation, crop: _Crop | None) -> Draft:
    if crop:
        return Draft.of(observation, *crop[:2])
    attended = observation.attention and is_finite(observation)
    return Draft.of(observation, most_attended(observation.attention) if attended else None)

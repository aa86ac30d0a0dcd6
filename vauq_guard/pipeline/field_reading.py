"""The second look at a field: asking for it alone, on the crops where it looked."""

import functools
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import regex
from PIL import Image

from vauq_guard.images.attention import attention_of
from vauq_guard.images.crop import most_attended
from vauq_guard.images.load import Picture
from vauq_guard.images.windows import attention_within, windows_over
from vauq_guard.json_schema import Schema, dumps
from vauq_guard.pipeline.state import RequestState
from vauq_guard.runner.protocol import Attempt, Observation, is_finite
from vauq_guard.scoring.draft import Draft, Reading, answer_key, is_empty, tokens_within
from vauq_guard.scoring.groups import denies
from vauq_guard.structured_output.fields import Value, field_name, parse, values_in, with_values
from vauq_guard.structured_output.output_format import Contents, MalformedError, OutputFormat
from vauq_guard.structured_output.subschemas import subschemas_at
from vauq_guard.types import Box

_BRIEF = "Give a very brief answer."
_SPARE_TOKENS = 16
_MOST_WINDOWS = 16
_NUMBER = r"-?(?:\d{1,3}(?:,\d{3})+(?=\.\d)|\d+)(?:\.\d+)?"
# Only a currency may stand beside it: a bracket or a late minus means a refund, and k thousands.
_AMOUNT = regex.compile(rf"(?:[A-Z]{{1,3}}|\p{{Sc}})? ?({_NUMBER}) ?(?:[A-Z]{{3}}|\p{{Sc}})?\.?")


@dataclass(frozen=True)
class FieldAttempt:
    value: Value
    attempt: Attempt
    image_index: int
    crop: Box
    weight: float
    """The field's attention on the crop, as a fraction of that on its first crop."""


def field_attempts(state: RequestState, first: Attempt) -> list[FieldAttempt]:
    """`first` is what the model was asked before. Each doubtful field gets a few crops."""
    observation, pictures = state.drafts[0].observation, state.pictures
    contents = state.read(observation.answer)

    @functools.cache
    def opened(index: int) -> tuple[Image.Image, list[Box]]:
        return (pixels := pictures[index].pixels()), windows_over(pixels)

    @functools.cache
    def cut(index: int, box: Box) -> Picture:
        return Picture.from_image(opened(index)[0].crop(box), f"the crop of {pictures[index].name}")

    attempts = []
    for value in state.fields_to_read():
        tokens = tokens_within(observation, value.start, value.end)
        places = _places(observation, tokens, opened, state)
        asked = _asking(state, first, value, contents, len(tokens))
        attempts += [
            FieldAttempt(value, asked(cut(index, box)), index, box, weight)
            for index, box, weight in places
        ]
    return attempts


def readings_of(
    state: RequestState, attempts: Sequence[FieldAttempt], observed: Sequence[Observation]
) -> dict[str, Reading]:
    """For each field, the value that its crops support most, each by its weight."""
    by_field: dict[str, list[tuple[float, Reading]]] = defaultdict(list)
    for own, observation in zip(attempts, observed, strict=True):
        reading = _reading(state, own, observation)
        likelihood = 2 ** -sum(reading.draft.whole.surprisals) if reading.is_usable else 0.0
        by_field[own.value.path].append((own.weight * likelihood, reading))
    return {path: _likeliest(found) for path, found in by_field.items()}


def _places(
    observation: Observation,
    tokens: range,
    opened: Callable[[int], tuple[Image.Image, list[Box]]],
    state: RequestState,
) -> list[tuple[int, Box, float]]:
    if not observation.attention:  # with nothing to go by, the last picture is read all over
        index = len(state.pictures) - 1
        return [(index, box, 1.0) for box in opened(index)[1][:_MOST_WINDOWS]]
    maps = [attention_of(tokens, own) for own in observation.attention]
    index = most_attended(maps)
    pixels, windows = opened(index)
    weights = attention_within(maps[index], windows, pixels.size)
    ranked = sorted(zip(windows, weights, strict=True), key=lambda pair: -pair[1])
    chosen = ranked[: state.settings.look.field_crops]
    return [(index, box, weight / (chosen[0][1] or 1)) for box, weight in chosen]


def _asking(
    state: RequestState, first: Attempt, value: Value, contents: Contents, length: int
) -> Callable[[Picture], Attempt]:
    """The conversation stays, for what the field means. The crop and the question follow it."""
    root, keys = state.output_format.schema_of(value, contents)
    subschemas = subschemas_at(root, keys)
    output_format = OutputFormat() if state.given else _format_for(value, subschemas, root)
    meaning = next(filter(None, (own.get("description") for own in subschemas)), None)
    question = f"What is the {field_name(value)}{f' ({meaning})' if meaning else ''}?"
    lines = [question, *[_BRIEF] * output_format.allows_text]
    last = first.messages[-1]

    def asked(crop: Picture) -> Attempt:
        turn = replace(
            last,
            text="\n".join([last.text, *lines]),
            pictures=(*last.pictures, crop),
            offsets=(*(last.offsets or [0] * len(last.pictures)), len(last.text)),
        )
        return replace(
            first,
            messages=(*first.messages[:-1], turn),
            max_new_tokens=min(first.max_new_tokens, length + _SPARE_TOKENS),
            masks=tuple(mask for mask in first.masks if mask.layers == first.masks[0].layers),
            answer=_as_text(value.value) if state.given else None,
            output_format=output_format,
            stop=(),
            cropped=True,
            field_path=value.path,
        )

    return asked


def _format_for(value: Value, subschemas: list[Schema], root: Schema) -> OutputFormat:
    """A small model reads best in plain words, which do for any value that is as it is printed."""
    is_coded = any({"enum", "const", "format"} & own.keys() for own in subschemas)
    if type(value.value) in (str, int, float) and not is_coded:
        return OutputFormat()
    name = value.name or "value"
    shared: Schema = {key: root[key] for key in ("$defs", "definitions") if key in root}
    properties = {name: subschemas[0] if subschemas else {}}
    return OutputFormat(
        schema={"type": "object", "properties": properties, "required": [name], **shared}
    )


def _reading(state: RequestState, asked: FieldAttempt, observation: Observation) -> Reading:
    first = asked.value
    draft = replace(Draft.of(observation, asked.image_index, asked.crop), forced=bool(state.given))
    if not is_finite(observation) or is_empty(observation.answer):
        return Reading(draft)
    if state.given:
        return Reading(draft, True, first.value)
    if stated := _in_json(observation.answer, first):
        draft, choices = draft.part(stated.start, stated.end), [stated.value]
    elif asked.attempt.output_format.allows_text:
        choices = _as_values(observation.answer, first)
    else:
        choices = []
    for choice in choices:
        with suppress(MalformedError):
            state.read(with_values(state.drafts[0].observation.answer, [(first, choice)]))
            return Reading(draft, True, choice)
    return Reading(draft)


def _in_json(text: str, first: Value) -> Value | None:
    """A system prompt can make a model reply in JSON, however it is asked."""
    try:
        parse(text, 0)
    except ValueError:
        return None
    values = list(values_in(text, 0, None))
    exact = [own for own in values if first.path in (own.path, f"[0].{own.path}") and own.keys]
    named = exact or [own for own in values if own.keys[-1:] == (first.name or "value",)]
    return named[0] if len(named) == 1 else None


def _as_values(text: str, first: Value) -> list[Any]:
    """What a brief answer may stand for, in the first attempt's type."""
    number = (found := _AMOUNT.fullmatch(text)) and found[1].replace(",", "")
    if not isinstance(first.value, str):
        return [float(number) if "." in number else int(number)] if number else []
    if text.startswith(("{", "[")) or _is_a_remark(text, first):
        return []
    return list(filter(None, [text.removesuffix(".").strip('"'), number]))


def _is_a_remark(text: str, first: Value) -> bool:
    """As "I see no shop" and "The shop is Aldi" are, unless the first value had such words too."""
    said, before, name = (
        set(answer_key(own).split()) for own in (text, first.value, field_name(first))
    )
    return bool(said & name - before) or (denies(text) and not denies(first.value))


def _likeliest(found: list[tuple[float, Reading]]) -> Reading:
    def key(reading: Reading) -> str:
        return _as_text(reading.value).casefold()

    def support(reading: Reading) -> float:
        return sum(weight for weight, other in found if key(other) == key(reading))

    weight, best = max(found, key=lambda own: (own[1].is_usable, support(own[1]), own[0]))
    rivals = sum(own for own, _ in found) - support(best)
    tokens = [own.draft.observation for _, own in found]
    return replace(
        best,
        draft=replace(best.draft, signals={"rival_readings": rivals - (support(best) - weight)}),
        input_tokens=sum(own.prompt_tokens for own in tokens),
        output_tokens=sum(len(own.plain.entropies) for own in tokens),
    )


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) and value.strip() else dumps(value)

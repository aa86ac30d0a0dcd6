"""Asking the live model: from a request's state to its next attempt, and to a draft."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from vauq_guard import limits
from vauq_guard.errors import GuardError
from vauq_guard.images.crop import crop_window, most_attended
from vauq_guard.images.detail import detail_of
from vauq_guard.images.load import Picture
from vauq_guard.pipeline.field_reading import field_attempts, readings_of
from vauq_guard.pipeline.loop import Answered
from vauq_guard.pipeline.presence import least_presence, presence_checks
from vauq_guard.pipeline.state import RequestState
from vauq_guard.pipeline.tiles import Tile, surest_tiles
from vauq_guard.runner.abilities import observe
from vauq_guard.runner.protocol import Attempt, Message, Observation, Runner, is_finite
from vauq_guard.scoring.draft import Draft
from vauq_guard.scoring.groups import assess, group_by_form
from vauq_guard.scoring.probe import HIDDEN_LAYERS
from vauq_guard.scoring.things import premises_of, things_in

_Outcomes = list[Observation | GuardError]
_READINGS_AT_ONCE = 48
_MOST_WORDS_OF_A_BRIEF_ANSWER = 3


def ask_model(
    runner: Runner, checkpoint: Callable[[], None], states: Sequence[RequestState]
) -> list[Answered]:
    by_field = [state for state in states if state.steps and state.steps[0].fields]
    whole = [state for state in states if state not in by_field]
    answered = dict(zip(whole, _write_drafts(runner, checkpoint, whole), strict=True))
    asked = {state: field_attempts(state, attempt_for(state)) for state in by_field}
    attempts = [own.attempt for each in asked.values() for own in each]
    batches = (
        attempts[n : n + _READINGS_AT_ONCE] for n in range(0, len(attempts), _READINGS_AT_ONCE)
    )
    outcomes = itertools.chain.from_iterable(observe(runner, own, checkpoint) for own in batches)
    for state, own in asked.items():
        found = list(itertools.islice(outcomes, len(own)))
        observed = [each for each in found if isinstance(each, Observation)]
        error = next((each for each in found if isinstance(each, GuardError)), None)
        answered[state] = error or readings_of(state, own, observed)
    return [answered[state] for state in states]


def _write_drafts(
    runner: Runner, checkpoint: Callable[[], None], states: Sequence[RequestState]
) -> list[Answered]:
    """Each stage is one batch, and most requests need only the first."""

    def run(attempts: Mapping[RequestState, list[Attempt]]) -> dict[RequestState, _Outcomes]:
        outcomes = iter(observe(runner, [*itertools.chain(*attempts.values())], checkpoint))
        return {s: list(itertools.islice(outcomes, len(own))) for s, own in attempts.items() if own}

    crops = _crops(runner, checkpoint, [state for state in states if state.drafts])
    drafts: dict[RequestState, Draft] = {}
    errors: dict[RequestState, GuardError] = {}
    asked = {
        s: [attempt_for(s, crops[s][2] if s in crops else None), *_premises(s)] for s in states
    }
    for state, (outcome, *checks) in run(asked).items():
        if isinstance(outcome, GuardError):
            errors[state] = outcome
        else:
            drafts[state] = _draft(outcome, crops.get(state), state, checks)

    too_brief = [state for state, draft in drafts.items() if _is_too_brief(state, draft)]
    for state, (outcome,) in run({s: [attempt_for(s, brief=False)] for s in too_brief}).items():
        first = drafts.pop(state)
        if isinstance(outcome, GuardError):
            errors[state] = outcome
        else:  # the probe knows only the states of the brief prompt
            outcome = replace(outcome, hidden_states=first.observation.hidden_states)
            drafts[state] = replace(_draft(outcome, None, state, []), premise=first.premise)

    claims = {state: _claims(state, draft) for state, draft in drafts.items()}
    things = {state: _first_of_each(own) for state, own in claims.items()}
    for state, checks in run({s: presence_checks(s, own) for s, own in things.items()}).items():
        by_thing = dict(zip(things[state], checks, strict=True))
        drafts[state] = _with_claims(drafts[state], claims[state], by_thing)
    return [errors.get(state) or drafts[state] for state in states]


def attempt_for(state: RequestState, crop: Picture | None = None, *, brief: bool = True) -> Attempt:
    """The policy's words are added, and a crop follows the last turn's own pictures."""
    request, prompt, look = state.request, state.settings.prompt, state.settings.look
    messages, masks = list(state.messages), state.masks
    explains = state.assessment and state.assessment.asks_explanation
    brief = brief and (state.wants_plain_answer or _is_given_briefly(state)) and not explains
    instruction = prompt.instruction or (prompt.brief if brief else None)
    asked = messages[place := len(request.history)]
    messages[place] = replace(asked, text="\n".join(filter(None, [asked.text, instruction])))
    if crop:
        messages[-1] = replace(messages[-1], pictures=(*messages[-1].pictures, crop))
        # Other layers would have placed another crop.
        masks = tuple(mask for mask in masks if mask.layers == masks[0].layers)
    if system := "\n\n".join(filter(None, [prompt.system, request.system])):
        messages.insert(0, Message("system", system))
    needs_states = (state.probe or state.records_hidden_states) and state.wants_plain_answer
    return Attempt(
        messages=tuple(messages),
        max_image_tokens=state.max_image_tokens,
        max_reasoning_tokens=state.max_reasoning_tokens,
        max_new_tokens=look.max_new_tokens,
        masks=masks,
        answer=state.given.content if state.given else None,
        output_format=state.output_format,
        stop=() if state.given else request.stop,
        hidden_layers=HIDDEN_LAYERS if needs_states and not crop else (),
        cropped=crop is not None,
    )


def _is_given_briefly(state: RequestState) -> bool:
    """Unless asked to be brief, the model expects a sentence, and doubts a right word for that."""
    if not state.given or state.given.calls or not state.output_format.allows_text:
        return False
    # What follows a question says how to answer it, and a second instruction would confuse.
    _, mark, after = state.request.question.rpartition("?")
    is_instructed = mark and after.strip()
    return not is_instructed and len(state.given.text.split()) <= _MOST_WORDS_OF_A_BRIEF_ANSWER


def _premises(state: RequestState) -> list[Attempt]:
    if state.drafts or not state.checks_premise:
        return []
    return presence_checks(state, premises_of(state.request.question)[: limits.MAX_PREMISES])


def _is_too_brief(state: RequestState, draft: Draft) -> bool:
    prompt = state.settings.prompt
    if state.drafts or not (state.wants_plain_answer and prompt.brief and not prompt.instruction):
        return False
    is_long = group_by_form(draft.observation.answer) == "long"
    return not is_long and assess(draft, state.probe).asks_explanation


def _claims(state: RequestState, draft: Draft) -> list[list[str]]:
    """For a long answer in words, the things that each sentence names."""
    answer = draft.observation.answer
    if not (state.settings.claims and state.has_picture and state.is_in_words(answer)):
        return []
    probe = state.probe if state.wants_plain_answer else None
    if (state.assessment or assess(draft, probe)).group != "long":
        return []
    return [things_in(answer[sentence.start : sentence.end]) for sentence in draft.sentences]


def _first_of_each(claims: list[list[str]]) -> list[str]:
    return list(dict.fromkeys(itertools.chain(*claims)))[: limits.MAX_CLAIMS]


def _with_claims(
    draft: Draft, claims: list[list[str]], checks: Mapping[str, Observation | GuardError]
) -> Draft:
    unchecked = GuardError("It is past the limit of claims.")
    sentences = (
        replace(sentence, presence=least_presence(checks.get(thing, unchecked) for thing in things))
        for sentence, things in zip(draft.sentences, claims, strict=True)
    )
    return replace(draft, sentences=tuple(sentences))


def _crops(
    runner: Runner, checkpoint: Callable[[], None], states: list[RequestState]
) -> dict[RequestState, Tile]:
    if "attention" in runner.abilities:
        return {state: _cut_crop(state) for state in states}
    searches = [(attempt_for(state), state.settings.look.strip_height) for state in states]
    return dict(zip(states, surest_tiles(runner, checkpoint, searches), strict=True))


def _cut_crop(state: RequestState) -> Tile:
    attention = state.drafts[-1].observation.attention
    original = state.pictures[index := most_attended(attention)]
    pixels = original.pixels()
    box = crop_window(attention[index], pixels.size, state.settings.look.strip_height)
    return index, box, Picture.from_image(pixels.crop(box), f"the crop of {original.name}")


def _draft(
    observation: Observation, crop: Tile | None, state: RequestState, checks: _Outcomes
) -> Draft:
    forced = bool(state.given)
    if crop:
        premise = state.drafts[0].premise
        return replace(Draft.of(observation, *crop[:2]), premise=premise, forced=forced)
    attended = observation.attention and is_finite(observation)
    is_probed = observation.hidden_states is not None
    return replace(
        Draft.of(observation, most_attended(observation.attention) if attended else None),
        premise=least_presence(checks) if state.checks_premise else None,
        detail=min(map(detail_of, state.pictures)) if is_probed else None,
        forced=forced,
    )

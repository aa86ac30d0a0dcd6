"""Deciding on JSON and tool calls: each field by its own rules, and the whole by the worst."""

from collections.abc import Callable, Mapping
from dataclasses import replace

from vauq_guard.pipeline.span_decision import decide_span
from vauq_guard.pipeline.state import LoopState
from vauq_guard.policy.decide import Decision, withheld, without_certificate, worst_of
from vauq_guard.scoring.draft import Draft, Reading
from vauq_guard.structured_output.fields import Value, with_values
from vauq_guard.structured_output.output_format import Contents, MalformedError
from vauq_guard.types import FieldScore, Step

_UNCERTIFIED = " It is uncertified: "


def step_by_field(
    state: LoopState, draft: Draft, contents: Contents, step: Callable[..., Step]
) -> Step:
    readable = {value.path for value in contents.readable}
    fields = {}
    for value in contents.values:
        own = _decided(state, value, draft.part(value.start, value.end), value.value)
        if own.action == "reobserve" and value.path not in readable:
            own = _withheld(state, value, own, "It is doubtful, and cannot be read again.")
        fields[value.path] = own
    return step(tool_calls=contents.calls, **_verdict(state, fields))


def step_after_readings(state: LoopState, readings: Mapping[str, Reading]) -> Step:
    """Fields that the first attempt settled stay as they are."""
    first, answer = state.steps[0], state.drafts[0].observation.answer
    fields, changes = dict(first.fields), []
    for value in state.read(answer).values:
        if fields[value.path].action != "reobserve":
            continue
        if (reading := readings[value.path]).is_usable:
            fields[value.path] = _decided(state, value, reading.draft, reading.value)
            changes += [(value, reading.value)] * (reading.value != value.value)
        else:
            reason = "The second look gave no value that fits the schema."
            fields[value.path] = _withheld(state, value, fields[value.path], reason)
    answer, verdict = with_values(answer, changes), _verdict(state, fields)
    try:
        verdict["tool_calls"] = state.read(answer).calls
    except MalformedError:
        verdict["tool_calls"] = first.tool_calls  # or its arguments would be shown, as fields are
        verdict |= vars(withheld(state.settings, "Together, the fields do not fit the schema."))
    shown = next((readings[path].draft for path in fields if fields[path].crop), None)
    place = {"image_index": shown.image_index, "crop": shown.crop} if shown else {}
    return Step.model_validate({"answer": answer, "truncated": first.truncated, **place, **verdict})


def _decided(state: LoopState, value: Value, draft: Draft, stated: object) -> FieldScore:
    settings = state.settings.for_field(value.path)
    why_not = state.why_field_uncertified(value.path)
    score, decision = decide_span(replace(state, settings=settings), draft.whole, not why_not)
    covering = settings.certificate if decision.action == "accept" and not why_not else None
    is_uncovered = decision.action == "accept" and why_not
    return FieldScore(
        score=score,
        action=decision.action,
        value=stated,
        reason=decision.reason + (f"{_UNCERTIFIED}{why_not}." if is_uncovered else ""),
        certified=covering is not None,
        max_error=covering and covering.max_error,
        crop=draft.crop,
    )


def _withheld(state: LoopState, value: Value, own: FieldScore, reason: str) -> FieldScore:
    return own.model_copy(update=vars(withheld(state.settings.for_field(value.path), reason)))


def _verdict(state: LoopState, fields: dict[str, FieldScore]) -> dict[str, object]:
    """While any field waits for its second look, the whole does."""
    waiting = [path for path, own in fields.items() if own.action == "reobserve"]
    paths = waiting or list(fields)
    path = paths[worst_of([(fields[own].score, fields[own].action) for own in paths])]
    worst = fields[path]
    grounds = worst.reason.partition(_UNCERTIFIED)[0]
    decision = Decision(worst.action, f"The worst field is {path}. {grounds}")
    if state.why_uncertified:
        decision = without_certificate(state.settings, decision)
    return {"score": worst.score, "fields": fields, **vars(decision)}

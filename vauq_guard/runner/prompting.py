"""Rewriting a conversation: tools and schemas in plain words, or one picture in place of all."""

from collections.abc import Sequence
from dataclasses import replace

from vauq_guard.images.load import Picture
from vauq_guard.json_schema import dumps
from vauq_guard.runner.protocol import Attempt, Message
from vauq_guard.structured_output.output_format import OutputFormat, calls_as_text

_RESULT = "The tool's result: "


def with_instructions(messages: Sequence[Message], output_format: OutputFormat) -> list[Message]:
    """They follow the question, where a small model heeds them best."""
    lines = []
    if output_format.tools:
        lines.append("You can call these tools:")
        lines += (dumps(tool.model_dump(exclude_defaults=True)) for tool in output_format.tools)
        need = "Call one. Reply" if output_format.must_call else "If you need one, reply"
        lines.append(f'{need} with JSON only: {{"name": ..., "arguments": {{...}}}}')
    if output_format.schema is not None and not output_format.must_call:
        lines.append(f"Answer with JSON that fits this schema: {dumps(output_format.schema)}")
    turns = list(messages)
    if lines:
        last = max(index for index, turn in enumerate(turns) if turn.role == "user")
        turns[last] = replace(turns[last], text="\n".join(filter(None, [turns[last].text, *lines])))
    return turns


def without_tool_roles(messages: Sequence[Message]) -> list[Message]:
    """Results become the user's words. They join a user's turn, since roles must alternate."""
    turns: list[Message] = []
    after_result = False
    for turn in messages:
        is_result = turn.role == "tool"
        if is_result:
            offsets = tuple(offset and len(_RESULT) + offset for offset in turn.offsets)
            turn = Message("user", _RESULT + turn.text, turn.pictures, offsets=offsets)
        elif turn.tool_calls:
            text = "\n".join(filter(None, [turn.text, calls_as_text(turn.tool_calls)]))
            turn = replace(turn, text=text, tool_calls=())
        if (is_result or after_result) and turns and turns[-1].role == turn.role:
            turn = _joined(turns.pop(), turn)
        turns.append(turn)
        after_result = is_result
    return turns


def _joined(earlier: Message, later: Message) -> Message:
    """The later turn's pictures stay after the earlier one's text."""
    start = len(earlier.text) + 1
    offsets = (*_offset_of_each(earlier), *(start + own for own in _offset_of_each(later)))
    text = f"{earlier.text}\n{later.text}"
    return Message("user", text, earlier.pictures + later.pictures, offsets=offsets)


def _offset_of_each(turn: Message) -> tuple[int, ...]:
    last = turn.offsets[-1] if turn.offsets else 0
    return (*turn.offsets, *[last] * len(turn.pictures))[: len(turn.pictures)]


def showing(attempt: Attempt, picture: Picture) -> Attempt:
    """The same conversation with this picture alone, in the turn that has the last one."""
    last = max(index for index, turn in enumerate(attempt.messages) if turn.pictures)
    messages = (
        replace(turn, pictures=(picture,) * (index == last), offsets=())
        for index, turn in enumerate(attempt.messages)
    )
    return replace(attempt, messages=tuple(messages), cropped=False)

"""Asking a LangChain Runnable what the local model was asked."""

import base64
from collections.abc import Sequence
from typing import Any

from vauq_guard.images.load import Picture
from vauq_guard.pipeline.state import RequestState
from vauq_guard.runner.prompting import with_instructions
from vauq_guard.runner.protocol import Message
from vauq_guard.structured_output.output_format import OutputFormat

_HELD_BACK = "These pictures belong to the messages above."


def invoke(runnable: Any, state: RequestState) -> object:
    request, options = state.request, {"stop": list(state.request.stop)}
    can_bind = hasattr(runnable, "bind_tools")
    in_words = OutputFormat(schema=request.output_schema) if can_bind else state.output_format
    if request.tools and can_bind:
        tools = [{"type": "function", "function": tool.model_dump()} for tool in request.tools]
        choice = {"tool_choice": request.tool_choice} if state.output_format.must_call else {}
        runnable = runnable.bind_tools(tools, **choice)
    messages = _as_messages(request.system, with_instructions(state.messages, in_words))
    is_agent = "messages" in getattr(runnable, "channels", ())
    # The tag keeps LangGraph from streaming its tokens as if they were the guarded model's.
    return runnable.invoke(
        {"messages": messages} if is_agent else messages,
        {"tags": ["nostream"]},
        **(options if request.stop and can_bind else {}),
    )


def _as_messages(system: str | None, turns: list[Message]) -> list[Any]:
    from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage

    messages: list[Any] = [SystemMessage(system)] if system else []
    unanswered: list[str] = []
    # OpenAI takes pictures only from the user, and nothing between calls and their results.
    held_back: list[Message] = []
    for turn in turns:
        is_result = turn.role == "tool" and bool(unanswered)
        if held_back and not is_result:
            messages.append(HumanMessage(_with_pictures_of(held_back)))
            held_back = []
        if turn.role == "assistant":
            unanswered = [
                c.id or f"call_{len(messages)}_{n}" for n, c in enumerate(turn.tool_calls)
            ]
            calls = [
                {"name": call.name, "args": call.arguments, "id": own}
                for call, own in zip(turn.tool_calls, unanswered, strict=True)
            ]
            messages.append(AIMessage(turn.text, tool_calls=calls))
            held_back += [turn] * bool(turn.pictures)
        elif is_result:
            messages.append(ToolMessage(turn.text, tool_call_id=unanswered.pop(0)))
            held_back += [turn] * bool(turn.pictures)
        else:
            messages.append(HumanMessage(_content(turn.parts)))
    return [*messages, HumanMessage(_with_pictures_of(held_back))] if held_back else messages


def _with_pictures_of(turns: list[Message]) -> Any:
    """The turns' text is said again where it takes that to show where each picture belongs."""
    if len(turns) == 1 and not turns[0].offsets:
        return _content([*turns[0].pictures, _HELD_BACK])
    return _content([*(part for turn in turns for part in turn.parts), _HELD_BACK])


def _content(parts: Sequence[str | Picture]) -> Any:
    if all(isinstance(part, str) for part in parts):
        return "".join(map(str, parts))
    # Less the line break that joined two parts, which the target puts back in its own way.
    kept = filter(None, (p.removeprefix("\n") if isinstance(p, str) else p for p in parts))
    return [{"type": "text", "text": p} if isinstance(p, str) else _image_block(p) for p in kept]


def _image_block(picture: Picture) -> dict[str, str]:
    kind, data = picture.portable()
    return {"type": "image", "mime_type": kind, "base64": base64.b64encode(data).decode()}

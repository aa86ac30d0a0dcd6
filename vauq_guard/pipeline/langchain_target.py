"""Asking a LangChain Runnable what the local model was asked."""

import base64
from typing import Any

from vauq_guard.pipeline.state import RequestState
from vauq_guard.runner.prompting import with_instructions
from vauq_guard.runner.protocol import Message
from vauq_guard.structured_output.output_format import OutputFormat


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
    for turn in turns:
        if turn.role == "assistant":
            unanswered = [
                c.id or f"call_{len(messages)}_{n}" for n, c in enumerate(turn.tool_calls)
            ]
            calls = [
                {"name": call.name, "args": call.arguments, "id": own}
                for call, own in zip(turn.tool_calls, unanswered, strict=True)
            ]
            messages.append(AIMessage(_content(turn), tool_calls=calls))
        elif turn.role == "tool" and unanswered:
            messages.append(ToolMessage(_content(turn), tool_call_id=unanswered.pop(0)))
        else:
            messages.append(HumanMessage(_content(turn)))
    return messages


def _content(turn: Message) -> Any:
    blocks = [
        {"type": "image", "mime_type": kind, "base64": base64.b64encode(data).decode()}
        for kind, data in (picture.portable() for picture in turn.pictures)
    ]
    if not blocks:
        return turn.text
    return [*blocks, {"type": "text", "text": turn.text}] if turn.text else blocks

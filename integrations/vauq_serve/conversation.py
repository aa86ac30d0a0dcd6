"""A chat completion request as the guard's Request. No picture is ever dropped."""

import binascii
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pydantic_core import from_json, to_json

from vauq_guard import InputError, Request, Tool, ToolCall, Turn
from vauq_serve import wire
from vauq_serve.errors import bad_value
from vauq_serve.folders import AllowedFile, allowed_path

_LONGEST_ADDRESS = 8_192
_MOST_TOOL_BYTES = 256 * 2**10  # checking a schema is slow, so their sum is limited first


def to_request(chat: wire.Chat, folders: Sequence[Path]) -> Request:
    system, turns = _read_messages(chat.messages, folders)
    asked = [index for index, turn in enumerate(turns) if turn.role == "user"]
    if not asked or turns[-1].role == "assistant":
        raise bad_value("messages", "they need a user's message, and end in one or in a tool's.")
    last = asked[-1]
    return Request(
        images=turns[last].images,
        question=turns[last].text,
        image_offsets=turns[last].image_offsets,
        task=chat.vauq.task,
        system="\n".join(filter(None, system)) or None,
        history=turns[:last],
        tool_turns=turns[last + 1 :],
        output_schema=_output_schema(chat.response_format),
        stop=chat.stop,
        max_tokens=chat.max_completion_tokens or chat.max_tokens,
        **_tool_fields(chat),
    )


def _read_messages(
    messages: Sequence[wire.Message], folders: Sequence[Path]
) -> tuple[list[str], list[Turn]]:
    """Neighbouring user messages are one turn. Tools' results take the order of their calls."""
    system: list[str] = []
    turns: list[dict[str, Any]] = []
    unanswered: dict[str, dict[str, Any]] = {}
    for index, message in enumerate(messages):
        place = f"messages[{index}]"
        parts = _read_parts(message, place, folders)
        texts = [part for part in parts if isinstance(part, str)]
        if len(texts) < len(parts) and message.role not in ("user", "tool"):
            raise bad_value(place, "only a user's or a tool's message can hold a picture.")
        if isinstance(message, wire.ToolResult):
            if message.tool_call_id not in unanswered:
                raise bad_value(f"{place}.tool_call_id", "no tool call before it waits for this.")
            unanswered.pop(message.tool_call_id).update(text=parts)
        elif unanswered:
            break
        elif isinstance(message, wire.Answer):
            calls = list(map(_tool_call, message.tool_calls))
            unanswered = {call.id: {"role": "tool"} for call in message.tool_calls}
            if len(unanswered) < len(calls):
                raise bad_value(f"{place}.tool_calls", "two calls have the same id.")
            turns += [
                {"role": "assistant", "text": texts or [message.refusal], "tool_calls": calls},
                *unanswered.values(),
            ]
        elif message.role != "user":
            system += texts
        elif turns and turns[-1]["role"] == "user":
            turns[-1]["text"] += parts
        else:
            turns.append({"role": "user", "text": parts})
    if unanswered:
        raise bad_value("messages", "a tool message must follow for each of the tool calls.")
    return system, [Turn(**turn) for turn in turns]


def _read_parts(
    message: wire.Message, place: str, folders: Sequence[Path]
) -> list[str | dict[str, object]]:
    parts: list[str | dict[str, object]] = []
    for index, part in enumerate(message.content):
        if isinstance(part, wire.ImagePart):
            source = _source(part.image_url.url, f"{place}.content[{index}]", folders)
            parts.append({"image": source})
        elif isinstance(part, wire.FilePart):
            data = part.file.file_data
            uri = data if data[:5].lower() == "data:" else f"data:;base64,{data}"
            parts.append({"image": _decoded(uri)})
        elif part.text:
            parts.append(part.text)
    return parts


def _source(url: str, place: str, folders: Sequence[Path]) -> str | bytes | AllowedFile:
    """The guard reads any path that it is given, so only allowed ones may reach it."""
    start = url[:8].lower()
    if start.startswith("data:"):
        return _decoded(url)
    if len(url) <= _LONGEST_ADDRESS:
        if start.startswith(("http://", "https://")):
            return url  # fetched only where the guard has allow_urls
        if path := allowed_path(url, folders):
            return AllowedFile(path, f"the file of {place}")
    raise bad_value(
        place,
        "send the picture as 'data:image/png;base64,...'. "
        "Files are read only from folders that the operator allowed.",
    )


def _decoded(uri: str) -> str | bytes:
    """A waiting request then holds one copy of its picture. The guard reads the untidy forms."""
    header, _, payload = uri.partition(",")
    try:
        tidy = header.endswith(";base64")
        return binascii.a2b_base64(payload, strict_mode=True) if tidy else uri
    except ValueError:
        return uri


def _tool_call(call: wire.Call) -> ToolCall:
    """A call whose arguments were cut off stays in an agent's history, so it is read with none."""
    name, given = call.function.name, call.function.arguments
    try:
        arguments = from_json(given) if isinstance(given, str) else given
        return ToolCall(name=name, arguments=arguments, id=call.id)
    except (ValueError, InputError):
        return ToolCall(name=name, id=call.id)


def _tool_fields(chat: wire.Chat) -> dict[str, Any]:
    if chat.tool_choice == "none":
        return {}
    functions = [tool.function for tool in chat.tools]
    if len(to_json(functions)) > _MOST_TOOL_BYTES:
        raise bad_value("tools", f"together they are over {_MOST_TOOL_BYTES:,} bytes.")
    if isinstance(chat.tool_choice, wire.FunctionTool):
        choice = chat.tool_choice.function.name
        if choice not in (function.name for function in functions):
            raise bad_value("tool_choice", "it names a function that is not in 'tools'.")
        if choice in ("auto", "any"):  # the guard would read this name as a mode
            functions, choice = [f for f in functions if f.name == choice], "any"
    else:
        choice = "any" if chat.tool_choice == "required" else "auto"
    tools = [Tool(**function.model_dump(exclude_defaults=True)) for function in functions]
    return {"tools": tools, "tool_choice": choice}


def _output_schema(wanted: wire.ResponseFormat) -> dict[str, Any] | None:
    if (wanted.type == "json_schema") != (wanted.json_schema is not None):
        raise bad_value("response_format", "the type json_schema and its field go together.")
    if wanted.json_schema:
        return wanted.json_schema.definition
    return {"type": "object"} if wanted.type == "json_object" else None

"""LangChain's messages as a Request. Content that cannot be read is an error, never dropped."""

import json
import mimetypes
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import groupby
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit
from urllib.request import url2pathname

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from PIL import Image

from langchain_vauq.replies import refused_by_guard
from vauq_guard import InputError, Request, ToolCall, Turn

_ROLES = {
    **dict.fromkeys(("human", "HumanMessageChunk", "user"), "user"),
    **dict.fromkeys(("tool", "ToolMessageChunk", "function"), "user"),
    **dict.fromkeys(("ai", "AIMessageChunk", "assistant", "model"), "assistant"),
    **dict.fromkeys(("system", "SystemMessageChunk", "developer"), "system"),
}
_TEXT_BLOCKS = ("text", "text-plain", "input_text", "output_text")
_IMAGE_BLOCKS = ("image", "image_url", "input_image")
_REASONING_BLOCKS = ("reasoning", "thinking", "redacted_thinking", "reasoning_content")
_CALL_BLOCKS = ("tool_call", "tool_call_chunk", "invalid_tool_call", "tool_use", "function_call")
# Keys that describe a block. Whatever else is not empty is its content.
_MARKER_KEY = re.compile(
    r"(?i)type|index|status|name|role|ttl|thought|cache.*|.*(signature|call_id|metadata|options)"
)
_NOT_A_PATH = re.compile(r"(?i)data:|https?://")
_Part = str | dict[str, object]
"""A piece of text, or `{"image": picture}`."""


def to_request(messages: Sequence[BaseMessage], folders: Sequence[Path], **fields: Any) -> Request:
    """The last user turn is the question. `fields` are the Request's other fields."""
    system, turns = _read_turns(messages, folders)
    asked = [index for index, turn in enumerate(turns) if turn.role == "user"]
    if not asked or turns[-1].role == "assistant":
        refused = bool(messages) and refused_by_guard(messages[-1])
        raise InputError(
            "The last message must be the user's, or a tool's result after the user's."
            + " It is a refusal: add VAUQMiddleware, which ends an agent's run there." * refused
        )
    last = asked[-1]
    return Request(
        images=turns[last].images,
        question=turns[last].text,
        image_offsets=turns[last].image_offsets,
        system="\n".join(system) or None,
        history=turns[:last],
        tool_turns=turns[last + 1 :],
        **fields,
    )


def _read_turns(
    messages: Sequence[BaseMessage], folders: Sequence[Path]
) -> tuple[list[str], list[Turn]]:
    """Neighbouring messages of one role are one turn."""
    system: list[str] = []
    turns: list[dict[str, Any]] = []
    unanswered: list[str] = []
    for message in _results_in_call_order(messages):
        role = _ROLES.get(getattr(message, "role", message.type))
        if role is None:
            raise InputError(f"A message has the role '{getattr(message, 'role', message.type)}'.")
        parts = _read_blocks(message, role, folders)
        if role == "system":
            texts = [part for part in parts if isinstance(part, str)]
            if len(texts) < len(parts):
                raise InputError(
                    "A system message cannot hold a picture. Put it in a user message."
                )
            system += texts
            continue
        if isinstance(message, ToolMessage) and message.tool_call_id in unanswered:
            unanswered.remove(message.tool_call_id)
            role = "tool"
            if message.status == "error":
                parts.insert(0, "The tool failed.")
        calls = _calls(message)
        unanswered += [call.id or "" for call in calls]
        if turns and (turns[-1]["role"], role) == ("tool", "user") and not parts:
            continue  # markers alone are not a new question
        if turns and turns[-1]["role"] == role != "tool":
            turns[-1]["text"] += parts
            turns[-1]["tool_calls"] += calls
        else:
            turns.append({"role": role, "text": parts, "tool_calls": calls})
    # Only when they are whole, since a Turn moves a lone picture at its end to its start.
    return system, [Turn(**turn) for turn in turns]


def _results_in_call_order(messages: Sequence[BaseMessage]) -> Iterator[BaseMessage]:
    """A prompt has no call ids, so only its place ties a result to a call."""
    places: dict[str | None, int] = {}
    for are_results, group in groupby(messages, lambda message: isinstance(message, ToolMessage)):
        run: list[Any] = list(group)
        if are_results:
            run.sort(key=lambda result: places.get(result.tool_call_id, len(places)))
        else:
            calls = [call for message in run for call in _calls(message)]
            places = {call.id: place for place, call in enumerate(calls)}
        yield from run


def _calls(message: BaseMessage) -> list[ToolCall]:
    """A call that was cut off stays, without its arguments, since it may have a result."""
    if not isinstance(message, AIMessage):
        return []
    listed: list[Mapping[str, Any]] = [*message.tool_calls, *message.invalid_tool_calls]
    # Most blocks repeat those lists, but a message can be made from blocks alone.
    blocks = [block for block in _blocks(message) if block.get("type") in _CALL_BLOCKS]
    ids = {own for call in listed for own in (call.get("id"), None)}
    unlisted = [block for block in blocks if _call_id(block) not in ids]
    return [
        ToolCall(name=call.get("name") or "unknown", arguments=_arguments(call), id=_call_id(call))
        for call in listed + unlisted
    ]


def _call_id(call: Mapping[str, Any]) -> Any:
    return call.get("call_id") or call.get("id")


def _arguments(call: Mapping[str, Any]) -> dict[str, Any]:
    arguments = call.get("args") or call.get("input") or call.get("arguments")
    if isinstance(arguments, str) and call.get("type") != "invalid_tool_call":
        with suppress(ValueError, RecursionError):
            arguments = json.loads(arguments)
    return arguments if isinstance(arguments, dict) else {}


def calls_of(message: AIMessage) -> list[ToolCall]:
    return [ToolCall(name=c["name"], arguments=c["args"], id=c["id"]) for c in message.tool_calls]


def _blocks(message: BaseMessage) -> list[Mapping[str, Any]]:
    try:
        blocks: list[Any] = message.content_blocks
    except (LookupError, TypeError, AttributeError, ValueError):
        blocks = list(message.content)  # LangChain's translators expect every key of a block
    return list(map(_unwrapped, blocks))


def _unwrapped(block: str | Mapping[str, Any]) -> Mapping[str, Any]:
    if isinstance(block, str):
        return {"type": "text", "text": block}
    wraps = block.get("type") == "non_standard" and isinstance(block.get("value"), Mapping)
    return _unwrapped(block["value"]) if wraps else block


def _read_blocks(message: BaseMessage, role: str, folders: Sequence[Path]) -> list[_Part]:
    parts: list[_Part] = []
    refusals = []
    for block in _blocks(message):
        kind = block.get("type")
        if role == "assistant":
            if kind in _REASONING_BLOCKS + _CALL_BLOCKS * isinstance(message, AIMessage):
                continue
            block = _without(block, "id")  # a reply's own. Elsewhere it names a stored file
        if kind in _TEXT_BLOCKS and isinstance(block.get("text"), str):
            parts += [str(block[key]) for key in ("title", "context") if block.get(key)]
            parts.append(block["text"])
        elif kind == "refusal" and isinstance(block.get("refusal"), str):
            refusals.append(block["refusal"])
        elif kind in _IMAGE_BLOCKS or _has_image_type(block):
            parts.append({"image": _picture(block, folders)})
        elif kind is None and isinstance(block.get("text"), str) and _holds_only(block, "text"):
            parts.append(block["text"])
        elif _has_image_type(block.get("inline_data") or {}) and _holds_only(block, "inline_data"):
            parts.append({"image": _picture(block["inline_data"], folders)})
        elif _holds_content(block):
            names = (kind or ", ".join(block), block.get("mime_type"))
            raise InputError(
                f"A message has a block of the type '{' '.join(str(n) for n in names if n)}'. "
                "Send text and pictures alone."
            )
    parts += [refusal for refusal in refusals if refusal not in parts]
    return [part for part in parts if part]


def _without(block: Mapping[str, Any], key: str) -> dict[str, Any]:
    return {name: value for name, value in block.items() if name != key}


def _holds_only(block: Mapping[str, Any], key: str) -> bool:
    return not _holds_content(_without(block, key))


def _holds_content(block: Mapping[str, Any]) -> bool:
    """Within a value every key counts, since a tool's data may have a `name` or a `status`."""
    return any(
        _holds_content(value)
        if key == "extras" and isinstance(value, Mapping)
        else not _MARKER_KEY.fullmatch(str(key)) and value not in (None, "", [], {})
        for key, value in block.items()
    )


def _has_image_type(block: Mapping[str, Any]) -> bool:
    url = str(block.get("url", ""))
    kind = block.get("mime_type") or mimetypes.guess_type(url.split("?")[0])[0] or ""
    return str(kind).lower().startswith("image/")


def _picture(block: Mapping[str, Any], folders: Sequence[Path]) -> object:
    for key in ("base64", "data", "url", "image_url", "image", "path"):
        value = block.get(key)
        if isinstance(value, Mapping):
            return _picture(value, folders)
        if isinstance(value, bytes | Image.Image):
            return value
        if isinstance(value, str) and _NOT_A_PATH.match(value):
            return value
        if isinstance(value, str) and key in ("base64", "data"):
            return f"data:;base64,{value}"
        if isinstance(value, str | os.PathLike):
            return _allowed_path(os.fspath(value), folders)
    raise InputError(
        "An image block holds no picture. Give it base64, a url or a path: "
        "a provider's file id cannot be read."
    )


def _allowed_path(text: str, folders: Sequence[Path]) -> Path:
    """Whoever wrote the message must not get to choose any file on this machine."""
    if text.lower().startswith("file:"):
        text = url2pathname(urlsplit(text).path)
    if "\0" not in text:
        path = Path(os.path.realpath(text))  # follows links, so that none leads outside
        inside = any(path.is_relative_to(folder.expanduser().resolve()) for folder in folders)
        if inside and os.path.realpath(path) == str(path):  # it stops following at a loop
            return path
    raise InputError(
        f"A message names the file {text[:200]!r}, which is outside allowed_folders. "
        "Send the picture as base64, or pass ChatVAUQ(allowed_folders=[...])."
    )

"""LangChain's messages as a Request. A block that cannot be read is an error, never dropped."""

import mimetypes
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit
from urllib.request import url2pathname

from langchain_core.messages import BaseMessage
from PIL import Image

from vauq_guard import InputError, Request, Turn

_ROLES = {
    **dict.fromkeys(("human", "HumanMessageChunk", "user", "tool", "ToolMessageChunk"), "user"),
    **dict.fromkeys(("ai", "AIMessageChunk", "assistant"), "assistant"),
    **dict.fromkeys(("system", "SystemMessageChunk", "developer"), "system"),
}
_TEXT_BLOCKS = ("text", "text-plain", "input_text", "output_text")
_IMAGE_BLOCKS = ("image", "image_url", "input_image")
_UNSPOKEN_BLOCKS = ("reasoning", "refusal")
_NOT_A_PATH = re.compile(r"(?i)data:|https?://")


def to_request(
    messages: Sequence[BaseMessage], folders: Sequence[Path], task: str | None
) -> Request:
    """Within a turn, the pictures come first. Neighbouring messages of one role are one turn."""
    system: list[str] = []
    turns: list[Turn] = []
    for message in messages:
        role = _ROLES.get(getattr(message, "role", message.type))
        if role is None:
            raise InputError(f"A message has the role '{getattr(message, 'role', message.type)}'.")
        texts, images = _read_blocks(message, folders)
        if role == "system":
            if images:
                raise InputError(
                    "A system message cannot hold a picture. Put it in a user message."
                )
            system += texts
            continue
        if turns and turns[-1].role == role:
            earlier = turns.pop()
            texts, images = [earlier.text, *texts], [*earlier.images, *images]
        turns.append(Turn(role=role, text="\n".join(filter(None, texts)), images=images))
    if not turns or turns[-1].role != "user":
        raise InputError("The last message must be the user's.")
    *history, last = turns
    return Request(
        images=last.images,
        question=last.text,
        task=task,
        system="\n".join(system) or None,
        history=history,
    )


def _read_blocks(message: BaseMessage, folders: Sequence[Path]) -> tuple[list[str], list[object]]:
    texts, images = [], []
    for standard in message.content_blocks:
        block: Mapping[str, Any] = (
            standard["value"] if standard["type"] == "non_standard" else standard
        )
        block = block.get("inline_data", block)
        kind = block.get("type")
        if kind in _TEXT_BLOCKS and isinstance(block.get("text"), str):
            texts.append(block["text"])
        elif kind in _IMAGE_BLOCKS or _has_image_type(block):
            images.append(_picture(block, folders))
        elif kind not in _UNSPOKEN_BLOCKS:
            described = " ".join(str(part) for part in (kind, block.get("mime_type")) if part)
            raise InputError(
                f"A message has a block of the type '{described}'. Send text and pictures alone."
            )
    return texts, images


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
        if any(path.is_relative_to(folder.expanduser().resolve()) for folder in folders):
            return path
    raise InputError(
        f"A message names the file {text[:200]!r}, which is outside allowed_folders. "
        "Send the picture as base64, or pass ChatVAUQ(allowed_folders=[...])."
    )

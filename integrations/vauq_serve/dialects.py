"""Messages that were written for another provider: what in them is content, and what is not."""

import re
from typing import Any

# A model's notes to itself are no part of the conversation.
_REASONING = re.compile(r"(?i)think|thought|reasoning")
_MARKER = re.compile(
    rf"{_REASONING.pattern}|cache|signature|metadata|provider|^time|^created|^(type|status|(.*_)?id)$"
)
_MEDIA = re.compile(r"(?i)image|audio|video|file|document|attachment|inline_?data|^parts$")
_TEXT_TYPES = (None, "input_text", "output_text")
_OWN_TYPES = ("text", "refusal", "image_url", "file")
_MOST_CALLS = 128  # each block is compared with each call
_NOTHING = {"type": "text", "text": ""}  # so that errors give the later parts' true places


def holds_media(key: str, value: object) -> bool:
    return _is_filled(value) and bool(_MEDIA.search(key))


def holds_content(key: str, value: object) -> bool:
    return holds_media(key, value) or (_is_filled(value) and not _MARKER.search(key))


def as_part(block: object, message: dict[str, Any]) -> object:
    """OpenAI's form of a block. One with content that has none is left as it is, to be refused."""
    if isinstance(block, dict) and block.get("type") == "non_standard":  # LangChain's wrapper
        block = block.get("value")
    if isinstance(block, str):
        return {"type": "text", "text": block}
    if not isinstance(block, dict) or (kind := block.get("type")) in _OWN_TYPES:
        return block
    if _MEDIA.search(str(kind)) or any(holds_media(*item) for item in block.items()):
        return block
    if _REASONING.search(str(kind)) or block.get("thought") is True or _repeats(block, message):
        return _NOTHING
    if kind in _TEXT_TYPES and "text" in block:
        return block | {"type": "text"}
    # With an id alone, it stands for content that a provider keeps.
    return block if "id" in block or any(holds_content(*i) for i in block.items()) else _NOTHING


def _repeats(block: dict[str, Any], message: dict[str, Any]) -> bool:
    """Whether it is another provider's copy of one of the message's own tool calls."""
    calls, own = message.get("tool_calls"), block.get("call_id") or block.get("id")
    listed = calls[:_MOST_CALLS] if own and isinstance(calls, list) else []
    return any(isinstance(call, dict) and call.get("id") == own for call in listed)


def _is_filled(value: object) -> bool:
    """Flags and numbers hold no content."""
    return isinstance(value, str | list | dict) and bool(value)

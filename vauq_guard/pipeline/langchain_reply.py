"""What another model said, read from a LangChain message without importing LangChain."""

from dataclasses import dataclass
from typing import Any, Self

from vauq_guard.types import ToolCall

# As OpenAI, Google, Anthropic, Bedrock and Ollama write that a reply did not come to its end.
_ENDING_KEYS = ("finish_reason", "stop_reason", "stopReason", "done_reason", "status")
_EARLY_ENDINGS = {
    *("length", "max_tokens", "model_context_window_exceeded", "incomplete"),
    *("content_filter", "content_filtered", "safety", "recitation", "refusal"),
}


@dataclass(frozen=True)
class LangChainReply:
    answer: str | tuple[ToolCall, ...]
    """Empty where it holds neither text nor a call that could be parsed."""
    cut_off: bool = False
    refused: bool = False

    @classmethod
    def of(cls, message: Any) -> Self | None:
        """None for what is not a message."""
        if not (hasattr(message, "content_blocks") and hasattr(message, "text")):
            return None
        calls = tuple(
            ToolCall.model_construct(name=call["name"], arguments=call["args"], id=call.get("id"))
            for call in getattr(message, "tool_calls", None) or ()
        )
        metadata = getattr(message, "response_metadata", {})
        endings = {str(metadata.get(key)).lower() for key in _ENDING_KEYS}
        refused = any(block["type"] == "refusal" for block in message.content_blocks)
        return cls(calls or str(message.text), bool(endings & _EARLY_ENDINGS), refused)

"""Parameters that the guard cannot honour. None of them is passed over in silence."""

from vauq_serve.errors import bad_value
from vauq_serve.wire import Chat, ImagePart, shortened

# Labels and hints that change no answer. Greedy decoding needs no seed.
_HARMLESS = {
    "cache_control",
    "metadata",
    "prediction",
    "prompt_cache_key",
    "prompt_cache_options",
    "prompt_cache_retention",
    "safety_identifier",
    "seed",
    "service_tier",
    "user",
}
_GREEDY = "decoding is greedy, because the score is defined on the greedy answer"
_DRAFTS = "token probabilities are not given out. The score is under 'vauq'"
# Each has the values that ask for nothing, and the reason. Clients send these unasked.
_IGNORED: dict[str, tuple[list[object], str]] = {
    "temperature": ([0], _GREEDY),
    "top_p": ([1], _GREEDY),
    "top_k": ([-1, 0, 1], _GREEDY),
    "min_p": ([0], _GREEDY),
    "frequency_penalty": ([0], _GREEDY),
    "presence_penalty": ([0], _GREEDY),
    "repetition_penalty": ([1], _GREEDY),
    "reasoning_effort": (["none"], "the policy sets the prompt"),
    "verbosity": (["medium"], "the policy sets the prompt"),
    "store": ([False], "nothing is stored"),
}
# A reply without these would not be what the client goes on to read.
_REFUSED: dict[str, tuple[list[object], str]] = {
    "n": ([1], _GREEDY),
    "logit_bias": ([{}], _GREEDY),
    "logprobs": ([False], _DRAFTS),
    "top_logprobs": ([0], _DRAFTS),
    "modalities": ([["text"]], "answers are text"),
    "audio": ([], "answers are text"),
    "functions": ([[]], "use 'tools'"),
    "function_call": (["none"], "use 'tool_choice'"),
    "moderation": ([], "this server has none"),
    "web_search_options": ([], "this server has no search"),
}


def check_parameters(chat: Chat) -> list[str]:
    """Raise for what is refused or unknown, and return a warning for each that is ignored."""
    warnings = []
    for name, value in (chat.model_extra or {}).items():
        if name in _HARMLESS:
            continue
        if name not in _IGNORED and name not in _REFUSED:
            raise bad_value(shortened(name), "unknown parameter.", "unknown_parameter")
        neutral, reason = _IGNORED.get(name) or _REFUSED[name]
        if value in neutral:
            continue
        if name in _REFUSED:
            raise bad_value(name, f"not supported: {reason}.", "unsupported_parameter")
        warnings.append(f"{name} was ignored: {reason}.")
    parts = (part for message in chat.messages for part in message.content)
    if any(isinstance(part, ImagePart) and part.image_url.detail != "auto" for part in parts):
        warnings.append("detail was ignored: the policy sets the resolution.")
    return warnings

"""The errors that the library raises."""

import difflib
from collections.abc import Iterable


class GuardError(Exception):
    """The base of every error that vauq-guard raises."""


class InputError(GuardError):
    """A request, a picture or an argument cannot be used."""


class PolicyError(GuardError):
    """A policy cannot be read, or breaks the schema."""


class ModelError(GuardError):
    """The model cannot be loaded, is not supported, or failed on a request."""


class QueueFullError(GuardError):
    """Too many requests are waiting. The same request can be sent again later."""


class ClosedError(GuardError):
    """The guard was closed before the request was answered."""


def suggest(word: object, choices: Iterable[str]) -> str:
    """A sentence that offers the choice nearest to a mistyped word, or else all of them."""
    by_folded = {choice.casefold(): choice for choice in choices}
    if close := difflib.get_close_matches(str(word).casefold(), by_folded, n=1):
        return f"Did you mean '{by_folded[close[0]]}'?"
    return f"Use one of: {', '.join(by_folded.values())}."

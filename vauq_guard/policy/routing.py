"""Which task a question belongs to."""

import functools
import unicodedata
from collections.abc import Mapping

import regex

from vauq_guard.policy.forms import APOSTROPHES, Forms
from vauq_guard.policy.settings import Task

Tasks = Mapping[str, Task]
WordLists = Mapping[str, tuple[str, ...]]
_Pairs = tuple[tuple[str, tuple[str, ...]], ...]


def route(tasks: Tasks, words: WordLists, question: str) -> str | None:
    text, forms = _folded(question), forms_of(tasks, words)
    for name, task in tasks.items():
        if any((_folded(phrase) or phrase) in text for phrase in task.match) or forms.fits(
            name, question
        ):
            return name
    return None


def forms_of(tasks: Tasks, words: WordLists) -> Forms:
    return _parsed(tuple((name, task.forms) for name, task in tasks.items()), tuple(words.items()))


@functools.lru_cache(maxsize=32)
def _parsed(by_task: _Pairs, words: _Pairs) -> Forms:
    return Forms(dict(by_task), dict(words))


def _folded(text: str) -> str:
    """The same for all ways to type a text: its case, accents, width, quotes, dashes and spaces."""
    # Apostrophes go first, because NFKC turns some into a space and an accent.
    text = unicodedata.normalize("NFKC", text.translate(dict.fromkeys(APOSTROPHES, "'"))).casefold()
    text = regex.sub(
        r"[\p{Quotation_Mark}--']", '"', regex.sub(r"\p{Cf}", "", text), flags=regex.V1
    )
    return str(regex.sub(r"\s+", " ", regex.sub(r"\p{Dash}", "-", text)))

"""The things that a text names, found by parts of speech. It knows English only."""

import functools
import re
import threading
from collections.abc import Callable

from vauq_guard.scoring.sentences import sentence_spans

_LONGEST_TEXT = 1_000
# Over one letter a word: adjective, noun, verb, an article or its like, other determiner, "how".
# The tagger knows each word's commonest use alone, and calls "bear" a verb. Its place says more.
_PHRASE = re.compile(r"(?<!w)a?n+(?:v(?=[^dno]|$))?|(?<=d)[av]")
_LETTERS = {"NN": "n", "JJ": "a", "DT": "o", "WR": "w"}
_tagging = threading.Lock()  # the tagger loads its lexicon on first use


def things_in(text: str) -> list[str]:
    """Noun phrases without their articles, such as "hot dog"."""
    words, letters = [], ""
    with _tagging:
        tagged = _tagger()(re.sub(r"(?<=\w)['\u2019]s\b", " its", text[:_LONGEST_TEXT]).lower())
    for word, tag in tagged:
        words.append(word)
        letters += _letter(word, tag)
    found = (" ".join(words[match.start() : match.end()]) for match in _PHRASE.finditer(letters))
    return list(dict.fromkeys(found))


def premises_of(question: str) -> list[str]:
    """Sentences beside the question, such as "Answer with the letter.", name nothing seen."""
    text = question[-_LONGEST_TEXT:]
    sentences = [text[start:end] for start, end in sentence_spans(text)]
    asking = [sentence for sentence in sentences if sentence.endswith("?")] or sentences
    return things_in(" ".join(asking))


def _letter(word: str, tag: str) -> str:
    if not re.fullmatch("[a-z-]{2,}|a", word):
        return "-"
    if tag == "PRP$" or word in ("a", "an", "the", "of"):
        return "d"
    return "v" if tag == "VB" else _LETTERS.get(tag[:2], "-")


@functools.cache
def _tagger() -> Callable[[str], list[tuple[str, str]]]:
    from textblob.en import tag  # slow to import

    return lambda text: list(tag(text))

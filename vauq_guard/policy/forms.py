"""Templates for whole questions: `(a|b)`, `[optional]` and `<list>`.

There is no wildcard, because a certificate must cover only questions whose every word is known.
"""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

MAX_QUESTION_CHARACTERS = 400
MAX_QUESTION_WORDS = 48
MAX_NESTING = 16  # brackets and lists together
MAX_PARTS = 10_000  # words, brackets, bars and names, over all forms and lists

APOSTROPHES = dict.fromkeys(
    map(ord, "'`\xb4\u02b9\u02bb\u02bc\u2018\u2019\u201b\u2032\uff07\uff40")
)
_SPOKEN_MARKS = "#%&@"  # punctuation to Unicode, but people type them in place of words
_SYNTAX = re.compile(r"(<[^<>]*>|[()\[\]|<>])")
_CLOSING = {"(": ")", "[": "]"}


@dataclass(frozen=True)
class _Choice:
    """A bracket, a named list, or a task's forms."""

    by_first_word: dict[str, list["_Sequence"]]  # so that a long list costs one look-up
    others: list["_Sequence"]
    height: int
    name: str | None


_Sequence = tuple[str | _Choice, ...]


class Forms:
    """The forms of a policy's tasks. Raises ValueError for a bad template, name or cycle."""

    def __init__(
        self, forms_by_task: Mapping[str, Sequence[str]], words: Mapping[str, Sequence[str]]
    ) -> None:
        parser = _Parser(words)
        for name in words:
            parser.named(name, depth=0)
        self._tasks = {
            task: _choice(parser.templates(forms, f"the forms of '{task}'", depth=0))
            for task, forms in forms_by_task.items()
            if forms
        }

    def fits(self, task: str, question: str) -> bool:
        """Whether one of the task's forms spells the whole question."""
        if task not in self._tasks or len(question) > MAX_QUESTION_CHARACTERS:
            return False
        words = _words(question)
        if not 0 < len(words) <= MAX_QUESTION_WORDS:
            return False
        return bool(_Matcher(words).after(self._tasks[task], 1) >> len(words))


class _Matcher:
    """Follows all the ways through one question at once. A set of positions is an int's bits."""

    def __init__(self, words: list[str]) -> None:
        self._places: dict[str, int] = {}
        for position, word in enumerate(words):
            self._places[word] = self._places.get(word, 0) | 1 << position
        self._list_ends: dict[tuple[str, int], int] = {}

    def after(self, part: str | _Choice, starts: int) -> int:
        if isinstance(part, str):
            return (starts & self._places.get(part, 0)) << 1
        if part.name is None:
            return self._after_any(part, starts)
        # Lists may use one another many times over. Reading each once for each position keeps
        # the work within parts x words x words.
        ends = 0
        while start := starts & -starts:
            if (part.name, start) not in self._list_ends:
                self._list_ends[part.name, start] = self._after_any(part, start)
            ends |= self._list_ends[part.name, start]
            starts ^= start
        return ends

    def _after_any(self, choice: _Choice, starts: int) -> int:
        options = list(choice.others)
        for word in choice.by_first_word.keys() & self._places.keys():
            options += choice.by_first_word[word]
        ends = 0
        for option in options:
            positions = starts
            for part in option:
                if not (positions := self.after(part, positions)):
                    break
            ends |= positions
        return ends


class _TemplateError(ValueError):
    """A fault that does not yet say which template has it."""


class _Parser:
    def __init__(self, lists: Mapping[str, Sequence[str]]) -> None:
        self._lists = lists
        self._parsed: dict[str, _Choice] = {}
        self._open: list[str] = []
        self._parts = 0

    def named(self, name: str, depth: int) -> _Choice:
        if name not in self._lists:
            raise _TemplateError(f"'words' has no list named '{name}'")
        if name in self._open:
            cycle = " -> ".join([*self._open[self._open.index(name) :], name])
            raise _TemplateError(f"a list may not use itself ({cycle})")
        if name not in self._parsed:
            if not self._lists[name]:
                raise ValueError(f"the list '{name}' is empty. Give it a phrase, or remove it")
            self._open.append(name)
            options = self.templates(self._lists[name], f"the list '{name}'", depth + 1)
            self._parsed[self._open.pop()] = _choice(options, name)
        _check_depth(depth + self._parsed[name].height)
        return self._parsed[name]

    def templates(self, templates: Sequence[str], owner: str, depth: int) -> list[_Sequence]:
        options = []
        for template in templates:
            try:
                options += self._options(self._tokens(template)[::-1], None, depth)
            except _TemplateError as error:
                raise ValueError(f"in {owner}, {template[:80]!r}: {error}") from None
        return options

    def _tokens(self, template: str) -> list[str]:
        if foreign := set(template).intersection("{}*\\^$"):
            raise _TemplateError(f"'{min(foreign)}' means nothing. Use (a|b), [optional] or <list>")
        pieces = _SYNTAX.split(template)
        tokens = []
        for index, piece in enumerate(pieces):
            if index % 2 == 0:
                tokens += _words(piece)
                continue
            tokens.append(piece)
            before, behind = pieces[index - 1][-1:], pieces[index + 1][:1]
            if any(map(_joins, before * (piece in _CLOSING) + behind * (piece in (")", "]")))):
                raise _TemplateError("brackets hold whole words. Write (dog|dogs), not dog[s]")
        self._parts += len(tokens)
        if self._parts > MAX_PARTS:
            raise _TemplateError(f"forms and lists may have {MAX_PARTS:,} words and signs in all")
        return tokens

    def _options(self, stack: list[str], closing: str | None, depth: int) -> list[_Sequence]:
        """Take alternatives off the stack, up to the closing bracket or the template's end."""
        _check_depth(depth)
        options: list[list[str | _Choice]] = [[]]
        while (token := stack.pop() if stack else None) != closing:
            if token is None:
                raise _TemplateError(f"a '{closing}' is missing")
            if token in _CLOSING:
                inner = self._options(stack, _CLOSING[token], depth + 1)
                options[-1].append(_choice([*inner, ()] if token == "[" else inner))
            elif token == "|" and closing:
                options.append([])
            elif token == "|":
                raise _TemplateError("alternatives need brackets. Write (a|b)")
            elif token in (")", "]", "<", ">"):
                raise _TemplateError(f"a '{token}' has no partner")
            elif token.startswith("<"):
                options[-1].append(self.named(token[1:-1], depth))
            else:
                options[-1].append(token)
        if not all(options):
            raise _TemplateError("it, or an alternative in it, has no word. There is no wildcard")
        return [tuple(option) for option in options]


def _check_depth(depth: int) -> None:
    if depth > MAX_NESTING:
        raise _TemplateError(f"brackets and lists may nest {MAX_NESTING} deep at most")


def _choice(options: Iterable[_Sequence], name: str | None = None) -> _Choice:
    by_first_word: dict[str, list[_Sequence]] = {}
    others = []
    below = 0
    for option in options:
        if option and isinstance(option[0], str):
            by_first_word.setdefault(option[0], []).append(option)
        else:
            others.append(option)
        below = max([below, *(part.height for part in option if isinstance(part, _Choice))])
    return _Choice(by_first_word, others, below + 1, name)


def _words(text: str) -> list[str]:
    """Without case and punctuation. A symbol, an emoji or a Chinese character is one word."""
    # Apostrophes go first, because NFKC turns some into a space and an accent.
    text = unicodedata.normalize("NFKC", text.translate(APOSTROPHES)).casefold()
    return "".join(c if _joins(c) else " " if _silent(c) else f" {c} " for c in text).split()


def _joins(character: str) -> bool:
    wide = unicodedata.east_asian_width(character) == "W"
    return unicodedata.category(character)[0] in "LMN" and not wide


def _silent(character: str) -> bool:
    return unicodedata.category(character)[0] == "P" and character not in _SPOKEN_MARKS

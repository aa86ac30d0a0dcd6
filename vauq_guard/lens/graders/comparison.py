"""Choosing how to compare an answer with a label."""

import re
from collections.abc import Hashable
from dataclasses import dataclass

from vauq_guard.lens.graders.choices import (
    alternatives_in,
    options_in,
    read_alternative,
    read_option,
)
from vauq_guard.lens.graders.clauses import clauses
from vauq_guard.lens.graders.dates import bare_date, read_date
from vauq_guard.lens.graders.final import plain
from vauq_guard.lens.graders.phrases import gist, says_none, statement, states_all, states_phrase
from vauq_guard.lens.graders.printed import read_printed, spelling
from vauq_guard.lens.graders.quantities import bare_number, read_amount, read_count
from vauq_guard.lens.graders.words import content
from vauq_guard.lens.graders.yes_no import bare_yes_no, read_yes_no
from vauq_guard.lens.suites.items import Item

_ASKS_COUNT = re.compile(r"how many|number of|\bcount\b|多少(?!钱)|几", re.I)
_ASKS_TEXT = re.compile(r"\b(?:written|printed|what (?:word|text))\b|写着|写的|什么字|文字", re.I)
_ASKS_YES_NO = re.compile(r"^(?:is|are|does|do|was|can|has)\b|yes or no|吗|是否|有没有", re.I)
_ASKS_WHAT = re.compile(r"^(?:what|which|who|where)\b|什么", re.I)
_CODE = re.compile(r"0\d+")


@dataclass(frozen=True)
class Comparison:
    stated: Hashable | None
    """The same for every wording of one answer. None where no single answer can be read."""
    right: bool
    is_open: bool = False
    """Whether other words could be right too, which only a judge can tell."""


def compare(item: Item, label: str, text: str) -> Comparison:
    question, label = plain(item.question), plain(label)
    asks_count = item.task == "OC" or bool(_ASKS_COUNT.search(question))
    asks_text = item.task == "OCR" or bool(_ASKS_TEXT.search(question))
    asks_yes_no = item.task == "OE" or bool(_ASKS_YES_NO.search(question))

    if "<AND>" in label:
        right = states_all(text, label.split("<AND>"), question)
        return Comparison(frozenset(gist(text, question)) or None, right, is_open=True)
    if options_in(question) and (letter := read_option(label, question)):
        return _exact(read_option(text, question), letter)
    truth = bare_yes_no(label)
    asks_for_more = asks_text or asks_count or _ASKS_WHAT.search(question)
    if truth is not None and (asks_yes_no or not asks_for_more):
        return _exact(read_yes_no(text, question), truth)
    if date := bare_date(label):
        return _exact(read_date(text, question), date)
    if asks_count and says_none(label, question):
        return _exact(read_count(text, question), 0)
    number = bare_number(label, question)
    spelled_out = asks_text and (_CODE.fullmatch(label) or not re.search(r"\d", label))
    if number is not None and (asks_count or not spelled_out):
        return _exact((read_count if asks_count else read_amount)(text, question), number)
    if len(named := content(label)) == 1 and named[0] in alternatives_in(question):
        return _exact(read_alternative(text, question), named[0])
    if asks_text and not (label.lower() == "none" and "none" in question.lower()):
        printed = read_printed(text)
        if spelling(text) and spelling(text) == spelling(label):
            return Comparison(spelling(text), right=True)
        return Comparison(printed, printed == spelling(label), is_open=True)
    return _compare_phrase(label, text, question)


def _exact(stated: Hashable | None, truth: Hashable) -> Comparison:
    return Comparison(stated, stated == truth)


def _compare_phrase(label: str, text: str, question: str) -> Comparison:
    absent = says_none(label, question)
    clause = statement(text, question)
    if clause and says_none(clause, question):
        return Comparison("none", absent, is_open=not absent)
    if spelling(text) and spelling(text) == spelling(label):
        return Comparison(gist(text, question), right=True)
    if clause is None:
        return Comparison(None, right=False, is_open=not absent)
    # Lens's labels may explain themselves after a full stop; a list is needed whole.
    wanted = (statement(label, question) if len(clauses(label)) > 1 else None) or label
    right = not absent and states_phrase(clause, wanted, question)
    return Comparison(gist(clause, question), right, is_open=not absent)

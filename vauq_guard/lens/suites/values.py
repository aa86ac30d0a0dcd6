"""One cell, read as the field that it stands for."""

import ast
import math
import re
import unicodedata
from decimal import Decimal

from vauq_guard.errors import InputError, suggest
from vauq_guard.lens.suites.items import SPLITS, TASKS, Split
from vauq_guard.lens.suites.json_rows import parse_json
from vauq_guard.lens.suites.rows import brief, column_name, is_blank

_TASKS_BY_NAME = {
    **{task.casefold(): task for task in TASKS},
    "object_counting": "OC",
    "object_existence": "OE",
    "object_existence_determination": "OE",
    "object_detection": "OD",
    "relation_extraction": "RE",
    "visual_grounding": "VG",
    "region_wise_ocr": "OCR",
    "spatial_relationship_comprehension": "SRC",
    "scene_knowledge_inference": "SKI",
}
_LANGUAGES = {"chinese": "zh", "cn": "zh", "中文": "zh", "english": "en", "英文": "en"}
_FLAGS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_CJK = re.compile("[\u3400-\u9fff\uf900-\ufaff]")
_SURROGATE = re.compile("[\ud800-\udfff]")


def read_text(value: object, field: str) -> str | None:
    if is_blank(value) or (isinstance(value, float) and math.isnan(value)):
        return None
    if not isinstance(value, str | int | float | Decimal):
        raise InputError(f"'{field}' must be text, not {brief.repr(value)}.")
    # A no-break space, pasted from a web page, would hide a question from a policy's `match`.
    text = str(value).strip().replace("\r\n", "\n").replace("\xa0", " ")
    if _SURROGATE.search(text):
        raise InputError(f"'{field}' holds half of a character: {brief.repr(text)}.")
    return text


def read_label(value: object, field: str) -> str | None:
    """The name of a group of rows. Two ways to store an accent must not make two groups."""
    text = read_text(value, field)
    return text and unicodedata.normalize("NFC", text)


def read_task(value: object) -> str | None:
    if (label := read_label(value, "task")) is None:
        return None
    return _TASKS_BY_NAME.get(column_name(unicodedata.normalize("NFKC", label)).rstrip("."), label)


def read_split(value: object) -> Split | None:
    if (name := read_text(value, "split")) is None:
        return None
    for split in SPLITS:
        if name.casefold() == split:
            return split
    raise InputError(
        f"There is no split {brief.repr(name)}. {suggest(name, SPLITS)} "
        "To ignore the file's splits, pass --field split="
    )


def read_language(value: object, question: str) -> str:
    if (name := read_text(value, "language")) is None:
        return "zh" if _CJK.search(question) else "en"
    code = column_name(name).partition("_")[0]
    return _LANGUAGES.get(code, code)


def read_flag(value: object, field: str) -> bool | None:
    if (word := read_text(value, field)) is None:
        return None
    if word.casefold() not in _FLAGS:
        raise InputError(f"'{field}' must be true or false, not {brief.repr(word)}.")
    return _FLAGS[word.casefold()]


def read_answers(value: object, *, in_table: bool) -> tuple[str, ...]:
    if in_table and isinstance(value, str):
        value = _list_in_cell(value.strip())
    answers = []
    for each in value if isinstance(value, list) else [value]:
        text = ("yes" if each else "no") if isinstance(each, bool) else read_text(each, "answer")
        answers += [choice.strip() for choice in (text or "").split("<OR>")]
    return tuple(dict.fromkeys(filter(None, answers)))


def _list_in_cell(cell: str) -> object:
    if not cell.startswith("["):
        return cell.split("|")
    try:
        # pandas, and so VLMEvalKit, writes a list in Python's syntax.
        return ast.literal_eval(cell) if cell.startswith("['") else parse_json(cell)
    except (InputError, SyntaxError, ValueError, TypeError, MemoryError, RecursionError):
        raise InputError(
            f"The answer {brief.repr(cell)} starts like a list and is not one. "
            'Write ["one", "another"], also for one answer that starts with a bracket.'
        ) from None

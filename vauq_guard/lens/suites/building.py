"""Rows under our field names, checked and turned into items."""

import hashlib
import re
from collections import Counter, defaultdict
from dataclasses import replace

from vauq_guard.errors import InputError
from vauq_guard.lens.suites import values
from vauq_guard.lens.suites.boxes import read_boxes
from vauq_guard.lens.suites.items import EXPLANATION, Item
from vauq_guard.lens.suites.pictures import PictureFinder
from vauq_guard.lens.suites.questions import may_want_yes_no, wants_yes_no
from vauq_guard.lens.suites.rows import Cells, Problems, Row, brief, is_blank
from vauq_guard.lens.suites.splits import split_by_hash

_LIST_OF_NUMBERS = re.compile(r"\s*\[[][\d\s,.'-]*")


def read_item(
    row: Row, pictures: PictureFinder, task: str | None, *, in_table: bool, needs_labels: bool
) -> Item:
    """Its id is empty where the row has none."""
    cells = row.cells
    question = values.read_text(cells.get("question"), "question")
    if question is None:
        raise InputError("The row has no question.")
    found = pictures.find(cells.get("image"))
    task = values.read_task(cells.get("task")) or values.read_task(task)
    if task in ("VG", "OD") and is_blank(cells.get("boxes")):
        cells = _with_answer_as_boxes(cells)
    given = [cells.get("answer"), cells.get("answers")]
    answers = [text for cell in given for text in values.read_answers(cell, in_table=in_table)]
    boxes = read_boxes(cells.get("boxes"), found.size)
    if boxes is None and not answers and needs_labels and task != EXPLANATION:
        marker = next(filter(None, (str(cell or "").strip() for cell in given)), None)
        raise InputError(
            "The row has no 'answer' and no 'boxes'. "
            + (
                f"{brief.repr(marker)} marks a missing value or a spreadsheet's error."
                if marker
                else "If they have another name, give it with --field answer=THEIRS."
            )
        )
    return Item(
        id=values.read_text(cells.get("id"), "id") or "",
        image=found.image,
        picture=found.picture,
        size=found.size,
        question=question,
        split=values.read_split(cells.get("split")) or split_by_hash(found.picture),
        task=task,
        answers=tuple(dict.fromkeys(answers)),
        boxes=boxes,
        scene=values.read_label(cells.get("scene"), "scene"),
        language=values.read_language(cells.get("language"), question),
        counterfactual=values.read_flag(cells.get("counterfactual"), "counterfactual"),
        place=row.place,
    )


def with_ids(items: list[Item], problems: Problems) -> list[Item]:
    """A missing id comes from the content, so that a recording resumes after rows are moved."""
    by_id: dict[str, Item] = {}
    times_asked = Counter[str]()
    for item in items:
        if not (name := item.id):
            name = f"{item.picture}-{hashlib.sha256(item.question.encode()).hexdigest()[:8]}"
            times_asked[name] += 1
            name += f"-{times_asked[name]}" * (times_asked[name] > 1)
        if name in by_id:
            cause = f"The id {brief.repr(name)} is already used on {by_id[name].place}."
            problems.add(item.place, cause)
        by_id.setdefault(name, replace(item, id=name))
    return list(by_id.values())


def with_coded_yes_no(items: list[Item], notes: list[str]) -> list[Item]:
    """Where the wording does not tell, 1 and 0 are yes and no if the task has no other label."""

    def may_be_coded(item: Item) -> bool:
        return bool(item.answers) and may_want_yes_no(item.question, item.task)

    flags: dict[str | None, set[bool | None]] = defaultdict(set)
    for item in filter(may_be_coded, items):
        flags[item.task].update(map(values.as_flag, item.answers))
    read, places = [], []
    for item in items:
        coded = flags[item.task] == {True, False} and may_be_coded(item)
        if coded and not item.answers[0][1:].isalpha() and not wants_yes_no(item.question):
            word = "yes" if values.as_flag(item.answers[0]) else "no"
            item = replace(item, answers=(word, *item.answers))
            places.append(item.place)
        read.append(item)
    if places:
        notes.append(
            f"Labels such as 1 or N read as yes or no: {len(places):,}, first on {places[0]}."
        )
    return read


def _with_answer_as_boxes(cells: Cells) -> Cells:
    """Four coordinates under 'answer' would otherwise be four right answers."""
    for name in ("answer", "answers"):
        if _LIST_OF_NUMBERS.fullmatch(str(cells.get(name))):
            return {**cells, name: None, "boxes": cells[name]}
    return cells

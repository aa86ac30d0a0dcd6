"""Rows under our field names, checked and turned into items."""

import hashlib
import re
from collections import Counter
from dataclasses import replace

from vauq_guard.errors import InputError
from vauq_guard.lens.suites import values
from vauq_guard.lens.suites.boxes import read_boxes
from vauq_guard.lens.suites.items import Item
from vauq_guard.lens.suites.pictures import PictureFinder
from vauq_guard.lens.suites.rows import Cells, brief, is_blank
from vauq_guard.lens.suites.splits import StatedSplits, split_by_hash

_LIST_OF_NUMBERS = re.compile(r"\s*\[[][\d\s,.'-]*")


class ItemBuilder:
    def __init__(
        self, pictures: PictureFinder, task: str | None, *, in_table: bool, needs_labels: bool
    ) -> None:
        self._pictures = pictures
        self._task = values.read_task(task)
        self._in_table = in_table
        self._needs_labels = needs_labels
        self._items: list[Item] = []
        self._places_by_id: dict[str, str] = {}
        self._times_asked: Counter[str] = Counter()
        self.splits = StatedSplits()

    def add(self, cells: Cells, place: str) -> None:
        question = values.read_text(cells.get("question"), "question")
        if question is None:
            raise InputError("The row has no question.")
        found = self._pictures.find(cells.get("image"))
        task = values.read_task(cells.get("task")) or self._task
        if task in ("VG", "OD") and is_blank(cells.get("boxes")):
            cells = _with_answer_as_boxes(cells)
        answers = self._answers(cells)
        boxes = read_boxes(cells.get("boxes"), found.size)
        if boxes is None and not answers and self._needs_labels:
            raise InputError(
                "The row has no 'answer' and no 'boxes'. "
                "If they have another name, give it with --field answer=THEIRS."
            )
        if split := values.read_split(cells.get("split")):
            self.splits.state(found.picture, split, place)
        name = values.read_text(cells.get("id"), "id") or self._new_id(found.picture, question)
        if name in self._places_by_id:
            raise InputError(
                f"The id {brief.repr(name)} is already used on {self._places_by_id[name]}."
            )
        self._places_by_id[name] = place
        self._items.append(
            Item(
                id=name,
                image=found.image,
                picture=found.picture,
                size=found.size,
                question=question,
                split=split or split_by_hash(found.picture),
                task=task,
                answers=answers,
                boxes=boxes,
                scene=values.read_label(cells.get("scene"), "scene"),
                language=values.read_language(cells.get("language"), question),
                counterfactual=values.read_flag(cells.get("counterfactual"), "counterfactual"),
            )
        )

    def finish(self) -> list[Item]:
        """The items, now that every row has had its say on its picture's split."""
        return [
            replace(item, split=self.splits.of(item.picture) or item.split) for item in self._items
        ]

    def _answers(self, cells: Cells) -> tuple[str, ...]:
        given = [cells.get(name) for name in ("answer", "answers")]
        lists = [values.read_answers(v, in_table=self._in_table) for v in given if not is_blank(v)]
        return tuple(dict.fromkeys(answer for answers in lists for answer in answers))

    def _new_id(self, picture: str, question: str) -> str:
        """An id from the content, so that a recording resumes after rows are moved."""
        name = f"{picture}-{hashlib.sha256(question.encode()).hexdigest()[:8]}"
        self._times_asked[name] += 1
        return name if self._times_asked[name] == 1 else f"{name}-{self._times_asked[name]}"


def _with_answer_as_boxes(cells: Cells) -> Cells:
    """Four coordinates under 'answer' would otherwise be four right answers."""
    for name in ("answer", "answers"):
        if _LIST_OF_NUMBERS.fullmatch(str(cells.get(name))):
            return {**cells, name: None, "boxes": cells[name]}
    return cells

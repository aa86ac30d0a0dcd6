"""Results by the suite's own labels."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from vauq_guard.lens.graders import average_precision
from vauq_guard.lens.items import TASKS, TIERS
from vauq_guard.lens.replay import Outcome, Row
from vauq_guard.lens.report.tally import Tally, share

_UNLABELLED = "(not given)"
_LENS_ORDER = {name: place for place, name in enumerate((*TASKS, *dict.fromkeys(TIERS.values())))}
_KINDS: dict[bool | None, str] = {False: "factual", True: "counterfactual"}


@dataclass(frozen=True)
class Group:
    name: str
    tally: Tally
    average_precision: float | None
    vote_accuracy: float | None
    voted: int


@dataclass(frozen=True)
class Breakdown:
    title: str
    field: str
    groups: list[Group]
    """Empty where no question has the field."""


def breakdowns(outcomes: Sequence[Outcome]) -> list[Breakdown]:
    def by(title: str, field: str, label: Callable[[Row], str | None]) -> Breakdown:
        groups = defaultdict(list)
        for outcome in outcomes:
            groups[label(outcome.row)].append(outcome)
        names = sorted(filter(None, groups), key=lambda n: (_LENS_ORDER.get(n, math.inf), n))
        rest = [None] if names and None in groups else []
        return Breakdown(title, field, [_group(name, groups[name]) for name in (*names, *rest)])

    return [
        by("By Lens task", "task", lambda row: row.task or None),
        by("By tier", "Lens task", lambda row: TIERS.get(row.task or "")),
        by("By scene", "scene", lambda row: row.scene or None),
        by("By language", "language", lambda row: row.language or None),
        by("Factual against counterfactual", "counterfactual", _kind),
    ]


def _kind(row: Row) -> str | None:
    return _KINDS.get(row.counterfactual)


def _group(name: str | None, outcomes: Sequence[Outcome]) -> Group:
    rows = [outcome.row for outcome in outcomes]
    votes = [row.vote.right for row in rows if row.vote]
    precision = _detection_precision(rows) if name == "OD" else None
    return Group(name or _UNLABELLED, Tally.of(outcomes), precision, share(votes), len(votes))


def _detection_precision(rows: Sequence[Row]) -> float | None:
    """Boxes are ranked by plain entropy, so that the figure is the model's and not the policy's."""
    return average_precision(
        (-math.inf if look.entropy is None else -look.entropy, look.grade)
        for row in rows
        for look in row.looks[:1]
        if look.grade
    )

"""Deciding again from a trace, through the same `decide` that serves requests."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

from vauq_guard.errors import InputError
from vauq_guard.lens.items import Split
from vauq_guard.lens.trace import Entry, Grade, RecordedLook, TokenValues, Trace
from vauq_guard.looks import Mask, score_of
from vauq_guard.policy.certificate import objection, routes_digest
from vauq_guard.policy.decide import decide
from vauq_guard.policy.schema import Policy, Settings
from vauq_guard.records import Action, Score

NO_TASK = "default"
"""What tables and options call the questions that match no task."""


@dataclass(frozen=True, slots=True)
class Seen:
    """A recorded look, with the means of its per-token values."""

    answer: str
    truncated: bool
    entropy: float | None
    masked: tuple[float | None, ...]
    grade: Grade | None

    @classmethod
    def of(cls, look: RecordedLook) -> Self:
        masked = tuple(map(_mean, look.masked))
        return cls(look.answer, look.truncated, _mean(look.plain), masked, look.grade)

    @property
    def right(self) -> bool:
        return bool(self.grade and self.grade.right)

    def score(self, mask: int, alpha: float) -> Score | None:
        if self.entropy is None or (masked := self.masked[mask]) is None:
            return None
        return score_of(self.entropy, masked, alpha)


@dataclass(frozen=True, slots=True)
class Row:
    """An entry of a trace. One that the model failed on has no looks, and is never accepted."""

    id: str
    request: str
    picture: str
    split: Split
    task: str | None
    routed: str | None
    scene: str | None
    language: str | None
    counterfactual: bool | None
    vote: Grade | None
    looks: tuple[Seen, ...]

    @classmethod
    def of(cls, entry: Entry) -> Self:
        shared = {name: getattr(entry, name) for name in cls.__annotations__ if name != "looks"}
        return cls(**shared, looks=tuple(map(Seen.of, entry.looks)))


@dataclass(frozen=True)
class Recording:
    """The labelled rows of a trace."""

    trace: Trace
    rows: list[Row]
    notes: list[str]

    @classmethod
    def read(cls, trace: Trace) -> Self:
        every = [Row.of(entry) for entry in trace.entries()]
        rows = [row for row in every if not row.looks or row.looks[0].grade]
        if not any(row.looks for row in rows):
            raise InputError(f"{trace.path} has no graded answer. Record a suite that has labels.")
        counts = {
            "are not recorded yet: run `record` again": trace.header.items - len(every),
            "have no label, and are left out": len(every) - len(rows),
            "failed in the model, and count as not accepted": sum(not r.looks for r in rows),
        }
        notes = [f"{trace.path}: {n} items {text}." for text, n in counts.items() if n > 0]
        return cls(trace, rows, notes)

    def by_task(self) -> dict[str | None, list[Row]]:
        """By routed task, in the policy's order. A task that got no question is left out."""
        groups: dict[str | None, list[Row]] = {
            t: [] for t in (*self.trace.header.policy.tasks, None)
        }
        for row in self.rows:
            groups.setdefault(row.routed, []).append(row)
        return {task: rows for task, rows in groups.items() if rows}


@dataclass(frozen=True, slots=True)
class Outcome:
    row: Row
    action: Action
    look: Seen | None
    """The last look."""
    score: Score | None

    @property
    def accepted(self) -> bool:
        return self.action == "accept"

    @property
    def wrongly_accepted(self) -> bool:
        return self.accepted and not (self.look and self.look.right)


class Replay:
    """A policy's decisions for one routed task of one trace."""

    def __init__(
        self, trace: Trace, policy: Policy, task: str | None, *, as_if_certified: bool = False
    ) -> None:
        header = trace.header
        self._path, self._name = trace.path, task or NO_TASK
        if routes_digest(policy) != header.routes:
            raise self._mismatch("other `match` lists")
        self.settings: Settings = policy.settings_for(task)
        recorded = header.policy.settings_for(task)
        if (self.settings.prompt, self.settings.look) != (recorded.prompt, recorded.look):
            raise self._mismatch(f"another prompt or look for {self._name}")
        masks, score = header.masks[task or ""], self.settings.score
        wanted = Mask(score.mask_ratio, score.layers)
        if wanted not in masks:
            raise self._mismatch(f"other masked shares or layers for {self._name}")
        if self.settings.reobserves and wanted.layers != masks[0].layers:
            raise self._mismatch(f"crops from other layers for {self._name}")
        self.mask = masks.index(wanted)
        self._certified = as_if_certified or objection(policy, task, header.model) is None

    def outcome(self, row: Row) -> Outcome:
        if not row.looks:
            return Outcome(row, "refuse", None, None)
        for number, look in enumerate(row.looks):
            score = look.score(self.mask, self.settings.score.alpha)
            action = decide(
                self.settings,
                score,
                truncated=look.truncated,
                second_look=number > 0,
                certified=self._certified,
            ).action
            if action != "reobserve":
                return Outcome(row, action, look, score)
        raise self._mismatch(f"no second look for {self._name}")

    def _mismatch(self, what: str) -> InputError:
        return InputError(
            f"{self._path} cannot replay this policy: it was recorded with {what}. "
            "Record the suite again with this policy."
        )


def one_a_picture(rows: Iterable[Row]) -> list[Row]:
    """Questions about one picture are not independent, so a bound uses one of them.

    The least hash is a random choice that neither the label nor the answer can sway.
    """
    chosen: dict[str, Row] = {}
    for row in sorted(rows, key=lambda row: (row.request, row.id)):
        chosen.setdefault(row.picture, row)
    return list(chosen.values())


def _mean(values: TokenValues | None) -> float | None:
    return sum(values.entropies) / len(values.entropies) if values else None

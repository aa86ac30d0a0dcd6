"""Deciding again from a trace: the loop that serves requests, over stored answers."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Self

from vauq_guard.errors import InputError
from vauq_guard.lens.recording.trace import Entry, RecordedAttempt, Trace
from vauq_guard.lens.suites.items import EXPLANATION
from vauq_guard.lens.units import NO_TASK, Unit
from vauq_guard.pipeline.loop import run_loop
from vauq_guard.pipeline.state import LoopState
from vauq_guard.policy.certificate import certificate_owner, routes_digest, why_uncertified
from vauq_guard.policy.schema import Policy, probe_for
from vauq_guard.runner.protocol import Mask
from vauq_guard.scoring.draft import Draft
from vauq_guard.types import Action, Score


@dataclass(frozen=True)
class Recording:
    """The labelled entries of a trace."""

    trace: Trace
    entries: list[Entry]
    notes: list[str]
    unlabelled: list[Entry]

    @classmethod
    def read(cls, trace: Trace) -> Self:
        every = list(trace.entries())
        entries = [entry for entry in every if not entry.attempts or entry.attempts[0].grade]
        if not any(entry.attempts for entry in entries):
            raise InputError(f"{trace.path} has no graded answer. Record a suite that has labels.")
        unlabelled = [entry for entry in every if entry.attempts and not entry.attempts[0].grade]
        failed = sum(not entry.attempts for entry in entries)
        counts = {
            "are not recorded yet: run `record` again": trace.header.items - len(every),
            "have no label, and are left out": sum(e.task != EXPLANATION for e in unlabelled),
            "failed in the model, and count as not accepted": failed,
        }
        notes = [f"{trace.path}: {n} items {text}." for text, n in counts.items() if n > 0]
        return cls(trace, entries, notes, unlabelled)

    def by_task(self) -> dict[str | None, list[Entry]]:
        """By routed task, in the policy's order. A task that got no question is left out."""
        tasks: dict[str | None, list[Entry]] = {
            task: [] for task in (*self.trace.header.policy.tasks, None)
        }
        for entry in self.entries:
            tasks.setdefault(entry.routed, []).append(entry)
        return {task: entries for task, entries in tasks.items() if entries}


@dataclass(frozen=True, slots=True)
class Outcome:
    entry: Entry
    unit: Unit
    action: Action
    scores: tuple[Score | None, ...] = ()
    """One for each attempt that the policy made. An entry that the model failed on has none."""
    unfamiliar: bool = False
    certified: bool = False

    @property
    def last(self) -> RecordedAttempt | None:
        return self.entry.attempts[len(self.scores) - 1] if self.scores else None

    @property
    def score(self) -> Score | None:
        return self.scores[-1] if self.scores else None

    @property
    def accepted(self) -> bool:
        return self.action == "accept"

    @property
    def wrongly_accepted(self) -> bool:
        return self.accepted and not (self.last and self.last.right)


class Replay:
    """A policy's decisions for one routed task of one trace."""

    def __init__(
        self, trace: Trace, policy: Policy, task: str | None, *, as_if_certified: bool = False
    ) -> None:
        header = trace.header
        self._path, self._name = trace.path, task or NO_TASK
        if routes_digest(policy) != header.routes:
            raise self._mismatch("other `match` lists or forms")
        settings, recorded = policy.settings_for(task), header.policy.settings_for(task)
        look, recorded_look = (own.look.for_model(header.model) for own in (settings, recorded))
        if (settings.prompt, look) != (recorded.prompt, recorded_look):
            raise self._mismatch(f"another prompt or look for {self._name}")
        masks = header.masks[task or ""]
        wanted = Mask(settings.score.mask_ratio, settings.score.layers)
        if wanted not in masks:
            raise self._mismatch(f"other masked fractions or layers for {self._name}")
        levels = (settings, *map(settings.for_group, settings.groups))
        if any(own.reobserves for own in levels) and wanted.layers != masks[0].layers:
            raise self._mismatch(f"crops from other layers for {self._name}")
        if any(own.decide_on == "worst_sentence" for own in levels) and not header.sentences:
            raise self._mismatch("no sentences")
        if (settings.premise and not recorded.premise) or (settings.claims and not recorded.claims):
            raise self._mismatch("no check of premises or of claims")
        self._probe = probe_for(policy, header.model.weights)
        if self._probe and not header.policy.groups:
            raise self._mismatch("no hidden states")
        self._settings, self._mask = settings, masks.index(wanted)
        self._owner = certificate_owner(policy, task)
        self._why_not = cache(
            lambda group: (
                None if as_if_certified else why_uncertified(policy, task, header.model, group)
            )
        )

    def outcome(self, entry: Entry) -> Outcome:
        if not entry.attempts:
            return Outcome(entry, Unit(self._owner), "refuse")
        state = LoopState(
            settings=self._settings, why_group_uncertified=self._why_not, probe=self._probe
        )

        def stored_answer(_: Sequence[LoopState]) -> list[Draft]:
            if len(state.steps) == len(entry.attempts):
                raise self._mismatch(f"no second look for {self._name}")
            return [entry.attempts[len(state.steps)].draft(self._mask)]

        next(run_loop([state], stored_answer))
        last = state.steps[-1]
        return Outcome(
            entry,
            Unit(self._owner, state.group),
            last.action,
            tuple(step.score for step in state.steps),
            unfamiliar=bool(state.assessment and state.assessment.unfamiliar),
            certified=last.action == "accept" and not (state.why_uncertified or last.edited),
        )

    def _mismatch(self, what: str) -> InputError:
        return InputError(
            f"{self._path} cannot replay this policy: it was recorded with {what}. "
            "Record the suite again with this policy."
        )


def one_per_picture(entries: Iterable[Entry]) -> list[Entry]:
    """Questions about one picture are not independent, so a bound uses one of them.

    The least hash is a random choice that neither the label nor the answer can sway.
    """
    chosen: dict[str, Entry] = {}
    for entry in sorted(entries, key=lambda entry: (entry.request, entry.id)):
        chosen.setdefault(entry.picture, entry)
    return list(chosen.values())

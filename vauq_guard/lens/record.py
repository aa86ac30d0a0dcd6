"""Running a model over a suite once, into a trace that can be resumed and graded again."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from vauq_guard.errors import InputError
from vauq_guard.journal import Journal, Line
from vauq_guard.lens.graders import Judge, grade, grade_vote
from vauq_guard.lens.items import Item
from vauq_guard.lens.observe import blank_entry, candidate_masks, observe, request_digest, votes_for
from vauq_guard.lens.suites import Suite, read_suite
from vauq_guard.lens.trace import Entry, Header, SuiteSource, Trace
from vauq_guard.looks import ModelIdentity, Runner
from vauq_guard.policy.certificate import routes_digest
from vauq_guard.policy.schema import Policy


def make_header(model: ModelIdentity, policy: Policy, suite: SuiteSource, items: int) -> Header:
    return Header(
        trace=1,
        model=model,
        policy=policy,
        routes=routes_digest(policy),
        masks={t or "": candidate_masks(policy.settings_for(t)) for t in (*policy.tasks, None)},
        suite=suite,
        items=items,
    )


class Recorder:
    """Takes over what the trace already holds, and knows which items are left."""

    def __init__(
        self,
        journal: Journal,
        header: Header,
        items: Sequence[Item],
        wants_second_look: Callable[[str | None], bool],
        votes: int,
        judge: Judge | None,
    ) -> None:
        self._journal, self._header, self._judge = journal, header, judge
        self._wants_second_look, self._votes = wants_second_look, votes
        by_id = {item.id: item for item in items}
        kept = [
            graded(entry, by_id[entry.id], header.model, judge)
            for entry in self._earlier_entries(by_id)
            if self._is_complete(entry, by_id[entry.id])
        ]
        journal.replace([as_line(header), *map(as_line, kept)])
        done = {entry.id for entry in kept}
        self.waiting = [item for item in items if item.id not in done]

    def run(self, runner: Runner) -> Iterator[list[Entry]]:
        """Record batch by batch. Each is on disk before it is yielded."""
        policy, model = self._header.policy, self._header.model
        for batch in _batches(self.waiting, runner.batch_size):
            entries = observe(runner, policy, batch, self._wants_second_look, self._votes)
            pairs = list(zip(entries, batch, strict=True))
            try:
                entries = [graded(entry, item, model, self._judge) for entry, item in pairs]
            finally:  # a judge that fails must not cost the model's work
                self._journal.append(map(as_line, entries))
            yield entries

    def _earlier_entries(self, items: dict[str, Item]) -> Iterator[Entry]:
        path = self._journal.path
        if not path.exists() or not path.stat().st_size:
            return
        earlier = Trace.open(path)
        if _setup(earlier.header) != _setup(self._header):
            raise InputError(
                f"{path} was recorded with another model, precision or policy. "
                "Choose another output, or remove this one."
            )
        for entry in earlier.entries():
            if entry.id not in items:
                raise InputError(
                    f"{path} holds the item {entry.id!r}, which this suite does not. "
                    "Choose another output, or remove this one."
                )
            yield entry

    def _is_complete(self, entry: Entry, item: Item) -> bool:
        if not entry.looks or entry.request != request_digest(item):
            return False
        cropped = entry.looks[0].plain is not None and self._wants_second_look(entry.routed)
        return len(entry.looks) > cropped and len(entry.samples) >= votes_for(item, self._votes)


def graded(entry: Entry, item: Item, model: ModelIdentity, judge: Judge | None) -> Entry:
    """The entry with the suite's present labels. Grading needs no model."""
    how: dict[str, Any] = {"architecture": model.architecture, "grid": entry.grid, "judge": judge}
    looks = [k.model_copy(update={"grade": grade(item, k.answer, **how)}) for k in entry.looks]
    return blank_entry(item, entry.routed).model_copy(
        update={
            "looks": tuple(looks),
            "vote": grade_vote(item, entry.samples, **how) if entry.samples else None,
            **{name: getattr(entry, name) for name in ("grid", "samples", "error")},
        }
    )


def regraded(trace: Trace, items: Sequence[Item], judge: Judge | None) -> Iterator[Entry]:
    by_id = {item.id: item for item in items}
    for entry in trace.entries():
        item = by_id.get(entry.id)
        if item is None or request_digest(item) != entry.request:
            raise InputError(
                f"The suite has no item {entry.id!r} with the picture and question that "
                f"{trace.path} recorded. Run `record` again."
            )
        yield graded(entry, item, trace.header.model, judge)


def suite_of(trace: Trace) -> Suite:
    """The suite that a trace was recorded from, read in the same way."""
    source, folder = trace.header.suite, trace.path.parent
    images = None if source.images is None else folder / source.images
    return read_suite(folder / source.path, fields=source.fields, images=images, task=source.task)


def seen_from(trace: Path, path: Path) -> str:
    """A path that still holds when the trace and its suite move together."""
    return Path(os.path.relpath(path.resolve(), trace.resolve().parent)).as_posix()


def as_line(record: Header | Entry) -> Line:
    return record.model_dump(mode="json", exclude_defaults=isinstance(record, Entry))


def _setup(header: Header) -> object:
    """All that shapes the recorded values. Rules do not."""
    settings = map(header.policy.settings_for, (*header.policy.tasks, None))
    asked = [(own.prompt, own.look) for own in settings]
    return header.model.weights, header.model.precision, header.routes, header.masks, asked


def _batches(items: Sequence[Item], size: int) -> Iterator[list[Item]]:
    """A picture's questions stay together, so that they share its prefix."""
    by_picture = defaultdict(list)
    for item in items:
        by_picture[item.picture].append(item)
    batch: list[Item] = []
    for questions in by_picture.values():
        if batch and len(batch) + len(questions) > size:
            yield batch
            batch = []
        batch += questions
        while len(batch) > size:
            yield batch[:size]
            batch = batch[size:]
    if batch:
        yield batch

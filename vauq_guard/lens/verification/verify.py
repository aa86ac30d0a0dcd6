"""The acceptance test: a policy's decisions on the test split of a trace."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from vauq_guard.lens.binomial import fewest_accepted, proves_above
from vauq_guard.lens.recording.replay import (
    NO_TASK,
    Outcome,
    Recording,
    Replay,
    one_per_picture,
)
from vauq_guard.lens.recording.trace import Entry, Trace
from vauq_guard.lens.targets import Fractions, check_confidence, percent
from vauq_guard.policy.certificate import why_uncertified
from vauq_guard.policy.schema import Policy

Status = Literal["pass", "fail", "inconclusive"]
_CONFIDENCE = 0.9


@dataclass(frozen=True)
class TaskVerdict:
    task: str
    status: Status
    reason: str
    certified: bool
    max_error: float | None
    min_coverage: float | None
    questions: int
    accepted: int
    wrong: int
    error: float | None
    coverage: float | None
    unguarded_error: float | None
    """Of the first attempt, with every answer accepted."""
    unreadable: int
    """First looks that no grader could read. They count as wrong."""


@dataclass(frozen=True)
class Verdict:
    """For one trace."""

    recording: Recording
    policy: Policy
    tasks: list[TaskVerdict]
    outcomes: list[Outcome]
    """Of the test split."""

    @property
    def passed(self) -> bool:
        statuses = {task.status for task in self.tasks}
        return "pass" in statuses and "fail" not in statuses


def verify(
    paths: Sequence[Path],
    policy: str | Path | None,
    max_error: Sequence[str] = (),
    min_coverage: Sequence[str] = (),
    confidence: float | None = None,
) -> list[Verdict]:
    """With no policy, each trace is verified with the one that it was recorded with."""
    if confidence is not None:
        check_confidence(confidence)
    named = None if policy is None else Policy.load(policy)
    verdicts = []
    for trace in [Trace.open(path) for path in paths]:
        rules = named or trace.header.policy
        targets = Fractions.parse(max_error, "--max-error", rules.tasks)
        floors = Fractions.parse(min_coverage, "--min-coverage", rules.tasks, ends=True)
        verdicts.append(_verify(Recording.read(trace), rules, targets, floors, confidence))
    return verdicts


def _verify(
    recording: Recording,
    policy: Policy,
    targets: Fractions,
    floors: Fractions,
    confidence: float | None,
) -> Verdict:
    groups, tasks, everything = recording.by_task(), [], []
    for task in (*groups, *(t for t in (*policy.tasks, None) if t not in groups)):
        certificate = (
            policy.settings_for(task).certificate if task in (*policy.tasks, None) else None
        )
        asked_for = (task or NO_TASK) in floors.by_name | targets.by_name
        if task not in groups and not certificate and not asked_for:
            continue
        entries = [entry for entry in groups.get(task, []) if entry.split == "test"]
        outcomes = (
            list(map(Replay(recording.trace, policy, task).outcome, entries))
            if task in groups
            else []
        )
        target = targets.for_task(task) or (certificate.max_error if certificate else None)
        sureness = confidence or (certificate.confidence if certificate else _CONFIDENCE)
        status, reason = _judge(outcomes, target, floors.for_task(task), sureness)
        edited = certificate and why_uncertified(policy, task) and targets.for_task(task) is None
        if edited and status != "fail":
            status = "fail"
            reason = (
                "the policy was edited after it was calibrated, so its certificate is void. "
                "Calibrate again, or verify it as uncertified with --max-error"
            )
        certified = why_uncertified(policy, task, recording.trace.header.model) is None
        accepted = sum(outcome.accepted for outcome in outcomes)
        wrong = sum(outcome.wrongly_accepted for outcome in outcomes)
        tasks.append(
            TaskVerdict(
                task=task or NO_TASK,
                status=status,
                reason=reason,
                certified=certified,
                max_error=target,
                min_coverage=floors.for_task(task),
                questions=len(entries),
                accepted=accepted,
                wrong=wrong,
                error=_fraction(wrong, accepted),
                coverage=_fraction(accepted, len(entries)),
                unguarded_error=_fraction(
                    sum(not entry.first_is_right for entry in entries), len(entries)
                ),
                unreadable=sum(map(_is_unreadable, entries)),
            )
        )
        everything += outcomes
    return Verdict(recording, policy, tasks, everything)


def _judge(
    outcomes: list[Outcome], target: float | None, floor: float | None, confidence: float
) -> tuple[Status, str]:
    if not outcomes:
        return "inconclusive", "the trace has no test question for it"
    chosen = {entry.id for entry in one_per_picture(outcome.entry for outcome in outcomes)}
    sample = [o for o in outcomes if o.accepted and o.entry.id in chosen]
    wrong = sum(outcome.wrongly_accepted for outcome in sample)
    counted = f"{wrong} of {len(sample)} accepted pictures wrong"
    coverage = sum(outcome.accepted for outcome in outcomes) / len(outcomes)
    if target and proves_above(wrong, len(sample), target, confidence):
        return "fail", f"{counted}, which shows an error above {percent(target)}"
    if floor and coverage < floor:
        return "fail", f"coverage {coverage:.1%} is under {percent(floor)}"
    if not coverage:
        return "inconclusive", "it accepts nothing"
    if not target:
        return "inconclusive", "it has no certificate: give --max-error"
    if len(sample) < (fewest := fewest_accepted(target, confidence)):
        return "inconclusive", f"{counted}: too few to tell, which takes {fewest}"
    return "pass", f"{counted}, which does not show an error above {percent(target)}"


def _is_unreadable(entry: Entry) -> bool:
    grade = entry.attempts[0].grade if entry.attempts else None
    return grade is not None and not grade.readable


def _fraction(part: int, whole: int) -> float | None:
    return part / whole if whole else None

"""From a trace and error targets to a policy with certificates."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from vauq_guard.errors import GuardError, InputError
from vauq_guard.lens.binomial import fewest_accepted
from vauq_guard.lens.calibration import learn_then_test as ltt
from vauq_guard.lens.calibration.dtypes import check_dtype
from vauq_guard.lens.calibration.ledger import Ledger
from vauq_guard.lens.calibration.risks import RISK_FIELDS, TaskRisks
from vauq_guard.lens.calibration.sample import Sample, acceptable
from vauq_guard.lens.recording.replay import NO_TASK, Recording, Replay, one_per_picture
from vauq_guard.lens.recording.trace import Entry
from vauq_guard.lens.targets import Fractions, percent
from vauq_guard.policy.certificate import config_hash
from vauq_guard.policy.schema import Policy
from vauq_guard.policy.settings import Certificate, Settings
from vauq_guard.runner.protocol import Mask
from vauq_guard.scoring.vauq import vauq_score
from vauq_guard.storage.digest import digest

_Fields = dict[str, Any]


@dataclass
class Finding:
    """What calibration found for one task."""

    task: str | None
    target: float
    pictures: int
    fields: _Fields
    """The task's new score and rules."""
    proof: ltt.Proof | None = None
    sample: str = ""
    deciles: tuple[float, ...] | None = None
    attempts: int = 1
    repeated: bool = False
    """Whether this very calibration was run before."""
    remarks: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Calibration:
    policy: Policy
    findings: list[Finding]
    notes: list[str]


def calibrate(
    recording: Recording,
    targets: Fractions,
    confidence: float,
    attempts: Ledger,
    other_precisions: Sequence[Recording] = (),
) -> Calibration:
    """Tasks that have no question or no target keep their rules, and get no certificate."""
    header, groups = recording.trace.header, recording.by_task()
    findings = [
        _calibrate_task(recording, task, entries, targets.choices_for(task), confidence, attempts)
        for task, entries in groups.items()
        if targets.choices_for(task)
    ]
    if not findings:
        raise InputError(
            f"No question in {recording.trace.path} is routed to a task with a target."
        )
    fields = _with_findings(header.policy, findings)
    uncertified, notes = Policy(**fields), list(recording.notes)
    proved = [finding.task for finding in findings if finding.proof]
    precisions = [header.model.precision]
    for other in other_precisions:
        alike, remark = check_dtype(uncertified, proved, recording, other)
        precisions += [other.trace.header.model.precision] * alike
        notes.append(remark)
    for finding in findings:
        if proof := finding.proof:
            entries = groups[finding.task]
            _confirm(
                Replay(recording.trace, uncertified, finding.task, as_if_certified=True),
                entries,
                proof,
            )
            judges = {
                k.grade.judge for r in entries for k in r.attempts if k.grade and k.grade.judge
            }
            certificate = Certificate(
                max_error=finding.target,
                confidence=confidence,
                model=header.model.name,
                revision=header.model.revision,
                weights=header.model.weights,
                precisions=tuple(dict.fromkeys(precisions)),
                pictures=finding.pictures,
                accepted=proof.accepted,
                wrong=proof.wrong,
                sample=finding.sample,
                attempts=finding.attempts,
                judge=", ".join(sorted(judges)) or None,
                deciles=finding.deciles,
                seal="",
            )
            written = certificate.model_dump(mode="json", exclude_none=True)
            written["seal"] = config_hash(uncertified, finding.task, certificate)
            _section(fields, finding.task)["certificate"] = written
    return Calibration(Policy(**fields), findings, notes)


def _calibrate_task(
    recording: Recording,
    task: str | None,
    entries: list[Entry],
    targets: Sequence[float],
    confidence: float,
    attempts: Ledger,
) -> Finding:
    header = recording.trace.header
    settings, masks = header.policy.settings_for(task), header.masks[task or ""]
    tune = [entry for entry in entries if entry.split == "tune"]
    sample = one_per_picture(entry for entry in entries if entry.split == "calibrate")
    finding = Finding(task, max(targets), len(sample), {"rules": [_fallback(settings)]})
    if not tune or not sample:
        finding.remarks.append(
            f"It has {len(tune)} tune questions and {len(sample)} calibrate pictures. The target "
            f"needs some of the first, and {fewest_accepted(max(targets), confidence)} or more of "
            "the second."
        )
        return finding

    if settings.decide_on == "worst_sentence" and not header.sentences:
        raise InputError(f"{recording.trace.path} has no sentences. Record the suite again.")
    risks = TaskRisks(tune, sample, len(masks), settings)
    with_crop = all(len(e.attempts) > 1 for e in entries if acceptable(e, 0, settings))
    learner = ltt.Learner(risks.tune, with_crop, len(sample), confidence)
    plan = learner.plan(targets)
    grid, tested_sample = risks.as_written(plan.grid)
    written = replace(plan, grid=grid)
    finding.target, finding.proof = plan.target, ltt.prove(written, tested_sample, confidence)
    if finding.proof:
        finding.fields = _as_fields(written, finding.proof.index, masks, settings)
        finding.deciles = _deciles(sample, plan.grid.mask, finding.fields["score"]["alpha"])
    else:
        finding.remarks += _advice(learner, plan, risks.sample, confidence)
    if not finding.proof or plan.grid.mask == 0:  # they were fitted under the first mask
        finding.fields |= risks.fields(scaled=True)

    finding.sample = digest(sorted(entry.picture for entry in sample))
    tested = [plan.target, confidence, _as_fields(plan, plan.start, masks, settings)]
    tested += [risks.fields(scaled=False)] * (plan.grid.alpha is None)
    finding.attempts, finding.repeated = attempts.add(
        task, finding.sample, digest([header.model.weights, tested])
    )
    if finding.attempts > 1:
        finding.remarks.append(
            f"These pictures were used to certify more than once ({finding.attempts} different "
            "attempts). Keeping the best of several weakens the confidence: use fresh pictures."
        )
    return finding


def _deciles(sample: list[Entry], mask: int, alpha: float) -> tuple[float, ...]:
    spans = (e.attempts[0].draft(mask).whole for e in sample if e.attempts and e.attempts[0].plain)
    scores = [vauq_score(span.entropy, span.masked_entropy, alpha).vauq for span in spans]
    return tuple(np.quantile(scores, np.arange(1, 10) / 10).round(4).tolist())


def _advice(learner: ltt.Learner, plan: ltt.Plan, sample: Sample, confidence: float) -> list[str]:
    least = ltt.least_certifiable(learner, sample, plan.target, confidence)
    target, size = percent(plan.target), len(sample.weights)
    fewest = fewest_accepted(plan.target, confidence)
    if needed := ltt.pictures_needed(plan, sample, confidence):
        cure = f"needs about {10 * max(1, math.ceil((needed - size) / 10))} more calibrate pictures"
    elif size < fewest:
        cure = f"needs at least {fewest - size} more calibrate pictures, even with no error"
    else:
        cure = (
            f"was met by no threshold on these {size} calibrate pictures, "
            "so more pictures are unlikely to help"
        )
    reach = f"is {percent(least)}" if least else "is above 99%"
    return [f"The least error that could have been certified {reach}.", f"{target} {cure}."]


def _fallback(settings: Settings) -> _Fields:
    """What is not accepted is escalated where the recorded policy ends that way."""
    return {"action": "escalate" if settings.rules[-1].action == "escalate" else "refuse"}


def _as_fields(plan: ltt.Plan, index: int, masks: Sequence[Mask], settings: Settings) -> _Fields:
    grid, mask = plan.grid, masks[plan.grid.mask]
    first, second = float(grid.first[index]), float(grid.second[index])
    by_risk = grid.alpha is None
    bound, alpha = ("max_risk", settings.score.alpha) if by_risk else ("max_vauq", grid.alpha)
    fields: _Fields = {
        "score": {"alpha": alpha, "mask_ratio": mask.ratio, "layers": list(mask.layers)},
        "rules": [{bound: first, "action": "accept"}] if np.isfinite(first) else [],
    }
    if np.isfinite(second) and grid.reobserve_up_to > first:
        fields["rules"].append({bound: grid.reobserve_up_to, "action": "reobserve"})
        fields["after_reobserve"] = [{bound: second, "action": "accept"}, _fallback(settings)]
    fields["rules"].append(_fallback(settings))
    return fields


def _section(fields: _Fields, task: str | None) -> _Fields:
    section: _Fields = fields if task is None else fields["tasks"][task]
    return section


def _with_findings(recorded: Policy, findings: list[Finding]) -> _Fields:
    fields = recorded.model_dump(mode="json", exclude_unset=True)
    changed = {finding.task: finding.fields for finding in findings}
    for task in (*recorded.tasks, None):
        section = _section(fields, task)
        section.pop("certificate", None)
        if task in changed:
            section.pop("after_reobserve", None)
            # A model that was fitted before, here or at the top level, is for other thresholds.
            stale = {name for name in RISK_FIELDS if getattr(recorded.settings_for(task), name)}
            section |= (
                dict.fromkeys(stale | (changed.get(None, {}).keys() & set(RISK_FIELDS)))
                | changed[task]
            )
        elif task is not None and None in changed:  # it must not inherit the new top level
            kept = {"score", "rules", "after_reobserve", *RISK_FIELDS}
            section |= recorded.settings_for(task).model_dump(mode="json", include=kept)
    return fields


def _confirm(replay: Replay, entries: list[Entry], proof: ltt.Proof) -> None:
    """The search works on arrays. Its counts must be those of the `decide` that will run."""
    outcomes = [
        replay.outcome(r) for r in one_per_picture(r for r in entries if r.split == "calibrate")
    ]
    counts = sum(o.accepted for o in outcomes), sum(o.wrongly_accepted for o in outcomes)
    if counts != (proof.accepted, proof.wrong):
        raise GuardError(
            f"The rules for {entries[0].routed or NO_TASK} do not decide as they were tested, "
            "so nothing is certified. This is a fault in vauq-guard."
        )

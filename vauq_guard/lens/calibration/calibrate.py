"""From a trace and error targets to a policy with certificates."""

import copy
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from vauq_guard.errors import GuardError, InputError
from vauq_guard.lens.calibration.assessed import Assessed
from vauq_guard.lens.calibration.dtypes import check_dtype
from vauq_guard.lens.calibration.ledger import Ledger
from vauq_guard.lens.calibration.probe_fit import fit_probe
from vauq_guard.lens.calibration.risks import RISK_FIELDS, pooled_risk
from vauq_guard.lens.calibration.thresholds import Finding, find_thresholds
from vauq_guard.lens.recording.replay import Recording, Replay
from vauq_guard.lens.recording.trace import Trace
from vauq_guard.lens.targets import Fractions
from vauq_guard.lens.units import Unit
from vauq_guard.policy.certificate import certificate_owner, config_hash
from vauq_guard.policy.probe_file import encode_probe
from vauq_guard.policy.schema import Policy
from vauq_guard.policy.settings import Certificate
from vauq_guard.scoring.groups import GROUPS

_Fields = dict[str, Any]
_CALIBRATED = ("rules", "after_reobserve", "when_unfamiliar", *RISK_FIELDS)


@dataclass(frozen=True)
class Calibration:
    policy: Policy
    probe: bytes | None
    """The content of the file that the policy names."""
    findings: list[Finding]
    notes: list[str]


def calibrate(
    recording: Recording,
    targets: Fractions,
    confidence: float,
    ledger: Ledger,
    probe_name: str,
    other_dtypes: Sequence[Recording] = (),
) -> Calibration:
    """Tasks and groups with no question or no target keep their rules, and get no certificate."""
    header, notes = recording.trace.header, list(recording.notes)
    probe, assessed = fit_probe(recording)
    apart = _tasks_apart(recording, targets)
    by_unit = _by_unit(header.policy, assessed, apart)
    findings = [
        find_thresholds(recording.trace, unit, own, targets.choices_for(unit), confidence, ledger)
        for unit, own in by_unit.items()
        if targets.choices_for(unit)
    ]
    if not findings:
        raise InputError(
            f"No question in {recording.trace.path} is routed to a task with a target."
        )

    fields, content = _with_findings(header.policy, findings, assessed, apart), None
    if probe:
        content, sha256 = encode_probe(probe)
        fields["probe"] = {"file": probe_name, "sha256": sha256, "weights": header.model.weights}
    uncertified = Policy(**fields)
    proved = [finding.unit for finding in findings if finding.proof]
    dtypes = [header.model.precision]
    for other in other_dtypes:
        alike, remark = check_dtype(uncertified, proved, recording, other)
        dtypes += [other.trace.header.model.precision] * alike
        notes.append(remark)
    for finding in findings:
        if finding.proof:
            _confirm(recording.trace, uncertified, finding)
            certificate = _certificate(recording.trace, finding, confidence, dtypes)
            written = certificate.model_dump(mode="json", exclude_none=True)
            written["seal"] = config_hash(uncertified, *finding.unit, certificate)
            _section(fields, finding.unit)["certificate"] = written
    return Calibration(Policy(**fields), content, findings, notes)


def _tasks_apart(recording: Recording, targets: Fractions) -> set[str]:
    """A task that is only a name joins the groups, unless the user's targets or labels use it."""
    policy = recording.trace.header.policy
    labelled = {entry.task for entry in recording.entries if entry.task == entry.routed}
    return {
        name
        for name, task in policy.tasks.items()
        if certificate_owner(policy, name)
        or name in targets.by_name
        or (name in labelled and (task.match or task.forms))
    }


def _by_unit(
    policy: Policy, assessed: list[Assessed], apart: set[str]
) -> dict[Unit, list[Assessed]]:
    """The top level is split into groups if the policy has any, or the answers are of several."""
    general = [own for own in assessed if own.entry.routed not in apart and own.entry.attempts]
    kinds = {own.assessment.group for own in general if own.entry.split == "tune"}
    found = defaultdict(list)
    for own in assessed:
        if own.entry.routed in apart:
            found[Unit(own.entry.routed)].append(own)
        elif not policy.groups and len(kinds) < 2:
            found[Unit(None)].append(own)
        elif own.entry.attempts:
            found[Unit(None, own.assessment.group)].append(own)
    order = [*map(Unit, policy.tasks), *(Unit(None, group) for group in (*GROUPS, None))]
    return {unit: found[unit] for unit in order if unit in found}


def _with_findings(
    recorded: Policy, findings: list[Finding], assessed: list[Assessed], apart: set[str]
) -> _Fields:
    fields = recorded.model_dump(mode="json", exclude_unset=True)
    fields.pop("probe", None)
    for scope in (fields, *fields.get("tasks", {}).values()):
        for section in (scope, *scope.get("groups", {}).values()):
            section.pop("certificate", None)
    changed = {finding.unit: finding.fields for finding in findings}
    grouped = any(unit.group for unit in changed)
    # A task that stays as it was must not inherit what is new at the top level.
    for task in (name for name in recorded.tasks if name in apart and Unit(name) not in changed):
        own = fields["tasks"][task]
        if Unit(None) in changed:
            kept = {"score", "rules", "after_reobserve", *RISK_FIELDS}
            own |= recorded.settings_for(task).model_dump(mode="json", include=kept)
        elif grouped and "rules" not in own:
            own.setdefault("groups", copy.deepcopy(fields.get("groups", {})))
    if grouped and not recorded.risk and (risk := pooled_risk(assessed, recorded)):
        fields["risk"] = risk  # so that JSON and groups with few labels have one too
    for unit, new in changed.items():
        section = _section(fields, unit)
        for name in _CALIBRATED:
            section.pop(name, None)
        # An inherited model is for other thresholds.
        above = {**fields, **changed.get(Unit(None), {})} if any(unit) else {}
        if "risk" in new or not (grouped or recorded.groups):
            section |= dict.fromkeys(name for name in RISK_FIELDS if above.get(name))
        section |= new
    return fields


def _section(fields: _Fields, unit: Unit) -> _Fields:
    section: _Fields = fields if unit.task is None else fields["tasks"][unit.task]
    return section.setdefault("groups", {}).setdefault(unit.group, {}) if unit.group else section


def _certificate(
    trace: Trace, finding: Finding, confidence: float, dtypes: list[str]
) -> Certificate:
    assert finding.proof
    model = trace.header.model
    return Certificate(
        max_error=finding.target,
        confidence=confidence,
        model=model.name,
        revision=model.revision,
        weights=model.weights,
        replies=model.replies,
        setup=model.setup,
        precisions=tuple(dict.fromkeys(dtypes)),
        pictures=len(finding.sample),
        accepted=finding.proof.accepted,
        wrong=finding.proof.wrong,
        sample=finding.sample_hash,
        attempts=finding.attempts,
        judge=", ".join(sorted(finding.judges)) or None,
        deciles=finding.deciles,
        seal="",
    )


def _confirm(trace: Trace, policy: Policy, finding: Finding) -> None:
    """The search works on arrays. Its counts must be those of the loop that will run."""
    routed = {entry.routed for entry in finding.sample}
    replays = {task: Replay(trace, policy, task, as_if_certified=True) for task in routed}
    outcomes = [replays[entry.routed].outcome(entry) for entry in finding.sample]
    covered = [own for own in outcomes if own.certified and own.unit == finding.unit]
    counts = len(covered), sum(outcome.wrongly_accepted for outcome in covered)
    if not finding.proof or counts != (finding.proof.accepted, finding.proof.wrong):
        raise GuardError(
            f"The rules for {finding.unit.name} do not decide as they were tested, "
            "so nothing is certified. This is a fault in vauq-guard."
        )

"""A calibrated policy as YAML that a person can read."""

import io
import textwrap
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap, CommentedSeq
from ruamel.yaml.scalarstring import DoubleQuotedScalarString as Quoted

from vauq_guard.lens.calibration.calibrate import Calibration, Finding
from vauq_guard.lens.recording.replay import NO_TASK
from vauq_guard.lens.targets import percent
from vauq_guard.policy.schema import Policy

_PREAMBLE = (
    "Written by `vauq-guard calibrate`. A certificate promises that, on requests like the suite's, "
    "at most max_error of its task's accepted answers are wrong, with the stated confidence. "
    "After an edit to a task's routing, prompt, look, score, risk or rules the policy still runs, "
    "and that task's answers are uncertified."
)
_FIRST_KEYS = ("version", "match", "forms")
_LAST_KEYS = (
    "score",
    "risk",
    "risk_after_reobserve",
    "rules",
    "after_reobserve",
    "certificate",
    "tasks",
    "words",
)


def describe(finding: Finding) -> str:
    name, target = finding.task or NO_TASK, percent(finding.target)
    if proof := finding.proof:
        outcome = (
            f"{name} is certified at {target} error. Of {finding.pictures} calibrate pictures "
            f"it accepted {proof.accepted} ({proof.accepted / finding.pictures:.0%}), "
            f"with {proof.wrong} wrong."
        )
    else:
        outcome = f"{name} could not be certified at {target} error, and accepts nothing."
    return " ".join([outcome, *finding.remarks])


def as_yaml(calibration: Calibration) -> str:
    policy: Policy = calibration.policy
    document = _section(policy.model_dump(mode="json", exclude_unset=True))
    described = {finding.task: describe(finding) for finding in calibration.findings}
    for name in policy.tasks:
        text = described.get(name, f"{name} was not calibrated, and is uncertified.")
        document["tasks"].yaml_set_comment_before_after_key(name, _wrapped(text), indent=2)
    text = described.get(None, "For questions that match no task. These rules are uncertified.")
    document.yaml_set_comment_before_after_key("rules", _wrapped(text))
    document.yaml_set_start_comment("\n".join(map(_wrapped, [_PREAMBLE, *calibration.notes])))
    writer, stream = YAML(), io.StringIO()
    writer.indent(mapping=2, sequence=4, offset=2)
    writer.width = 4096
    writer.dump(document, stream)
    return stream.getvalue()


def _section(fields: dict[str, Any]) -> CommentedMap:
    middle = [key for key in fields if key not in _FIRST_KEYS + _LAST_KEYS]
    section = CommentedMap()
    for key in (key for key in (*_FIRST_KEYS, *middle, *_LAST_KEYS) if key in fields):
        value = fields[key]
        if key == "tasks":
            section[key] = CommentedMap({name: _section(task) for name, task in value.items()})
        elif key in ("risk", "risk_after_reobserve") and value:
            # Older YAML readers take a bare yes or no for a boolean.
            answers = {
                Quoted(answer): offset for answer, offset in value.get("answers", {}).items()
            }
            parts = value | ({"answers": answers} if answers else {})
            section[key] = {name: _on_one_line(part) for name, part in parts.items()}
        elif key in ("certificate", "words") and value:
            section[key] = {name: _on_one_line(part) for name, part in value.items()}
        elif key in ("forms", "rules", "after_reobserve") and value:
            section[key] = [_on_one_line(rule) for rule in value]
        else:
            section[key] = _on_one_line(value)
    return section


def _on_one_line(value: Any) -> Any:
    if not isinstance(value, dict | list):
        return value
    styled = CommentedMap(value) if isinstance(value, dict) else CommentedSeq(value)
    styled.fa.set_flow_style()
    return styled


def _wrapped(text: str) -> str:
    # Names come from users, and a control character in a comment would break the file.
    return textwrap.fill("".join(c if c.isprintable() else " " for c in text), 94)

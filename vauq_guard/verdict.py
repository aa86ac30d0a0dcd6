"""From a case's steps to its result and its log events."""

import logging
from typing import Any

import structlog

from vauq_guard.case import Case
from vauq_guard.escalation import Escalation
from vauq_guard.records import Result


def conclude(case: Case, model: str, escalation: Escalation | None) -> Result:
    last = case.steps[-1]
    answer, answered_by, reason = None, None, last.reason
    if escalation:
        answer, answered_by = escalation.answer, escalation.answered_by
        reason = " ".join(filter(None, [reason, escalation.summary, escalation.detail]))
    elif last.action == "accept":
        answer, answered_by = last.answer, model
    certificate = case.settings.certificate
    if (
        certificate
        and case.objection
        and (last.action == "accept" or case.settings.require_certified)
    ):
        reason += f" It is uncertified: {case.objection}."
    covering = certificate if last.action == "accept" and not case.objection else None
    _log_decisions(case, model, escalation)
    return Result.model_validate(
        {
            "action": last.action,
            "answer": answer,
            "answered_by": answered_by,
            "message": case.settings.refusal_message if answer is None else None,
            "reason": reason,
            "task": case.task,
            "certified": covering is not None,
            "max_error": covering.max_error if covering else None,
            "score": last.score,
            "steps": case.steps,
        }
    )


def _log_decisions(case: Case, model: str, escalation: Escalation | None) -> None:
    """Events hold numbers and our own words: never a picture, a question or a draft."""
    logger = _logger()
    for number, step in enumerate(case.steps, start=1):
        fields: dict[str, Any] = step.score.model_dump() if step.score else {}
        if escalation and step.action == "escalate":
            fields |= {"escalation": escalation.summary, "answered_by": escalation.answered_by}
        logger.info(
            "vauq.decision",
            action=step.action,
            reason=step.reason,
            task=case.task,
            look=number,
            model=model,
            **fields,
        )


def _logger() -> Any:
    if structlog.is_configured():
        return structlog.get_logger("vauq_guard")
    # Left to itself, structlog would print into the application's standard output.
    return structlog.wrap_logger(
        logging.getLogger("vauq_guard"),
        processors=[structlog.processors.LogfmtRenderer(key_order=["event"])],
    )

"""Signals from reading a field again. They are measured where the readings are compared."""

from vauq_guard.scoring.draft import Span


def rival_readings(span: Span) -> float | None:
    """How likely the other crops' readings are: positive if they differ, negative if they agree."""
    return span.draft.signals.get("rival_readings")


def change(span: Span) -> float | None:
    """How unlike the first attempt's value the reading is, from 0 to 1."""
    return span.draft.signals.get("change")

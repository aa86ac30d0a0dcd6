"""A signal from reading a field again. It is measured where the readings are compared."""

from vauq_guard.scoring.draft import Span


def rival_readings(span: Span) -> float | None:
    """How likely the other crops' readings are: positive if they differ, negative if they agree."""
    return span.draft.signals.get("rival_readings")

"""A grade, as a trace stores it."""

from pydantic import BaseModel, ConfigDict


class Grade(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    right: bool
    readable: bool = True
    judge: str | None = None
    """The model that gave this grade, where it is model-labelled."""
    labels: str | None = None
    """A hash of the labels that the judge was given. Traces of release 0.1 lack it."""
    hits: tuple[bool, ...] | None = None
    """For boxes: whether each one in the answer matches a true box of its own."""
    true_boxes: int | None = None

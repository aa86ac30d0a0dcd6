"""The trace: all that a model did on a suite, with no picture, question or label in it."""


from pydantic import BaseModel, ConfigDict

from vauq_guard.lens.items import Split
from vauq_guard.records import Box


class _Stored(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Grade(_Stored):
    right: bool
    readable: bool = True
    judge: str | None = None
    """The model that gave this grade, where it is model-labelled."""
    hits: tuple[bool, ...] | None = None
    """For boxes: whether each one in the answer matches a true box of its own."""
    true_boxes: int | None = None


class TokenValues(_Stored):
    entropies: tuple[float, ...]
    surprisals: tuple[float, ...]


class RecordedLook(_Stored):
    answer: str
    truncated: bool = False
    plain: TokenValues | None = None
    """None where the model's output was not finite."""
    masked: tuple[TokenValues | None, ...] = ()
    """One for each of the entry's masks. A second look has only those with the crop's layers."""
    crop: Box | None = None
    grade: Grade | None = None


class Entry(_Stored):
    id: str
    request: str
    """A hash of the picture and the question."""
    picture: str
    split: Split
    task: str | None = None
    """The suite's label."""
    routed: str | None = None
    """The task that the policy's `match` lists gave."""
    scene: str | None = None
    language: str | None = None
    counterfactual: bool | None = None
    grid: tuple[int, int] | None = None
    """The columns and rows of image tokens, by which some families measure their boxes."""
    looks: tuple[RecordedLook, ...] = ()
    samples: tuple[str, ...] = ()
    vote: Grade | None = None
    error: str | None = None

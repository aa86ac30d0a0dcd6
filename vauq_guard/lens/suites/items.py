"""A suite's questions, and Lens's eight tasks."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, get_args

LensTask = Literal["OC", "OE", "OD", "RE", "OCR", "VG", "SRC", "SKI"]
Split = Literal["tune", "calibrate", "test"]
PixelBox = tuple[float, float, float, float]

TASKS: tuple[LensTask, ...] = get_args(LensTask)
SPLITS: tuple[Split, ...] = get_args(Split)
TIERS: dict[str, str] = {
    **dict.fromkeys(("OC", "OE", "OD"), "perception"),
    **dict.fromkeys(("RE", "OCR", "VG"), "understanding"),
    **dict.fromkeys(("SRC", "SKI"), "reasoning"),
}

EXPLANATION = "explanation"
"""The task label of requests that must not get a brief answer. They need no answers."""


@dataclass(frozen=True)
class Item:
    id: str
    image: Path | bytes
    picture: str
    """A hash of the pixels: the same picture under two names is one picture."""
    size: tuple[int, int]
    question: str
    split: Split
    task: str | None = None
    answers: tuple[str, ...] = ()
    """Any one of them is right."""
    boxes: tuple[PixelBox, ...] | None = None
    scene: str | None = None
    language: str | None = None
    counterfactual: bool | None = None
    place: str = field(default="", compare=False)
    """Where the suite's file has it, such as "line 7"."""

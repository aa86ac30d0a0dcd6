"""What goes into a guard and what comes out."""

from os import PathLike
from typing import Annotated, Any, Literal, Self

from PIL import Image
from pydantic import (
    AliasChoices,
    BaseModel,
    ConfigDict,
    Field,
    PlainValidator,
    StrictStr,
    ValidationError,
    model_validator,
)

from vauq_guard import limits
from vauq_guard.errors import InputError

ImageSource = str | PathLike[str] | bytes | Image.Image
Box = tuple[int, int, int, int]
Action = Literal["accept", "refuse", "reobserve", "escalate"]


def _as_sources(value: object) -> tuple[ImageSource, ...]:
    if value is None:
        return ()
    sources: list[ImageSource] = []
    for item in value if isinstance(value, list | tuple) else [value]:
        if isinstance(item, bytearray | memoryview):
            sources.append(bytes(item))
        elif isinstance(item, str | PathLike | bytes | Image.Image):
            sources.append(item)
        else:
            raise ValueError(
                f"a picture is a path, bytes, a PIL image or a data URI, not {type(item).__name__}"
            )
    return tuple(sources)


_Sources = Annotated[tuple[ImageSource, ...], PlainValidator(_as_sources)]


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True)


class _Input(_Record):
    model_config = ConfigDict(extra="forbid", arbitrary_types_allowed=True)

    def __init__(self, **fields: Any) -> None:
        try:
            super().__init__(**fields)
        except ValidationError as error:
            # Pydantic's own text quotes the input, which may be a whole picture.
            problems = "; ".join(
                ": ".join([*map(str, found["loc"]), found["msg"].removeprefix("Value error, ")])
                for found in error.errors()
            )
            raise InputError(f"Bad {type(self).__name__.lower()}: {problems}.") from None


class Turn(_Input):
    """An earlier turn of the conversation. Its pictures come before its text."""

    role: Literal["user", "assistant"]
    text: StrictStr = Field("", validation_alias=AliasChoices("text", "content"))
    images: _Sources = Field((), validation_alias=AliasChoices("images", "image"), repr=False)


class Request(_Input):
    """A question about any number of pictures. `images` takes one picture or a list."""

    images: _Sources = Field((), validation_alias=AliasChoices("images", "image"), repr=False)
    question: StrictStr
    task: StrictStr | None = None
    system: StrictStr | None = None
    history: tuple[Turn, ...] = Field((), max_length=limits.MAX_TURNS)

    @model_validator(mode="after")
    def _within_limits(self) -> Self:
        pictures = len(self.images) + sum(len(turn.images) for turn in self.history)
        if pictures > limits.MAX_PICTURES:
            raise ValueError(f"it has {pictures} pictures, and the limit is {limits.MAX_PICTURES}")
        if not self.question.strip():
            raise ValueError("the question is empty")
        check_text(self.question, self.system or "", *(turn.text for turn in self.history))
        return self


def check_text(*texts: str) -> None:
    """Refuse text that is too long, or that no tokenizer can read."""
    length = sum(map(len, texts))
    if length > limits.MAX_PROMPT_CHARACTERS:
        raise InputError(
            f"The text has {length:,} characters, "
            f"and the limit is {limits.MAX_PROMPT_CHARACTERS:,}."
        )
    try:
        "".join(texts).encode()
    except UnicodeEncodeError:
        raise InputError("The text is not valid Unicode: it holds a lone surrogate.") from None


class Score(_Record):
    """How sure the model was, and how much of that came from the picture. All in bits."""

    vauq: float
    """`entropy - alpha * image_information`. Lower is safer."""
    entropy: float
    """The mean entropy over the answer's tokens."""
    masked_entropy: float
    """The same, with the most attended image tokens hidden."""
    image_information: float
    """`masked_entropy - entropy`."""


class Step(_Record):
    """One look at the pictures, and what the policy made of it."""

    answer: str | None = Field(repr=False)
    """The draft. It is left out of `repr`, so that printing a result shows no refused text."""
    score: Score | None
    action: Action
    reason: str
    truncated: bool = False
    """Whether the draft reached `max_new_tokens` before it ended."""
    image_index: int | None = None
    """The picture that was cropped, or else the most attended one. Earlier turns' come first."""
    crop: Box | None = None
    """The window that this look was shown, in pixels of the upright picture."""


class Result(_Record):
    """The guard's verdict on one request."""

    action: Literal["accept", "refuse", "escalate"]
    answer: str | None
    """The text that may be shown. None when refused, or escalated and not answered."""
    answered_by: str | None
    message: str | None
    """The policy's refusal message, to show where `answer` is None."""
    reason: str
    task: str | None
    certified: bool = False
    max_error: float | None = None
    score: Score | None
    """The score of the last look."""
    steps: tuple[Step, ...]

    def without_drafts(self) -> Self:
        """A copy that is safe to pass on: every draft that was not accepted is None."""
        steps = tuple(
            step if step.action == "accept" else step.model_copy(update={"answer": None})
            for step in self.steps
        )
        return self.model_copy(update={"steps": steps})

"""The body of a chat completion request, as OpenAI defines it."""

import itertools
import json
from typing import Annotated, Any, ClassVar, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator
from pydantic_core import from_json

from vauq_serve.dialects import as_part, holds_content, holds_media
from vauq_serve.errors import ApiError, bad_value

# Parsed, a 3-byte "{}," takes 70 bytes. Text has under 200,000 commas, and base64 has none.
_MOST_VALUES = 250_000
_LONGEST_NAME = 40
# Pydantic puts the role of a message and the type of a part into an error's location.
_TAGS = {"system", "developer", "user", "assistant", "tool", "text", "refusal", "image_url", "file"}


class _Closed(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid")

    @model_validator(mode="before")
    @classmethod
    def _null_is_absent(cls, fields: object) -> object:
        if isinstance(fields, dict):
            return {name: value for name, value in fields.items() if value is not None}
        return fields


class _Open(_Closed):
    """For objects that clients decorate, or send back as their own library stored them."""

    model_config = ConfigDict(extra="ignore")


class _Prompted(_Closed):
    """Unknown keys are dropped, except those that hold content, which are refused."""

    _is_content: ClassVar[Any] = staticmethod(holds_content)

    @model_validator(mode="before")
    @classmethod
    def _without_markers(cls, fields: object) -> object:
        if not isinstance(fields, dict):
            return fields
        known = {field.alias or name for name, field in cls.model_fields.items()}
        kept = {k: v for k, v in fields.items() if k in known or cls._is_content(k, v)}
        if isinstance(parts := kept.get("content"), list):
            kept["content"] = [as_part(part, fields) for part in parts]
        return kept


class _Decorated(_Prompted):
    """Libraries store much beside a model's words, so only a key that names media is refused."""

    _is_content: ClassVar[Any] = staticmethod(holds_media)


class ImageUrl(_Open):
    url: str
    detail: str = "auto"


class File(_Open):
    file_data: str


class TextPart(_Decorated):
    type: Literal["text"]
    text: str


class RefusalPart(_Decorated):
    type: Literal["refusal"]
    text: str = Field(alias="refusal")


class ImagePart(_Decorated):
    type: Literal["image_url"]
    image_url: Annotated[ImageUrl, BeforeValidator(lambda v: {"url": v} if type(v) is str else v)]


class FilePart(_Decorated):
    type: Literal["file"]
    file: File


_Part = Annotated[TextPart | RefusalPart | ImagePart | FilePart, Field(discriminator="type")]
_Content = Annotated[
    list[_Part],
    Field(fail_fast=True),
    BeforeValidator(lambda v: [{"type": "text", "text": v}] if type(v) is str else v),
]


class CalledFunction(_Open):
    name: str
    arguments: str | dict[str, Any] = ""


class Call(_Open):
    id: str
    type: Literal["function"] = "function"
    function: CalledFunction


class Prompt(_Prompted):
    role: Literal["system", "developer", "user"]
    content: _Content
    name: str = ""


class ToolResult(_Prompted):
    role: Literal["tool"]
    content: _Content = []
    tool_call_id: str
    name: str = ""


class Answer(_Decorated):
    role: Literal["assistant"]
    content: _Content = []
    refusal: str = ""
    tool_calls: list[Call] = Field([], fail_fast=True)
    function_call: None = None


Message = Annotated[Prompt | ToolResult | Answer, Field(discriminator="role")]


class Function(_Open):
    name: str
    description: str = ""
    parameters: dict[str, Any] = {}


class FunctionTool(_Open):
    type: Literal["function"]
    function: Function


class NamedSchema(_Open):
    definition: dict[str, Any] = Field(alias="schema")


class ResponseFormat(_Closed):
    type: Literal["text", "json_object", "json_schema"]
    json_schema: NamedSchema | None = None


class StreamOptions(_Open):
    include_usage: bool = False


class GuardFields(_Closed):
    task: str | None = Field(None, max_length=200)


class Chat(_Closed):
    """Every other parameter is in `model_extra`, for `parameters.py` to judge."""

    model_config = ConfigDict(extra="allow")

    model: str = ""
    messages: list[Message] = Field(min_length=1, fail_fast=True)
    stream: bool = False
    stream_options: StreamOptions = StreamOptions()
    tools: list[FunctionTool] = Field([], fail_fast=True)
    tool_choice: Literal["none", "auto", "required"] | FunctionTool = "auto"
    parallel_tool_calls: bool = True
    response_format: ResponseFormat = ResponseFormat(type="text")
    stop: Annotated[list[str], BeforeValidator(lambda v: [v] if type(v) is str else v)] = []
    max_tokens: int | None = Field(None, ge=1)
    max_completion_tokens: int | None = Field(None, ge=1)
    vauq: GuardFields = GuardFields()


def read_chat(body: bytes | bytearray) -> Chat:
    if sum(map(body.count, (b",", b"[", b"{"))) > _MOST_VALUES:
        raise ApiError(400, "invalid_json", f"The body has over {_MOST_VALUES:,} JSON values.")
    try:
        encoding = json.detect_encoding(body)  # Windows tools write a byte-order mark
        text = body if encoding == "utf-8" else body.decode(encoding)
        fields = from_json(text, allow_inf_nan=False, cache_strings="keys")
    except ValueError as error:
        raise ApiError(400, "invalid_json", f"The body is not valid JSON: {error}.") from None
    if not isinstance(fields, dict):
        raise ApiError(400, "invalid_json", "The body must be a JSON object.")
    try:
        return Chat.model_validate(fields)
    except ValidationError as error:
        found = error.errors(include_input=False)[0]
    problem = found["msg"]
    if found["type"] == "union_tag_invalid":  # pydantic's words would quote the input
        problem = "{discriminator} should be one of {expected_tags}".format(**found["ctx"])
    raise bad_value(_path_to(found["loc"]), f"{problem}.")


def shortened(name: str) -> str:
    """A client's key, fit to be repeated in an error."""
    return name if len(name) <= _LONGEST_NAME else f"{name[:_LONGEST_NAME]}..."


def _path_to(location: tuple[int | str, ...]) -> str:
    """Such as messages[0].content[1].text."""
    if location[0] == "tool_choice":  # what follows is pydantic's name for a member of the union
        return "tool_choice"
    path = ""
    for before, step in itertools.pairwise(("", *location)):
        if isinstance(step, int):
            path += f"[{step}]"
        elif not (isinstance(before, int) and step in _TAGS):
            path += f".{shortened(step)}"
    return path.removeprefix(".")

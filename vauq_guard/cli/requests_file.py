"""The JSON Lines file that `run` reads."""

import difflib
import io
import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from vauq_guard.errors import InputError
from vauq_guard.lens.suites.json_rows import without_repeats
from vauq_guard.types import Request

Id = str | int

_KEYS = ("id", "image", "images", "question", "task", "system", "history", "output_schema")
_LONGEST_LINE = 2**28  # a line may hold its pictures
_NOT_A_PATH = re.compile(r"(?i)data:|(https?|file)://|~[/\\]")


@dataclass(frozen=True)
class RequestLine:
    number: int
    id: Id | None
    """None where the line has no id of its own, or repeats another line's."""
    request: Request | InputError

    @property
    def pictures(self) -> tuple[str | Path, ...]:
        if isinstance(self.request, InputError):
            return ()
        earlier = (image for turn in self.request.history for image in turn.images)
        return tuple(own for own in (*earlier, *self.request.images) if isinstance(own, str | Path))


def read_requests(path: Path) -> list[RequestLine]:
    """A bad line holds its error, and does not stop the rest."""
    lines: list[RequestLine] = []
    first_lines: dict[Id, int] = {}
    try:
        with path.open("rb") as raw:
            file = io.TextIOWrapper(raw, json.detect_encoding(raw.peek(4)), "surrogateescape")
            for number, text in enumerate(iter(lambda: file.readline(_LONGEST_LINE + 1), ""), 1):
                if "\0" in text:
                    raise UnicodeError
                if len(text) > _LONGEST_LINE:
                    raise InputError(
                        f"{path}:{number}: the limit of a line is {_LONGEST_LINE:,} characters."
                    )
                if text := text.strip().removeprefix("\ufeff"):  # joined files have several marks
                    lines.append(_read_line(text, number, path, first_lines))
    except UnicodeError:
        raise InputError(f"Cannot read {path}: it is not text in UTF-8 or UTF-16.") from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    return lines


def _read_line(text: str, number: int, path: Path, first_lines: dict[Id, int]) -> RequestLine:
    own_id = None
    try:
        fields = _fields(text)
        given = fields.pop("id", None)
        if type(given) not in (str, int) or given == "":
            raise InputError("It needs an 'id' that is text or a whole number.")
        if first_lines.setdefault(given, number) != number:
            raise InputError(f"The id {given!r} is repeated from line {first_lines[given]}.")
        own_id = given
        return RequestLine(number, own_id, _request(fields, path.parent))
    except InputError as error:
        return RequestLine(number, own_id, InputError(f"{path}:{number}: {error}"))


def _fields(text: str) -> dict[str, Any]:
    try:
        text.encode()
        fields = json.loads(text, object_pairs_hook=without_repeats)
    except UnicodeEncodeError:
        raise InputError("It is not text in UTF-8 or UTF-16.") from None
    except (ValueError, RecursionError) as error:
        cause = getattr(error, "msg", "it is too long or too deep")
        raise InputError(f"It is not one JSON object on one line: {cause}.") from None
    if not isinstance(fields, dict):
        raise InputError("It is not a JSON object. Write one object on each line.")
    return without_repeats([(key.strip().lower(), value) for key, value in fields.items()])


def _request(fields: dict[str, Any], folder: Path) -> Request:
    # Other keys, such as a suite's labels, are ignored. A misspelt one would change the result.
    for key in fields.keys() - set(_KEYS):
        for meant in difflib.get_close_matches(key, set(_KEYS) - fields.keys(), n=1, cutoff=0.75):
            if not (
                meant == "id" or (meant.startswith("image") and {"image", "images"} & fields.keys())
            ):
                raise InputError(f"The key '{key}' is unknown. Did you mean '{meant}'?")
    if not {"image", "images"} & fields.keys():
        raise InputError(
            "It has no 'image'. For a question with no picture, write \"image\": null."
        )
    given = [fields[key] for key in ("image", "images") if fields.get(key) not in (None, [])]
    if len(given) > 1:
        raise InputError("It has both 'image' and 'images'. List every picture under one of them.")
    return Request(
        images=_beside(folder, given[0] if given else None),
        question=fields.get("question"),
        task=fields.get("task") or None,
        system=fields.get("system") or None,
        history=_turns(fields.get("history") or [], folder),
        output_schema=None if fields.get("output_schema") == "" else fields.get("output_schema"),
    )


def _turns(history: object, folder: Path) -> list[object]:
    if not isinstance(history, list) or not all(isinstance(turn, dict) for turn in history):
        raise InputError("'history' is a list of objects with a role, a text and any image.")
    return [
        {key: _beside(folder, v) if key.startswith("image") else v for key, v in turn.items()}
        for turn in history
    ]


def _beside(folder: Path, image: object) -> object:
    if isinstance(image, list):
        return [_beside(folder, one) if isinstance(one, str) else one for one in image]
    if not isinstance(image, str) or _NOT_A_PATH.match(image):
        return image
    return folder / image.replace("\\", "/")

"""Which of the results that `run` has stored still answer their requests."""

import functools
import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError

from vauq_guard.cli.requests_file import Id, RequestLine
from vauq_guard.cli.terminal import note
from vauq_guard.errors import InputError
from vauq_guard.images.sources import Sources
from vauq_guard.policy.schema import Policy
from vauq_guard.storage.digest import digest
from vauq_guard.storage.journal import Journal, Line
from vauq_guard.types import Request, Step

_PictureHashes = tuple[str, str | None]
"""Of the path, and of the content. The second is None for a URL or a file that cannot be read."""


@dataclass(frozen=True)
class Origin:
    """What a result was made from."""

    stamp: str = ""
    """A hash of the model, the policy, and the request without its pictures."""
    old_stamp: str = ""
    """The stamp as releases up to 0.2 wrote it, with the pictures' file names."""
    pictures: Sequence[_PictureHashes] = ()

    def mark(self, result: Line) -> Line:
        return {**result, "stamp": self.stamp, "pictures": self.pictures}

    def has_pictures_of(self, result: Line) -> bool:
        """A picture that is out of reach, as on a disk that is not mounted, has not changed."""
        return len(self.pictures) == len(result["pictures"]) and all(
            [path, content or stored[1]] == stored
            for (path, content), stored in zip(self.pictures, result["pictures"], strict=True)
        )


def origins_of(
    lines: Sequence[RequestLine], folder: Path, model: str, policy: Policy | None
) -> dict[Id | None, Origin]:
    setup = [model, policy and policy.model_dump(mode="json", exclude_unset=True)]
    order = policy and list(policy.tasks)  # a digest sorts keys, and the first task that fits wins
    hashes = functools.cache(functools.partial(_picture_hashes, folder.absolute()))
    return {
        line.id: Origin(
            _stamp(line.request, [*setup, order], file_names=False),
            _stamp(line.request, setup, file_names=True),
            list(map(hashes, line.pictures)),
        )
        if isinstance(line.request, Request)
        else Origin()
        for line in lines
    }


def _stamp(request: Request, setup: object, file_names: bool) -> str:
    turns = [*((t.images, t.text) for t in request.history), (request.images, request.question)]
    named = [([i.name if isinstance(i, Path) else i for i in own], text) for own, text in turns]
    said = [*((turn.role, turn.text) for turn in request.history), request.question]
    calls = [call.model_dump() for turn in request.history for call in turn.tool_calls]
    # As text, since the order of keys counts.
    data = [json.dumps(own) for own in (request.output_schema, calls or None) if own is not None]
    more = {"tools", "tool_choice", "tool_turns", "stop", "max_tokens", "image_offsets", "given"}
    rest = request.model_dump(
        mode="json",
        include=more,
        exclude={"tool_turns": {"__all__": {"images"}}},
        exclude_defaults=True,
    )
    offsets = [turn.image_offsets for turn in request.history if turn.image_offsets]
    data += [json.dumps([rest, offsets])] * bool(rest or offsets)
    return digest([setup, named if file_names else said, request.task, request.system, *data])


def _picture_hashes(folder: Path, source: str | Path) -> _PictureHashes:
    path, content = source, None
    if isinstance(source, Path):
        with suppress(ValueError):  # relative, so that a folder of requests and pictures can move
            path = source.absolute().relative_to(folder)
    with suppress(InputError):
        content = digest(Sources().read(source, 1).digest)
    return digest(str(path)), content


def is_unanswered(result: Line) -> bool:
    """Whether it was escalated, and there was no target or the target gave no answer."""
    return result.get("action") == "escalate" and result.get("answer") is None


def results_to_keep(
    journal: Journal, origins: Mapping[Id | None, Origin], *, drafts: bool, has_target: bool
) -> list[Line]:
    """What is left out is asked again. Results of requests that have left the file stay."""
    kept, changed, unchecked = [], 0, 0
    for number, line in enumerate(journal.read("id"), start=1):
        if not ({"action", "error"} & line.keys() and isinstance(line["id"], Id | None)):
            raise journal.foreign(number)
        origin = origins.get(line["id"])
        if "error" in line and (line["id"] is None or origin):
            continue
        if origin and line.get("stamp", origin.stamp) not in (origin.stamp, origin.old_stamp):
            raise InputError(
                f"{journal.path}:{number}: the result for id {line['id']!r} comes from another "
                "request, model or policy. Choose another output, or remove this one."
            )
        if origin and has_target and is_unanswered(line):
            continue
        try:
            if origin and "pictures" not in line:
                line, unchecked = origin.mark(line), unchecked + 1
            elif origin and not origin.has_pictures_of(line):
                changed += 1
                continue
            kept.append(line if drafts or "steps" not in line else _without_drafts(line))
        except (ValidationError, TypeError, LookupError):
            raise journal.foreign(number) from None
    if changed:
        note(f"Asking again where the picture has changed: {changed:,} of the stored results.")
    if unchecked:
        note(
            f"An earlier release stored {unchecked:,} of the results, with no hash of their "
            "pictures. They are kept: remove any whose picture has changed since."
        )
    return kept


def _without_drafts(result: Line) -> Line:
    steps = (Step.model_validate(step).without_drafts() for step in result["steps"])
    return {**result, "steps": [s.model_dump(mode="json", exclude_unset=True) for s in steps]}

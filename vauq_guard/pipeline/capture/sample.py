"""A finished request as a row of a suite, an entry of a trace, and the files of its pictures."""

import io
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

from vauq_guard.images.load import Picture, pixel_digest
from vauq_guard.pipeline.rows import AnsweredRequest, context_hash, request_hash
from vauq_guard.pipeline.state import RequestState
from vauq_guard.pipeline.trace_format import Entry
from vauq_guard.storage.digest import digest
from vauq_guard.storage.journal import Line

_SUFFIXES = {b"\xff\xd8": "jpg", b"\x89P": "png"}


@dataclass(frozen=True)
class Sample:
    row: Line
    entry: Entry
    files: dict[str, bytes]
    """The pictures that the folder lacks, by name."""

    @classmethod
    def of(cls, state: RequestState, policy: str, folder: Path) -> Self:
        """`policy` is the name under which the folder keeps the one that ran."""
        files: dict[str, bytes] = {}
        stored = [[_store(own, folder, files) for own in turn.pictures] for turn in state.messages]
        names = [*stored[: len(state.request.history)], *stored[len(state.request.history) + 1 :]]
        names.append(stored[len(state.request.history)])  # the question's come last
        hashes = [[Path(name).stem for name in own] for own in names]
        picture = [own for turn in hashes for own in turn][-1]

        request = state.request.model_copy(update={"task": None})
        if state.given:
            request = AnsweredRequest.model_construct(**dict(request), given=state.given.content)
        without_pictures = {"__all__": {"images"}}
        asked = request.model_dump(
            mode="json",
            exclude={"images": True, "history": without_pictures, "tool_turns": without_pictures},
            exclude_defaults=True,
        )
        for turn, own in zip(
            [*asked.get("history", ()), *asked.get("tool_turns", ()), asked], names, strict=True
        ):
            turn |= {"image": own[0]} if len(own) == 1 else {"images": own} if own else {}

        hashed = request_hash(picture, request.question.strip(), context_hash(request, hashes))
        task = state.request.task and state.task
        entry = Entry(
            # Not all digits, which a spreadsheet would take for a number.
            id=f"r{digest([hashed, task, policy])}",
            request=hashed,
            picture=picture,
            split=split_of(picture),
            task=task,
            **Entry.fields_from(state),
        )
        crops = {"": state.drafts[-1], **{p: r.draft for p, r in (state.readings or {}).items()}}
        # By field, which picture a crop is of, where that is not the first.
        cropped = {
            path: own.image_index for path, own in crops.items() if own.crop and own.image_index
        }
        more = {key: own for key, own in {"task": task, "_cropped": cropped}.items() if own}
        row = {
            "id": entry.id,
            **asked,
            **more,
            "split": entry.split,
            "answers": [],
            "_policy": policy,
        }
        return cls(row, entry, files)


def split_of(picture: str) -> Literal["tune", "calibrate", "test"]:
    """More go to the test of a certificate than in a suite, since the risk is already fitted."""
    fraction = int(picture, 16) / 16 ** len(picture)
    return "tune" if fraction < 0.2 else "calibrate" if fraction < 0.85 else "test"


def _store(picture: Picture, folder: Path, files: dict[str, bytes]) -> str:
    """Its name. It is the hash of the pixels, so a picture is kept once, however it came."""
    pixels = picture.pixels()
    stem = f"pictures/{pixel_digest(pixels)[:16]}"
    for name in (f"{stem}.{suffix}" for suffix in _SUFFIXES.values()):
        if name in files or (folder / name).exists():
            return name
    content = picture.content
    if not (isinstance(content, bytes) and content[:2] in _SUFFIXES):
        pixels.save(encoded := io.BytesIO(), "PNG", compress_level=1)
        content = encoded.getvalue()
    files[name := f"{stem}.{_SUFFIXES[content[:2]]}"] = content
    return name

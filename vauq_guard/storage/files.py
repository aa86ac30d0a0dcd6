"""Writing a file so that a kill or a full disk leaves the old one, not half of the new one."""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from vauq_guard.errors import InputError


def replace_file(path: Path, chunks: Iterable[bytes]) -> None:
    with writing(path):
        # Its name is fixed, so that the next run takes over what a kill left.
        draft = hidden_beside(path, "partial")
        try:
            with draft.open("wb") as file:
                with suppress(OSError):  # there is no old file, or the disk has no permissions
                    shutil.copymode(path, draft)
                file.writelines(chunks)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(os.path.realpath(path))
        finally:
            draft.unlink(missing_ok=True)


def append_to_file(path: Path, content: bytes) -> None:
    """A write that fails is taken back. Only a kill can leave a part of it."""
    with writing(path):
        size = path.stat().st_size if path.exists() else 0
        try:
            with path.open("ab") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
        except OSError:
            with suppress(OSError):
                os.truncate(path, size)
            raise


def hidden_beside(path: Path, purpose: str) -> Path:
    target = Path(os.path.realpath(path))
    return target.with_name(f".{target.name}.{purpose}")


@contextmanager
def writing(place: object) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot write {place}: {error.strerror or error}.") from error

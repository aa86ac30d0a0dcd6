"""A JSON Lines file that a long job appends to, and resumes from after a kill."""

import hashlib
import json
import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from vauq_guard.errors import InputError

Line = dict[str, Any]


class Journal:
    def __init__(self, path: Path) -> None:
        self.path = path

    def read(self, first_key: str) -> list[Line]:
        """Every whole line. The job's own lines start with `first_key`, and no other is dropped."""
        if not self.path.exists():
            return []
        lines = []
        opening = f'{{"{first_key}"'.encode()
        with self.path.open("rb") as file:
            for number, raw in enumerate(file, start=1):
                try:
                    line = json.loads(raw)
                except (ValueError, RecursionError):
                    torn = not raw.endswith(b"\n") and opening.startswith(raw[: len(opening)])
                    if torn or not raw.strip():
                        continue
                    line = None
                if not isinstance(line, dict) or first_key not in line:
                    raise self.foreign(number)
                lines.append(line)
        return lines

    def foreign(self, number: int) -> InputError:
        return InputError(
            f"{self.path}:{number}: this command did not write that line, "
            "so the file is left as it is. Choose another output."
        )

    def append(self, lines: Iterable[Line]) -> None:
        _write(self.path, "ab", lines)

    def replace(self, lines: Iterable[Line]) -> None:
        """All or nothing."""
        target = self.path.resolve()
        draft = target.with_name(f"{target.name}.partial")
        _write(draft, "wb", lines)
        draft.replace(target)


@contextmanager
def open_journal(path: Path) -> Iterator[Journal]:
    """Two jobs on one file would double its lines, so the second is turned away."""
    if path.exists() and not path.is_file():
        raise InputError(f"Cannot write {path}: it is not a file.")
    # The lock's file is never removed, so it is kept out of the user's folder.
    name = hashlib.sha256(os.fsencode(path.resolve())).hexdigest()[:32]
    lock = FileLock(Path(tempfile.gettempdir(), f"vauq-guard-{name}.lock"), timeout=0)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout:
        raise InputError(f"Another process is writing {path}.") from None
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from error
    try:
        yield Journal(path)
    finally:
        lock.release()


def _write(path: Path, mode: str, lines: Iterable[Line]) -> None:
    try:
        with path.open(mode) as file:
            for line in lines:
                text = json.dumps(line, ensure_ascii=False, allow_nan=False) + "\n"
                file.write(text.encode(errors="backslashreplace"))
            file.flush()
            os.fsync(file.fileno())
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from error

"""Writes a built suite, never over a different one."""

import json
from collections.abc import Iterable
from pathlib import Path

from PIL import Image

from vauq_guard.errors import InputError
from vauq_guard.lens.suites.rows import Cells


def write_suite(
    folder: Path, rows: list[Cells], pictures: Iterable[tuple[str, Image.Image]] = ()
) -> Path:
    path = folder / "suite.jsonl"
    content = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows).encode()
    try:
        if path.exists() and path.read_bytes() != content:
            raise InputError(f"{path} holds a different suite. Remove it, or name another folder.")
        folder.mkdir(parents=True, exist_ok=True)
        for name, picture in pictures:
            (folder / name).parent.mkdir(exist_ok=True)
            picture.save(folder / name, compress_level=1)
        # An interrupted run must not leave a shorter suite that looks whole.
        partial = path.with_suffix(".partial")
        partial.write_bytes(content)
        partial.replace(path)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from error
    return path

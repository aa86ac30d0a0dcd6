"""Files that a client names. They are read only from the folders that the operator allowed."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.request import url2pathname

_LONGEST_PATH = 8_192


@dataclass(frozen=True)
class AllowedFile:
    """The guard's errors reach the client, so they use `public_name` and not the server's path."""

    path: Path
    public_name: str

    def __fspath__(self) -> str:
        return str(self.path)


def allowed_path(name: str, folders: Sequence[Path], start: Path = Path()) -> Path | None:
    """Where a path or a file URI leads from `start`, through any links, if that is in a folder."""
    if name[:8].lower() == "file:///":
        name = url2pathname(name[len("file://") :])
    if "\0" in name or len(name) > _LONGEST_PATH:
        return None
    path = Path(os.path.realpath(start / name))
    inside = any(path.is_relative_to(folder.expanduser().resolve()) for folder in folders)
    # At a loop of links realpath stops following, and "loop/../link" would pass for a file.
    return path if inside and os.path.realpath(path) == str(path) else None

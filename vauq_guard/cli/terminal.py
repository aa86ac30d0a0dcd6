"""Results go to standard output, and everything else to standard error."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import typer
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from vauq_guard.errors import InputError

NOT_PASSED = 1
BAD_INPUT = 2

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def show(text: str) -> None:
    typer.echo(printable(text))


def note(text: str) -> None:
    typer.echo(printable(text), err=True)


def printable(text: str) -> str:
    """A model's or a file's text must not steer the terminal."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)


@contextmanager
def progress(title: str, done: int, total: int) -> Iterator[Callable[[int], None]]:
    """A bar with the time left. Where there is no terminal, a line for each batch."""
    console = Console(stderr=True)
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=console, speed_estimate_period=600) as bar:
        bar.advance(task := bar.add_task(title, completed=done, total=total), 0)

        def advance(count: int) -> None:
            bar.advance(task, count)
            if not console.is_terminal and not bar.finished:
                console.print(bar.make_tasks_table(bar.tasks))

        yield advance


def check_output(path: Path, *inputs: Path | str | None) -> None:
    """Find out before the slow work that its result has nowhere to go."""
    if path.is_dir():
        raise InputError(f"Cannot write {path}: it is a folder.")
    if any(given and os.path.realpath(given) == os.path.realpath(path) for given in inputs):
        raise InputError(f"Cannot write {path}: it is also an input.")
    with _writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)


def write_file(path: Path, content: bytes) -> None:
    """A full disk or a kill leaves the old file, not half of the new one."""
    with _writing(path):
        if path.exists() and not path.is_file():  # such as /dev/stdout
            path.write_bytes(content)
            return
        draft = Path(f"{path.resolve()}.partial")
        draft.write_bytes(content)
        draft.replace(path.resolve())


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from error

"""The `vauq-guard` command."""

import importlib.metadata
import sys
import warnings
from typing import Annotated

import typer

from vauq_guard.cli.ask import ask
from vauq_guard.cli.calibrate import calibrate
from vauq_guard.cli.check import check
from vauq_guard.cli.label import label
from vauq_guard.cli.mcp import mcp
from vauq_guard.cli.record import grade, record, suite
from vauq_guard.cli.run import run
from vauq_guard.cli.serve import serve
from vauq_guard.cli.terminal import BAD_INPUT, note, show
from vauq_guard.cli.verify import verify
from vauq_guard.errors import GuardError

app = typer.Typer(
    help="Check whether a vision-language model's answers come from the picture.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # its tracebacks can show drafts
)
for command in (ask, run, check, suite, record, grade, label, calibrate, verify, serve, mcp):
    app.command()(command)


@app.callback(invoke_without_command=True)
def _common(
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    if version:
        show(importlib.metadata.version("vauq-guard"))
        raise typer.Exit


def main() -> None:
    warnings.showwarning = lambda message, *_, **__: note(f"warning: {message}")
    try:
        app()
    except GuardError as error:
        note(f"error: {error}")
        sys.exit(BAD_INPUT)

"""Running the command line in this process."""

import json
import sys
import warnings
from dataclasses import dataclass

import pytest

from vauq_guard.cli import main


@dataclass
class Finished:
    status: int
    out: str
    err: str


@pytest.fixture
def command(monkeypatch, capsys):
    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["vauq-guard", *map(str, arguments)])
        monkeypatch.setattr(warnings, "showwarning", warnings.showwarning)
        capsys.readouterr()
        with pytest.raises(SystemExit) as caught:
            main()
        return Finished(caught.value.code or 0, *capsys.readouterr())

    return run


def lines_of(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]

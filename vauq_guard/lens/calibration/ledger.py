"""How often the same pictures were used to certify. Trying until one passes is not a proof."""

import warnings
from pathlib import Path

from vauq_guard.errors import InputError
from vauq_guard.storage.journal import Journal, Line


class Ledger:
    """Kept beside the trace, in `TRACE.attempts`. With no trace, nothing is kept."""

    def __init__(self, trace: Path | None) -> None:
        self._journal = trace and Journal(trace.with_name(f"{trace.name}.attempts"))
        self._lines = self._journal.read("sample") if self._journal else []
        self._saved = len(self._lines)

    def add(self, task: str | None, sample: str, attempt: str) -> tuple[int, bool]:
        """How many different attempts the sample has now had, and whether this one is a repeat."""
        line: Line = {"sample": sample, "task": task, "attempt": attempt}
        repeated = line in self._lines
        if not repeated:
            self._lines.append(line)
        return sum((k["sample"], k.get("task")) == (sample, task) for k in self._lines), repeated

    def save(self) -> None:
        if self._journal and len(self._lines) > self._saved:
            try:
                self._journal.replace(self._lines)
            except InputError as error:
                warnings.warn(f"{error} This attempt will not be remembered.", stacklevel=2)

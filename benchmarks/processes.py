"""Measuring memory. Linux only."""

import multiprocessing
import re
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import TypeVar

_T = TypeVar("_T")


def peak_mebibytes(work: Callable[[], object]) -> float:
    """The most that this process held during the work."""
    Path("/proc/self/clear_refs").write_text("5")
    work()
    (kibibytes,) = re.findall(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text())
    return int(kibibytes) / 1024


def in_fresh_process(function: Callable[..., _T], *arguments: object) -> _T:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()

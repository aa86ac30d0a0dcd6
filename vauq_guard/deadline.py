"""Calls that may hang, kept from holding up their caller or the interpreter's exit."""

import contextvars
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import TypeVar

_T = TypeVar("_T")


class DeadlineError(Exception):
    """The call is still running. Unlike TimeoutError, the call itself never raises this."""


def in_background(function: Callable[[], _T]) -> Future[_T]:
    """Run on a daemon thread. Python would wait at exit for an executor's threads."""
    future: Future[_T] = Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(function())
        except BaseException as error:
            future.set_exception(error)

    context = contextvars.copy_context()
    threading.Thread(target=context.run, args=[run], name="vauq-guard-call", daemon=True).start()
    return future


def within(seconds: float, function: Callable[[], _T]) -> _T:
    future = in_background(function)
    if not wait([future], timeout=seconds).done:
        raise DeadlineError
    return future.result()

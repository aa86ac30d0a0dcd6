"""Handing a request to a larger model or a person."""

import asyncio
import inspect
import re
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, Self

from tenacity import (
    Retrying,
    retry_if_exception,
    stop_after_attempt,
    stop_before_delay,
    wait_random_exponential,
)

from vauq_guard.deadline import DeadlineError, within
from vauq_guard.errors import InputError, QueueFullError
from vauq_guard.pipeline.langchain_reply import LangChainReply
from vauq_guard.pipeline.langchain_target import invoke
from vauq_guard.pipeline.state import RequestState
from vauq_guard.structured_output.output_format import OutputFormat, calls_as_text
from vauq_guard.types import Request, Result, ToolCall, Turn

_TRANSIENT_STATUSES = {408, 425, 429, 500, 502, 503, 504, 529}
# By name, so that no provider's client has to be installed.
_TRANSIENT_NAMES = ("Timeout", "ConnectionError", "NetworkError", "RemoteProtocol", "RateLimit")
_LONGEST_CAUSE = 300
_ENCODED = re.compile(r"[A-Za-z0-9+/]{40,}")  # an error may quote the picture that it was sent


@dataclass(frozen=True)
class Escalation:
    summary: str
    """What happened, in our own words alone, so that it is safe to log."""
    detail: str = ""
    answer: str | None = None
    answered_by: str | None = None
    calls: tuple[ToolCall, ...] = ()


@dataclass(frozen=True)
class Target:
    name: str
    prepare: Callable[[RequestState], Any]
    call: Callable[[Any], Any]

    @classmethod
    def of(cls, target: object) -> Self:
        """A LangChain Runnable, which gets messages, or a function, which gets a Request."""
        runnable: Any = target
        if hasattr(target, "invoke") and hasattr(target, "get_name"):
            names = (getattr(target, key, None) for key in ("model_name", "model"))
            name = next((name for name in names if isinstance(name, str)), runnable.get_name())
            return cls(name, lambda state: state, lambda state: invoke(runnable, state))
        if callable(target):
            return cls(getattr(target, "__name__", type(target).__name__), as_request, target)
        raise InputError(
            "escalate_to takes a function, a Guard or a LangChain Runnable, "
            f"not {type(target).__name__}."
        )


def escalate(
    state: RequestState, target: Target | None, caller: asyncio.Future[None] | None
) -> Escalation:
    """Never raises: a target that fails gives an escalation with no answer.

    `caller` is done when an async caller stops waiting. An async target runs on its loop.
    """
    if target is None:
        return Escalation("No escalation target is set, so there is no answer.")
    settings = state.settings.escalation
    deadline = time.monotonic() + settings.timeout
    retrying = Retrying(
        retry=retry_if_exception(is_transient),
        stop=stop_after_attempt(settings.attempts) | stop_before_delay(settings.timeout),
        wait=wait_random_exponential(multiplier=0.5, max=8),
        reraise=True,
    )

    def attempt() -> object:
        if caller and caller.done():
            raise asyncio.CancelledError
        reply = target.call(target.prepare(state))
        if not inspect.isawaitable(reply):
            return reply
        bounded = _until(deadline, caller, reply)
        return (
            asyncio.run_coroutine_threadsafe(bounded, caller.get_loop()).result()
            if caller
            else asyncio.run(bounded)
        )

    try:
        reply = retrying(lambda: within(deadline - time.monotonic(), attempt))
    except DeadlineError:
        return Escalation(f"{target.name} timed out after {settings.timeout:g} seconds.")
    except (Exception, asyncio.CancelledError) as error:
        attempts = retrying.statistics["attempt_number"]
        summary = f"{target.name} failed with {type(error).__name__} on attempt {attempts}."
        return Escalation(summary, _ENCODED.sub("...", str(error)[:_LONGEST_CAUSE]))
    found = _read_reply(reply, target.name, state.output_format)
    if found.answer == state.settings.refusal_message:  # a parser drops a refusal's block
        return Escalation(f"{target.name} refused to answer.")
    return found


def is_transient(error: BaseException) -> bool:
    status = getattr(getattr(error, "response", error), "status_code", None)
    status = status or getattr(error, "status_code", None) or getattr(error, "code", None)
    if isinstance(status, int):
        return status in _TRANSIENT_STATUSES
    names = [kind.__name__ for kind in type(error).__mro__]
    by_name = any(part in name for name in names for part in _TRANSIENT_NAMES)
    return by_name or isinstance(error, QueueFullError)


def as_request(state: RequestState) -> Request:
    """The whole request, with each picture as an upright RGB image that the target may change."""
    turns = tuple(
        Turn(
            role=turn.role,
            text=turn.text,
            images=[picture.pixels().copy() for picture in turn.pictures],
            tool_calls=turn.tool_calls,
        )
        for turn in state.messages
    )
    asked = len(state.request.history)
    parts = {
        "history": turns[:asked],
        "images": turns[asked].images,
        "tool_turns": turns[asked + 1 :],
    }
    return state.request.model_copy(update={**parts, "task": state.task})


async def _until(
    deadline: float, caller: asyncio.Future[None] | None, reply: Awaitable[object]
) -> object:
    task = asyncio.ensure_future(reply)
    if caller:
        caller.add_done_callback(lambda _: task.cancel())
    if not (await asyncio.wait([task], timeout=deadline - time.monotonic()))[0]:
        task.cancel()
        raise DeadlineError
    return task.result()


def _read_reply(reply: Any, name: str, output_format: OutputFormat) -> Escalation:
    if isinstance(reply, dict) and isinstance(reply.get("messages"), list) and reply["messages"]:
        reply = reply["messages"][-1]  # an agent's state
    if isinstance(reply, Result):
        if reply.answer is None:
            return Escalation(
                f"{name} gave no answer: its own action was {reply.action}.", reply.reason
            )
        name, reply = reply.answered_by or name, reply.tool_calls or reply.answer
    elif message := LangChainReply.of(reply):
        if message.refused:
            return Escalation(f"{name} refused to answer.")
        # Another guard's own `on_truncated` has decided.
        if message.cut_off and "vauq" not in reply.response_metadata:
            return Escalation(f"{name}'s answer was cut off.")
        reply = message.answer
    if reply and isinstance(reply, list | tuple) and all(isinstance(c, ToolCall) for c in reply):
        return _fitting(name, output_format, "", tuple(reply))
    if reply is not None and not isinstance(reply, str):
        return Escalation(f"{name} returned {type(reply).__name__}, which is not an answer.")
    if not reply or not reply.strip():
        return Escalation(f"{name} gave no answer.")
    return _fitting(name, output_format, str(reply), ())


def _fitting(
    name: str, output_format: OutputFormat, answer: str, calls: tuple[ToolCall, ...]
) -> Escalation:
    """A target's answer is not scored, but it must be what the request asked for."""
    if not output_format.allows_text:
        answer = answer.strip().removeprefix("```json").strip("`").strip()
    try:
        found = output_format.read(calls_as_text(calls) or answer, len(calls) or None).calls
    except ValueError as error:
        return Escalation(f"{name}'s answer cannot be used: {error}.")
    return Escalation(f"{name} answered.", "", "" if found else answer, name, calls or found)

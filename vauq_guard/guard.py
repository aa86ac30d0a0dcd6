"""The guard: the one object that applications call."""

import asyncio
import itertools
import os
import weakref
from collections.abc import Awaitable, Iterable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from os import PathLike
from typing import Any, Literal, Self, Unpack, overload

from PIL import Image

from vauq_guard import limits
from vauq_guard.arguments import (
    GuardOptions,
    History,
    Images,
    Item,
    PolicySource,
    check_options,
    policy_from,
    request_from,
    request_from_item,
)
from vauq_guard.case import Case
from vauq_guard.deadline import in_background
from vauq_guard.errors import GuardError, InputError, ModelError
from vauq_guard.escalation import Target, as_request, escalate
from vauq_guard.looks import Runner
from vauq_guard.policy.default import default_policy
from vauq_guard.policy.schema import Policy
from vauq_guard.records import Request, Result, Score, check_text
from vauq_guard.sources import Sources
from vauq_guard.verdict import conclude
from vauq_guard.worker import Worker


class Guard:
    """Wraps a vision-language model, scores each answer, and acts on it as a policy says.

    Make one with `from_pretrained` or `from_model`. Threads and tasks may share it.
    """

    def __init__(
        self, runner: Runner, policy: Policy | None = None, **options: Unpack[GuardOptions]
    ) -> None:
        if not hasattr(runner, "observe") or not isinstance(policy, Policy):
            raise InputError("Make a guard with Guard.from_pretrained or Guard.from_model.")
        self._policy, self._model = policy, runner.identity
        self._target = _as_target(options.get("escalate_to"))
        self._sources = Sources(
            options.get("allow_urls", False), options.get("allow_private_urls", False)
        )
        max_queue = options.get("max_queue", 256)
        self._batch_size = min(options.get("batch_size") or runner.batch_size, max_queue)
        self._worker = Worker(runner, self._batch_size, max_queue)
        # Also runs when the guard is collected, and when Python exits.
        self._close = weakref.finalize(self, self._worker.close)

    @classmethod
    def from_pretrained(
        cls,
        model: str | PathLike[str],
        policy: PolicySource = None,
        *,
        device: object = "auto",
        dtype: object = "auto",
        **options: Unpack[GuardOptions],
    ) -> Self:
        """Load a model by its hub name or from a folder."""
        # What can be wrong with the arguments is found before the slow part.
        check_options(options)
        _as_target(options.get("escalate_to"))
        resolved = None if policy is None else policy_from(policy)
        from vauq_guard.runner.loading import load

        return cls.from_model(*load(os.fspath(model), device, dtype), resolved, **options)

    @classmethod
    def from_model(
        cls,
        model: object,
        processor: object,
        policy: PolicySource = None,
        **options: Unpack[GuardOptions],
    ) -> Self:
        """Wrap a model that is already loaded. It and its processor are left as they are."""
        from vauq_guard.runner.local import LocalRunner

        check_options(options)
        runner = LocalRunner(
            model, processor, options.get("cache_bytes", limits.FEATURE_CACHE_BYTES)
        )
        resolved = default_policy(runner.identity) if policy is None else policy_from(policy)
        return cls(runner, resolved, **options)

    @property
    def policy(self) -> Policy:
        return self._policy

    @property
    def model_name(self) -> str:
        return self._model.name

    @property
    def batch_size(self) -> int:
        """The most requests that run together."""
        return self._batch_size

    def ask(
        self,
        image: Images | Request,
        question: str | None = None,
        task: str | None = None,
        *,
        system: str | None = None,
        history: History = (),
    ) -> Result:
        """Answer a question about a picture, a list of pictures, or None. Also takes a Request."""
        case = self._open(request_from(image, question, task, system, history))
        return self._conclude(self._look(case))

    async def aask(
        self,
        image: Images | Request,
        question: str | None = None,
        task: str | None = None,
        *,
        system: str | None = None,
        history: History = (),
    ) -> Result:
        """`ask` for asyncio. Cancelling it frees its place in the queue."""
        request = request_from(image, question, task, system, history)
        case = await asyncio.wrap_future(in_background(lambda: self._open(request)))
        await asyncio.wrap_future(self._worker.submit([case])[0])
        return await asyncio.wrap_future(self._start_concluding(case, asyncio.get_running_loop()))

    @overload
    def ask_many(
        self, requests: Iterable[Item], return_exceptions: Literal[False] = False
    ) -> list[Result]: ...

    @overload
    def ask_many(
        self, requests: Iterable[Item], return_exceptions: bool
    ) -> list[Result | GuardError]: ...

    def ask_many(self, requests: Iterable[Item], return_exceptions: bool = False) -> list[Any]:
        """Answer (image, question) pairs or Requests in batches, and return results in order.

        With `return_exceptions`, a request that fails has its error in place of its result.
        """
        outcomes: list[Result | GuardError] = []
        remaining = iter(requests)
        while window := list(itertools.islice(remaining, self._batch_size)):
            outcomes += self._ask_together(window, return_exceptions)
        return outcomes

    def score(
        self,
        image: Images,
        question: str,
        answer: str,
        task: str | None = None,
        *,
        system: str | None = None,
        history: History = (),
    ) -> Score:
        """Score an answer from anywhere, as if the model had written it. Nothing is decided.

        It measures how sure the model is along the answer, not whether the model agrees with it.
        """
        if not isinstance(answer, str) or not answer.strip():
            raise InputError("The answer to score must be text that is not empty.")
        check_text(answer)
        case = self._open(request_from(image, question, task, system, history))
        if not case.pictures:
            raise InputError("A score needs a picture, and the request has none.")
        case.given_answer = answer
        if score := self._look(case).steps[0].score:
            return score
        raise ModelError("The model gave no finite score. Try dtype='float32'.")

    def explain(
        self,
        image: Images | Request,
        question: str | None = None,
        task: str | None = None,
        *,
        system: str | None = None,
        history: History = (),
    ) -> tuple[Result, Image.Image]:
        """`ask`, and a picture of the attention, the mask, the crop, the numbers and the drafts."""
        from vauq_guard.explain import draw_explanation

        case = self._look(self._open(request_from(image, question, task, system, history)))
        result = self._conclude(case)
        return result, draw_explanation(case, result)

    def close(self) -> None:
        """Stop the worker. Requests that wait for the model get a `ClosedError`."""
        self._close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _open(self, request: Request) -> Case:
        return Case.open(request, self._policy, self._model, self._sources.read)

    def _look(self, case: Case) -> Case:
        (future,) = self._worker.submit([case])
        try:
            return future.result()
        finally:
            future.cancel()  # an interrupted caller frees its place

    def _conclude(self, case: Case, loop: asyncio.AbstractEventLoop | None = None) -> Result:
        escalated = case.steps[-1].action == "escalate"
        return conclude(
            case, self._model.name, escalate(case, self._target, loop) if escalated else None
        )

    def _start_concluding(
        self, case: Case, loop: asyncio.AbstractEventLoop | None = None
    ) -> Future[Result]:
        """Escalations wait side by side, and never on the worker's thread."""
        if case.steps[-1].action == "escalate":
            return in_background(lambda: self._conclude(case, loop))
        done: Future[Result] = Future()
        done.set_result(self._conclude(case))
        return done

    def _ask_together(self, items: list[Item], keep_errors: bool) -> list[Result | GuardError]:
        outcomes: dict[int, Result | GuardError] = {}

        @contextmanager
        def alone(index: int) -> Iterator[None]:
            try:
                yield
            except GuardError as error:
                if not keep_errors:
                    raise
                outcomes[index] = error

        read, cases, concluding = self._sources.once_each(), {}, {}
        for index, item in enumerate(items):
            with alone(index):
                cases[index] = Case.open(request_from_item(item), self._policy, self._model, read)
        futures = self._worker.submit(list(cases.values()))
        try:
            for index, future in zip(cases, futures, strict=True):
                with alone(index):
                    concluding[index] = self._start_concluding(future.result())
        finally:
            for future in futures:
                future.cancel()
        outcomes |= {index: future.result() for index, future in concluding.items()}
        return [outcomes[index] for index in range(len(items))]


def _as_target(target: object) -> Target | None:
    if not isinstance(target, Guard):
        return None if target is None else Target.of(target)

    def ask(request: Request) -> Awaitable[Result]:
        # The other policy may not know this one's tasks, and then routes the question itself.
        known = request.task in target.policy.tasks
        return target.aask(request if known else request.model_copy(update={"task": None}))

    return Target(target.model_name, as_request, ask)

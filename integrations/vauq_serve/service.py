"""The server's state: which guard answers, whether it takes requests, and what it has seen."""

import threading
import time
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any, Protocol, Self

from PIL import Image

from vauq_guard import Guard, GuardError, Policy, Request, Result
from vauq_serve.admission import Admission
from vauq_serve.audit import audit_of
from vauq_serve.drift import Drift
from vauq_serve.errors import ApiError, log
from vauq_serve.extras import import_needing
from vauq_serve.metrics import Metrics
from vauq_serve.options import Options

_Span = Callable[[str, Mapping[str, str]], AbstractContextManager[Callable[[Result], None]]]


class Answerer(Protocol):
    """What the server needs of a Guard. Replicas on Ray offer it too."""

    @property
    def model_name(self) -> str: ...
    @property
    def policy(self) -> Policy: ...
    @property
    def waiting(self) -> int: ...
    def using(self, policy: Policy) -> Self: ...
    async def aask(self, request: Request, /) -> Result: ...
    async def aexplain(self, request: Request, *, drafts: bool) -> tuple[Result, Image.Image]: ...


@dataclass(frozen=True)
class Running:
    """Replaced whole by a reload. A request keeps the one that admitted it."""

    guard: Answerer
    drift: Drift


class Service:
    def __init__(self, options: Options) -> None:
        self.options = options
        self.admission = Admission(options)
        self.draining = False
        self._running: Running | None = None
        self._reloading = threading.Lock()
        self._span: _Span = lambda *_: nullcontext(lambda _: None)
        if options.tracing:
            self._span = import_needing("vauq_serve.tracing", "tracing").decision_span
        gauges: dict[str, tuple[str, Callable[[], float]]] = {
            "vauq_ready": ("1 while requests are taken.", lambda: self.state == "ready"),
            "vauq_requests": ("Requests inside the server.", lambda: self.admission.requests),
            "vauq_held_bytes": ("The size of their bodies.", lambda: self.admission.held_bytes),
            "vauq_waiting": (
                "Requests that wait for the model.",
                lambda: self._running.guard.waiting if self._running else 0,
            ),
        }
        self.metrics = Metrics(
            gauges, lambda: self._running.drift.distances() if self._running else {}, self._audit
        )

    def _audit(self) -> list[dict[str, Any]]:
        guard = self._running and self._running.guard
        return audit_of(guard.capture, guard.policy) if isinstance(guard, Guard) else []

    @property
    def state(self) -> str:
        return "draining" if self.draining else "ready" if self._running else "loading"

    def start(self, guard: Answerer) -> None:
        earlier = self._running.drift if self._running else None
        self._running = Running(guard, Drift(guard.policy, earlier))

    def running(self) -> Running:
        if self._running is None or self.draining:
            raise ApiError(503, self.state, f"The server is {self.state}. Try again later.")
        return self._running

    async def decide(
        self, running: Running, request: Request, headers: Mapping[str, str], explain: bool
    ) -> tuple[Result, Image.Image | None]:
        started = time.monotonic()
        picture = None
        with self._span(running.guard.model_name, headers) as describe:
            if explain:
                drafts = self.options.show_drafts
                result, picture = await running.guard.aexplain(request, drafts=drafts)
            else:
                result = await running.guard.aask(request)
            describe(result)
        self.metrics.add(result, time.monotonic() - started)
        running.drift.add(request, result)
        return result, picture

    def reload(self) -> None:
        """Read the operator's policy again. If that fails, the old one stays."""
        try:
            if self.options.policy_file is None:
                raise ApiError(409, "no_policy_file", "The server was given no policy file.")
            with self._reloading:
                guard = self.running().guard
                self.start(guard.using(policy=Policy.load(self.options.policy_file)))
        except GuardError as error:
            self.metrics.reloads.labels("failed").inc()
            log.error("The policy was not reloaded, and the old one stays. %s", error)
            raise
        self.metrics.reloads.labels("done").inc()
        log.info("Reloaded the policy from %s", self.options.policy_file)

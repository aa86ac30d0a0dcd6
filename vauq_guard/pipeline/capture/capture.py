"""The thread that writes a capture. A request only ever puts itself in its queue."""

import logging
import os
import queue
import random
import threading
from pathlib import Path

from vauq_guard.errors import GuardError, InputError
from vauq_guard.images.load import Picture
from vauq_guard.pipeline.capture.folder import Folder
from vauq_guard.pipeline.capture.sample import Sample
from vauq_guard.pipeline.state import RequestState
from vauq_guard.pipeline.trace_format import Header, SuiteSource, as_line
from vauq_guard.policy.schema import Policy
from vauq_guard.runner.protocol import ModelIdentity

log = logging.getLogger("vauq_guard")

_MOST_WAITING_BYTES = 2**28
_BYTES_BESIDE_PICTURES = 2**15
_CLOSING_SECONDS = 60

_Waiting = tuple[RequestState, Policy, ModelIdentity]


class Capture:
    def __init__(
        self,
        path: str | os.PathLike[str],
        policy: Policy,
        model: ModelIdentity,
        rate: float,
        most_bytes: int,
    ) -> None:
        self.folder = Folder(Path(os.path.expanduser(path)).absolute())  # noqa: PTH111
        self._rate, self._most_bytes = rate, most_bytes
        self._header = self.folder.open(self._header_for(policy, model))
        self._latest = policy, model, self._admit(policy, model)
        self._queue: queue.SimpleQueue[_Waiting | None] = queue.SimpleQueue()
        self._waiting_bytes, self._counting = 0, threading.Lock()
        self._is_full = False
        self._said: set[str] = set()
        self._thread = threading.Thread(target=self._run, name="vauq-capture", daemon=True)
        self._thread.start()

    def offer(self, state: RequestState, policy: Policy, model: ModelIdentity) -> None:
        """Whether a request is kept never depends on its answer, or on its own size."""
        is_certifiable = state.has_picture and state.drafts and not state.misrouted
        if self._is_full or not is_certifiable or random.SystemRandom().random() >= self._rate:
            return
        if self._waiting_bytes > _MOST_WAITING_BYTES:
            self._warn("The disk is slower than the traffic. Lower the capture's rate.")
            return
        self._count(_size_of(state))
        self._queue.put((state, policy, model))

    def close(self) -> None:
        """What waits is written first."""
        self._queue.put(None)
        if threading.current_thread() is not self._thread:  # a guard may be collected on it
            self._thread.join(_CLOSING_SECONDS)

    def _run(self) -> None:
        while waiting := self._queue.get():
            try:
                self._write(*waiting)
            except GuardError as error:
                self._warn(str(error))
            except Exception as error:  # its text might hold a draft
                self._warn(f"Writing it raised {type(error).__name__}.")
            self._count(-_size_of(waiting[0]))
            del waiting

    def _write(self, state: RequestState, policy: Policy, model: ModelIdentity) -> None:
        if self._is_full:
            return
        if (policy, model) != self._latest[:2]:
            self._latest = policy, model, self._admit(policy, model)
        sample = Sample.of(state, self._latest[2], self.folder.path)
        # It ends at the first that does not fit, or the last ones would all be small.
        if not self.folder.add(sample.row, as_line(sample.entry), sample.files, self._most_bytes):
            self._is_full = True
            self._warn(f"The folder has reached its cap of {self._most_bytes:,} bytes.")

    def _admit(self, policy: Policy, model: ModelIdentity) -> str:
        if not self._header_for(policy, model).records_like(self._header):
            raise InputError(
                f"{self.folder.path} was captured with another model or dtype, or with other "
                "prompts, routing or checks. Capture into a new folder."
            )
        return self.folder.keep_policy(policy)

    def _header_for(self, policy: Policy, model: ModelIdentity) -> Header:
        return Header.of(model, policy, SuiteSource(path=self.folder.suite.name))

    def _count(self, change: int) -> None:
        with self._counting:
            self._waiting_bytes += change

    def _warn(self, cause: str) -> None:
        if cause not in self._said:
            self._said.add(cause)
            log.warning("Requests are not being captured in %s. %s", self.folder.path, cause)


def _size_of(state: RequestState) -> int:
    return _BYTES_BESIDE_PICTURES + sum(map(_bytes_of, state.pictures))


def _bytes_of(picture: Picture) -> int:
    content = picture.content
    return len(content) if isinstance(content, bytes) else 4 * content.width * content.height

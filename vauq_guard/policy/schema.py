"""The policy: its top-level settings, its tasks, and how it is read."""

from os import PathLike
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import (
    Field,
    PrivateAttr,
    ValidationError,
    field_serializer,
    field_validator,
)

from vauq_guard import limits
from vauq_guard.errors import InputError, PolicyError, suggest
from vauq_guard.policy.loading import read_policy, read_yaml
from vauq_guard.policy.probe_file import find_probe
from vauq_guard.policy.request_kind import PLAIN, RequestKind
from vauq_guard.policy.routing import route
from vauq_guard.policy.rule_checks import rule_problems
from vauq_guard.policy.settings import Phrases, ProbeFile, Rules, Settings, Task, Words, merged
from vauq_guard.policy.validation import InvalidPolicyError, describe
from vauq_guard.scoring.probe import Probe
from vauq_guard.structured_output.output_format import OutputFormat
from vauq_guard.types import Request


class Policy(Settings):
    """Turns a score into an action."""

    version: Literal[1]
    """The format's version."""
    rules: Rules
    """The first match wins. The last rule has no condition."""
    tasks: dict[Words, Task] = Field({}, max_length=limits.MAX_TASKS)
    """Settings by task. The first task whose phrase or form fits the question wins."""
    words: dict[Words, Phrases] = Field({})
    """Named lists of phrases, for the tasks' forms."""

    probe: ProbeFile | None = None

    # Kept here so that it is pickled with the policy, and by hash since a copy may name another.
    _probes: dict[str, Probe] = PrivateAttr({})

    def __init__(self, /, **fields: Any) -> None:
        try:
            super().__init__(**fields)
        except ValidationError as error:
            schema = self.model_json_schema()
            raise InvalidPolicyError([describe(e, schema) for e in error.errors()]) from None
        if problems := rule_problems(self, self.tasks, self.words):
            raise InvalidPolicyError(problems)

    @classmethod
    def load(cls, source: str | PathLike[str]) -> Self:
        """Read a YAML file, or a preset by its name."""
        policy, folder = read_policy(source, cls)
        policy._find_probe(folder)
        return policy

    @classmethod
    def from_yaml(cls, text: str) -> Self:
        if not isinstance(text, str):
            raise PolicyError(f"from_yaml takes text, not {type(text).__name__}.")
        return read_yaml(text.encode(errors="surrogatepass"), "policy", cls)

    @field_validator("version", mode="before")
    @classmethod
    def _known_version(cls, version: object) -> object:
        if type(version) is not int or version < 1:
            raise ValueError("this is not a format version. Write 'version: 1'")
        if version > 1:
            raise ValueError(f"this release reads version 1, not {version}. Upgrade vauq-guard")
        return version

    @field_serializer("tasks")
    def _only_overrides(self, tasks: dict[str, Task]) -> dict[str, Any]:
        # A default that was written out would override the top level when read back.
        return {name: t.model_dump(mode="json", exclude_unset=True) for name, t in tasks.items()}

    def route(self, question: str) -> str | None:
        """The first task that has a phrase in the question, or a form that spells it."""
        return route(self.tasks, self.words, question)

    def why_uncovered(self, request: Request, task: str | None) -> str | None:
        """How a request differs from those that certificates are about, or None if it does not."""
        settings = self.settings_for(task)
        kind = RequestKind.of(request, settings.look.max_new_tokens)
        covered = [own.certificate.requests for own in settings.levels if own.certificate]
        if not any(kind in kinds for kinds in covered or [(PLAIN,)]):
            return f"the request has {kind.without_text()}"
        return why_misrouted(self, request, task)

    def _find_probe(self, folder: Path | None = None) -> Probe | None:
        if self.probe is None:
            return None
        if self.probe.sha256 not in self._probes:
            self._probes = {
                self.probe.sha256: find_probe(self.probe.file, self.probe.sha256, folder)
            }
        return self._probes[self.probe.sha256]

    def __eq__(self, other: object) -> bool:
        # Whether the probe has been read yet makes no difference.
        return isinstance(other, Policy) and vars(self) == vars(other)

    def settings_for(self, task: str | None) -> Settings:
        """The top level, with the task's own values over it."""
        if task is None:
            return self
        if task not in self.tasks:
            advice = suggest(task, self.tasks) if self.tasks else "It has no tasks."
            raise InputError(f"The policy has no task '{task}'. {advice}")
        return merged(self, self.tasks[task])


def probe_for(policy: Policy, weights: str) -> Probe | None:
    """The policy's probe, if it was fitted on the model with these weights."""
    return policy._find_probe() if policy.probe and policy.probe.weights == weights else None


def why_misrouted(policy: Policy, request: Request, task: str | None) -> str | None:
    # A task that no question is routed to is for the requests that name it.
    by_name = task in policy.tasks and not (policy.tasks[task].match or policy.tasks[task].forms)
    is_routed = routed_task(policy, request) == (None if by_name else task)
    return None if is_routed else "routing would not give this task"


def routed_task(policy: Policy, request: Request) -> str | None:
    """A task's instruction and thresholds are for an answer in words."""
    return policy.route(request.question) if OutputFormat.of(request).allows_text else None

"""One request on its way through the guard."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Self

from vauq_guard.images import Picture
from vauq_guard.looks import Focus, Look, Mask, Message, ModelIdentity
from vauq_guard.policy.certificate import objection, request_objection
from vauq_guard.policy.schema import Policy, Settings
from vauq_guard.records import Box, ImageSource, Request, Step


@dataclass(frozen=True)
class Crop:
    image_index: int
    box: Box
    picture: Picture


@dataclass(eq=False)
class Case:
    request: Request
    task: str | None
    settings: Settings
    turns: tuple[Message, ...]
    """The conversation as the user gave it, with its pictures read."""
    objection: str | None
    """Why no certificate covers an accepted answer, or None where one does."""
    given_answer: str | None = None
    """Set where the caller wants the score of this answer, and no decision."""
    crop: Crop | None = None
    steps: list[Step] = field(default_factory=list)
    focus: list[tuple[Focus, ...]] = field(default_factory=list)
    """For each step, where it looked."""

    @classmethod
    def open(
        cls,
        request: Request,
        policy: Policy,
        model: ModelIdentity,
        read: Callable[[ImageSource, int], Picture],
    ) -> Self:
        task = task_for(policy, request)
        settings = policy.settings_for(task)
        spoken = [(turn.role, turn.text, turn.images) for turn in request.history]
        turns: list[Message] = []
        count = 0
        for role, text, sources in [*spoken, ("user", request.question, request.images)]:
            pictures = tuple(read(source, n) for n, source in enumerate(sources, count + 1))
            turns.append(Message(role, text, pictures))
            count += len(pictures)
        why_not = objection(policy, task, model) or request_objection(policy, task, request)
        return cls(request, task, settings, tuple(turns), why_not)

    @property
    def pictures(self) -> list[Picture]:
        return [picture for turn in self.turns for picture in turn.pictures]

    def next_look(self) -> Look:
        """The policy's words are added, and a crop follows the last turn's own pictures."""
        prompt, look, score = self.settings.prompt, self.settings.look, self.settings.score
        *earlier, last = self.turns
        last = replace(
            last,
            text="\n".join(filter(None, [last.text, prompt.instruction])),
            pictures=last.pictures + ((self.crop.picture,) if self.crop else ()),
        )
        if system := "\n\n".join(filter(None, [prompt.system, self.request.system])):
            earlier.insert(0, Message("system", system))
        return Look(
            messages=(*earlier, last),
            max_image_tokens=look.max_image_tokens,
            max_new_tokens=look.max_new_tokens,
            masks=(Mask(score.mask_ratio, score.layers),),
            answer=self.given_answer,
        )


def task_for(policy: Policy, request: Request) -> str | None:
    """The task that the request names, in any letter case, or else the one that routing gives."""
    if request.task is None:
        return policy.route(request.question)
    typed = request.task.strip().casefold()
    alike = [name for name in policy.tasks if name.casefold() == typed]
    return alike[0] if len(alike) == 1 else request.task

"""What a policy needs of its runner."""

from collections.abc import Collection, Iterator

from vauq_guard.errors import PolicyError
from vauq_guard.policy.schema import Policy, probe_for
from vauq_guard.policy.settings import Settings
from vauq_guard.runner.protocol import Ability
from vauq_guard.scoring.signals import SIGNALS


def check_abilities(policy: Policy, abilities: Collection[Ability], weights: str) -> None:
    if probe_for(policy, weights) and "hidden_states" not in abilities:
        raise PolicyError("The runner lacks the ability 'hidden_states', which the probe needs.")
    for task in (None, *policy.tasks):
        settings = policy.settings_for(task)
        levels = (settings, *map(settings.for_group, settings.groups))
        for any_of, why in (need for own in levels for need in _needs(own)):
            if not set(any_of).intersection(abilities):
                raise PolicyError(
                    f"The runner lacks the ability '{any_of[0]}', which "
                    f"{f'the task {task}' if task else 'the policy'} needs: {why}."
                )


def _needs(settings: Settings) -> Iterator[tuple[tuple[Ability, ...], str]]:
    yield ("token_probabilities",), "every score is made of them"
    if settings.reobserves:
        yield ("attention",), "a rule says reobserve, and attention places the crop"
    if settings.premise or settings.claims:
        yield ("given_answers",), "`premise` and `claims` score a yes to the guard's own questions"
    every = (*settings.rules, *(settings.when_unfamiliar or ()))
    bounded = {name for rule in every for name in rule.bounds}
    weighed = settings.risk.weights if settings.risk else ()
    if not (
        settings.score.alpha
        or bounded & {"masked_entropy", "image_information"}
        or any(SIGNALS[name].needs_masked_pass for name in weighed)
    ):
        return
    yield (
        ("given_answers", "attention"),
        "VAUQ reads the answer again. For plain entropy, write 'score: {alpha: 0}'",
    )
    if settings.score.mask_ratio < 1:
        yield (
            ("attention",),
            "it chooses the tokens to hide. To hide all, write 'score: {mask_ratio: 1}'",
        )

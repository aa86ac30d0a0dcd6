"""What a policy needs of its runner."""

from collections.abc import Collection, Iterator

from vauq_guard.errors import PolicyError
from vauq_guard.policy.schema import Policy
from vauq_guard.policy.settings import Settings
from vauq_guard.runner.protocol import Ability
from vauq_guard.scoring.signals import SIGNALS


def check_abilities(policy: Policy, abilities: Collection[Ability]) -> None:
    for task in (None, *policy.tasks):
        for any_of, why in _needs(policy.settings_for(task)):
            if not set(any_of).intersection(abilities):
                raise PolicyError(
                    f"The runner lacks the ability '{any_of[0]}', which "
                    f"{f'the task {task}' if task else 'the policy'} needs: {why}."
                )


def _needs(settings: Settings) -> Iterator[tuple[tuple[Ability, ...], str]]:
    yield ("token_probabilities",), "every score is made of them"
    if settings.reobserves:
        yield ("attention",), "a rule says reobserve, and attention places the crop"
    bounded = {name for rule in settings.rules for name in rule.bounds}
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

"""`vauq-guard check`."""

from typing import Annotated

import typer

from vauq_guard.cli.terminal import note, show
from vauq_guard.policy.certificate import why_uncertified
from vauq_guard.policy.schema import Policy
from vauq_guard.policy.settings import Rule


def check(policy: Annotated[str, typer.Argument(help="A YAML file or a preset's name.")]) -> None:
    """Check a policy, and print the rules that apply to each task."""
    loaded = Policy.load(policy)
    show(f"{policy} is a valid policy.")
    for name, own in loaded.tasks.items():
        for phrase in own.match:
            if (taker := loaded.route(phrase)) != name:
                note(f"warning: {phrase!r} never routes to {name}: {taker} comes first.")
    for task in [*loaded.tasks, None]:
        settings = loaded.settings_for(task)
        phrases = " or ".join(map(repr, loaded.tasks[task].match)) if task else ""
        if task and (forms := len(loaded.tasks[task].forms)):
            phrases = " or ".join(filter(None, [phrases, f"one of its {forms} forms"]))
        show(f"\n{task or 'Any other question'}{phrases and f', for questions with {phrases}'}:")
        show(f"  {_in_words(settings.rules)}")
        if settings.after_reobserve and settings.reobserves:
            show(f"  after the second look: {_in_words(settings.after_reobserve)}")
        if (certificate := settings.certificate) and not why_uncertified(loaded, task):
            show(
                f"  certified: at most {certificate.max_error * 100:g}% wrong, with "
                f"{certificate.model} in {' or '.join(certificate.precisions)}"
            )
        else:
            show(f"  uncertified: {why_uncertified(loaded, task)}")


def _in_words(rules: tuple[Rule, ...]) -> str:
    def one(rule: Rule) -> str:
        bounds = rule.model_dump(exclude={"action"}, exclude_none=True)
        condition = " and ".join(f"{name} {value}" for name, value in bounds.items())
        return f"{rule.action} with {condition}" if condition else rule.action

    return ", else ".join(map(one, rules))

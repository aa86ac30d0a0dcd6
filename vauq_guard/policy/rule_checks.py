"""Faults that only show across a policy's fields, such as a rule that can never apply."""

from collections.abc import Iterator, Sequence

from pydantic import BaseModel

from vauq_guard.policy.routing import Tasks, WordLists, forms_of
from vauq_guard.policy.settings import Bounds, Rule, Settings, merged
from vauq_guard.policy.validation import Place, Problem


def rule_problems(top: Settings, tasks: Tasks, words: WordLists) -> list[Problem]:
    problems = []
    try:
        forms_of(tasks, words)
    except ValueError as error:
        owners = (name for name in tasks if f"in the forms of '{name}'" in str(error))
        owner = next(owners, None)
        problems.append(Problem(("tasks", owner, "forms") if owner else ("words",), f"{error}."))
    for place, written, settings in _levels(top, tasks):
        above = merged(top, tasks[str(place[1])]) if place[:1] == ("tasks",) else top
        if settings.claims and not above.claims:
            text = "claims are checked before the group is known. Add 'claims: on' above it."
            problems.append(Problem((*place, "claims"), text))
        own_lists = {"rules", "after_reobserve", "when_unfamiliar"} & written.model_fields_set
        for key in sorted(own_lists, reverse=True):
            for index, text in _list_problems(getattr(written, key) or (), key):
                problems.append(Problem((*place, key, index), text))
        asks_again = [i for i, rule in enumerate(settings.rules) if rule.action == "reobserve"]
        if own_lists and asks_again and not settings.after_reobserve:
            text = (
                "a rule says reobserve, but nothing decides on the second look. "
                "Add 'after_reobserve' rules."
            )
            problems.append(Problem((*place, "rules", asks_again[0]), text))
        every = (*settings.rules, *(settings.after_reobserve or ()) * settings.reobserves)
        every += settings.when_unfamiliar or ()
        if settings.risk is None and any("risk" in rule.bounds for rule in every):
            text = (
                "a rule bounds risk, but there is no 'risk' model to give it. "
                "`vauq-guard calibrate` fits one, and the calibrated presets have them."
            )
            problems += [Problem((*place, "rules"), text)] * bool(own_lists)
    return problems


def _levels(top: Settings, tasks: Tasks) -> Iterator[tuple[Place, BaseModel, Settings]]:
    """Each place that may hold rules, what is written there, and all that applies there."""
    scopes: list[tuple[Place, Settings, Settings]] = [((), top, top)]
    scopes += [(("tasks", name), own, merged(top, own)) for name, own in tasks.items()]
    for place, written, settings in scopes:
        yield place, written, settings
        for name, group in written.groups.items():
            yield (*place, "groups", name), group, settings.for_group(name)
        for path, field in written.fields.items():
            yield (*place, "fields", path), field, settings.for_field(path)


def _list_problems(rules: tuple[Rule, ...], key: str) -> Iterator[tuple[int, str]]:
    yield from _unreachable([rule.bounds for rule in rules])
    if rules and all(rule.bounds for rule in rules):
        yield (
            len(rules) - 1,
            "the last rule has a condition, so some scores would match no rule. "
            "Add a last rule with none, such as '- {action: refuse}'.",
        )
    for index, rule in enumerate(rules):
        if key != "rules" and rule.action == "reobserve":
            yield (
                index,
                "only `rules` can ask for a crop. Use accept, refuse or escalate.",
            )


def _unreachable(rules: Sequence[Bounds]) -> Iterator[tuple[int, str]]:
    for index, bounds in enumerate(rules):
        empty = [
            f
            for f, (low, high) in bounds.items()
            if low is not None and high is not None and low > high
        ]
        takers = [n for n, earlier in enumerate(rules[:index], 1) if contains(earlier, bounds)]
        if empty:
            why = f"min_{empty[0]} is above max_{empty[0]}. Swap them."
        elif takers:
            why = f"rule {takers[0]} takes every score that it matches. Move it up, or remove it."
        else:
            continue
        yield index, f"this rule is unreachable: {why}"


def contains(outer: Bounds, inner: Bounds) -> bool:
    for field, (low, high) in outer.items():
        own_low, own_high = inner.get(field, (None, None))
        if low is not None and (own_low is None or own_low < low):
            return False
        if high is not None and (own_high is None or own_high > high):
            return False
    return True

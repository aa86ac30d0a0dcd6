"""From a score to an action. Pure, so that a replay decides exactly as a live request does."""

import math
from dataclasses import dataclass

from vauq_guard.policy.schema import Rule, Settings
from vauq_guard.records import Action, Score


@dataclass(frozen=True)
class Decision:
    action: Action
    reason: str


def decide(
    settings: Settings,
    score: Score | None,
    *,
    truncated: bool = False,
    second_look: bool = False,
    certified: bool = False,
) -> Decision:
    """Decide on an answer about a picture. Without a finite score, it is refused."""
    if score is None or not all(math.isfinite(value) for _, value in score):
        return Decision("refuse", "The model gave no finite score, so no rule could apply.")
    if truncated and settings.on_truncated != "score":
        return Decision(
            settings.on_truncated,
            f"The answer reached max_new_tokens {settings.look.max_new_tokens}, "
            f"and on_truncated says {settings.on_truncated}.",
        )
    rules = (settings.after_reobserve if second_look else settings.rules) or ()
    for index, rule in enumerate(rules):
        if all(holds for holds, _ in _comparisons(rule, score)):
            title = f"{'After the second look, rule' if second_look else 'Rule'} {index + 1}"
            grounds = _grounds(rule, rules[:index], score)
            reason = f"{title} says {rule.action}: {grounds}."
            if certified:
                return Decision(rule.action, reason)
            return _uncertified(settings, rule.action, reason)
    return Decision("refuse", "No rule matched the score.")


def decide_without_picture(settings: Settings) -> Decision:
    action: Action = "accept" if settings.no_image == "pass" else settings.no_image
    reason = f"The request has no picture, and no_image says {settings.no_image}."
    return _uncertified(settings, action, reason)


def _uncertified(settings: Settings, action: Action, reason: str) -> Decision:
    if action == "accept" and settings.require_certified:
        return Decision(
            "refuse", f"{reason} No certificate covers it, so require_certified refuses it."
        )
    return Decision(action, reason)


def _grounds(rule: Rule, earlier: tuple[Rule, ...], score: Score) -> str:
    if rule.bounds:
        return " and ".join(text for _, text in _comparisons(rule, score))
    if not earlier:
        return f"it has no condition (vauq {score.vauq:.3f})"
    missed = [
        f"{next(text for holds, text in _comparisons(other, score) if not holds)} of rule {number}"
        for number, other in enumerate(earlier, start=1)
    ]
    return " and ".join(missed)


def _comparisons(rule: Rule, score: Score) -> list[tuple[bool, str]]:
    """Whether each of the rule's bounds holds, and the same in words."""
    found = []
    for field, (low, high) in rule.bounds.items():
        value = getattr(score, field)
        if low is not None:
            word = "at least" if value >= low else "below"
            found.append(
                (value >= low, f"{field} {_shown(value, low)} is {word} min_{field} {low}")
            )
        if high is not None:
            word = "at most" if value <= high else "above"
            found.append(
                (value <= high, f"{field} {_shown(value, high)} is {word} max_{field} {high}")
            )
    return found


def _shown(value: float, threshold: float) -> str:
    """Three decimals, or all of them where rounding would hide the side that it is on."""
    return repr(value) if abs(value - threshold) < 1e-3 else f"{value:.3f}"

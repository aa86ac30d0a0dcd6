"""Whether a policy decides alike in another dtype, from a sample recorded in it."""

from collections.abc import Sequence

from vauq_guard.errors import InputError
from vauq_guard.lens.recording.replay import Recording, Replay
from vauq_guard.lens.units import Unit
from vauq_guard.policy.schema import Policy
from vauq_guard.runner.protocol import changed_parts

_FEWEST_REQUESTS = 50
_LEAST_AGREEMENT = 0.9


def check_dtype(
    policy: Policy, units: Sequence[Unit], main: Recording, other: Recording
) -> tuple[bool, str]:
    """Whether the certificates extend to the other trace's precision, and a sentence on it."""
    ours, theirs = main.trace.header.model, other.trace.header.model
    is_same = ours.weights == theirs.weights and not changed_parts(ours.setup, theirs.setup)
    if not is_same or ours.precision == theirs.precision:
        raise InputError(f"{other.trace.path} must be of the same model, in another precision.")
    known = {entry.request: entry for entry in main.entries}
    alike = []
    for task, entries in other.by_task().items():
        here, there = (Replay(r.trace, policy, task, as_if_certified=True) for r in (main, other))
        for entry in (own for own in entries if own.request in known):
            pair = here.outcome(known[entry.request]), there.outcome(entry)
            if pair[0].unit in units:
                alike.append(len({(o.action, o.wrongly_accepted, o.certified) for o in pair}) == 1)
    found = (
        f"In {theirs.precision}, {sum(alike)} of {len(alike)} sampled requests were decided alike"
    )
    if len(alike) >= _FEWEST_REQUESTS and sum(alike) >= _LEAST_AGREEMENT * len(alike):
        return True, f"{found}, so the certificates cover it."
    return False, (
        f"{found}. The certificates do not cover it: that takes {_LEAST_AGREEMENT:.0%} "
        f"of {_FEWEST_REQUESTS} or more."
    )

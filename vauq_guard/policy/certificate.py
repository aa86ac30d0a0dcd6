"""Whether a certificate covers an answer."""

from vauq_guard.policy.schema import Policy
from vauq_guard.policy.settings import Certificate
from vauq_guard.runner.protocol import ModelIdentity
from vauq_guard.storage.digest import digest

_DECIDING = {"prompt", "look", "score", "rules", "after_reobserve", "on_truncated", "decide_on"}
_DECIDING |= {"risk", "risk_after_reobserve"}


def routes_digest(policy: Policy, up_to: str | None = None) -> str:
    """A hash of the phrases and forms. Those after a task cannot change what is routed to it."""
    routes: list[object] = []
    for name, task in policy.tasks.items():
        if task.match:
            routes.append([name, list(task.match)])
        if task.forms:
            routes.append([name, list(task.forms), policy.words])
        if name == up_to:
            break
    return digest(routes)


def config_hash(policy: Policy, task: str | None, certificate: Certificate) -> str:
    """A hash of all that decides for the task, and of what the certificate says.

    Defaults are left out, so that a field which a later release adds breaks no stored hash.
    """
    settings = policy.settings_for(task)
    deciding = _DECIDING - (set() if settings.reobserves else {"after_reobserve"})
    return digest(
        [
            task,
            routes_digest(policy, task),
            settings.model_dump(mode="json", include=deciding, exclude_defaults=True),
            certificate.model_dump(mode="json", exclude={"seal"}, exclude_defaults=True),
        ]
    )


def why_uncertified(
    policy: Policy, task: str | None, model: ModelIdentity | None = None
) -> str | None:
    """Why the task has no certificate that holds, for this model if one is given."""
    certificate = policy.settings_for(task).certificate
    if certificate is None:
        return "it has no certificate"
    if certificate.seal != config_hash(policy, task, certificate):
        return "the policy was edited after it was calibrated"
    if model and model.weights != certificate.weights:
        return f"the certificate is for other weights, those of {certificate.model}"
    if model and model.precision not in certificate.precisions:
        return f"the certificate was not checked in {model.precision}"
    return None

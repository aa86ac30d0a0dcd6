"""The questions that share one certificate: a task's, a group's, or the top level's."""

from typing import NamedTuple

from vauq_guard.policy.certificate import certificate_owner
from vauq_guard.policy.schema import Policy
from vauq_guard.policy.settings import Settings

NO_TASK = "default"
"""What tables and options call the questions that match no task."""


class Unit(NamedTuple):
    task: str | None
    group: str | None = None

    @property
    def name(self) -> str:
        return "/".join(filter(None, self)) or NO_TASK

    def settings(self, policy: Policy) -> Settings:
        return policy.settings_for(self.task).for_group(self.group)


def units_of(policy: Policy) -> list[Unit]:
    """In the policy's order."""
    units = []
    for task in (*policy.tasks, None):
        owns_groups = certificate_owner(policy, task) == task
        units += [Unit(task, group) for group in policy.settings_for(task).groups if owns_groups]
        units.append(Unit(task))
    return units

"""What a workspace asks of its tasks' sandboxes, as one value."""

from dataclasses import dataclass, field
from typing import Self

from kandev_execution.limits import Limits
from kandev_execution.shares import Share, stored_shares
from kandev_tasks.models import Workspace


@dataclass(frozen=True)
class SandboxPolicy:
    """A program that was started under one that differs from the workspace's is ended, or started again."""

    is_on: bool
    shares: tuple[Share, ...] = ()
    # Its lists of hosts are not here: a change of those holds at once, for programs that run.
    network: str = Workspace.Network.LISTED
    limits: Limits = field(default_factory=Limits)

    @classmethod
    def of(cls, workspace: Workspace) -> Self:
        return cls.when_on(workspace) if workspace.sandbox else cls(is_on=False)

    @classmethod
    def when_on(cls, workspace: Workspace) -> Self:
        """Ignore the switch, for a task that is still in its sandbox after that was turned off."""
        limits = Limits(workspace.max_memory_mb, workspace.max_processes)
        return cls(is_on=True, shares=stored_shares(workspace.shares), network=workspace.network, limits=limits)

"""Which hosts a task may reach, and the gate through which its network learns that and reports what it did.

The lists come from the workspace, through `kandev_network/task_hosts.py`.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from kandev_execution.network.hosts import LOCALHOST, Pattern, Target, Zone

# Announced when any list of hosts has changed.
RULES_TOPIC = "network-rules"


@dataclass(frozen=True)
class Rules:
    # Named by an admin, or by an agent's settings.
    allowed: frozenset[Pattern] = frozenset()
    # Used by a set-up command's first run.
    learned: frozenset[Pattern] = frozenset()
    # Any host may be reached, if its address lies in one of these.
    open_zones: frozenset[Zone] = frozenset()

    def allowing(self, more: frozenset[Pattern]) -> "Rules":
        return replace(self, allowed=self.allowed | more)

    def zones_for(self, target: Target) -> set[Zone]:
        """Return the zones in which the target's address may lie. With none, its name must not even be resolved."""
        if target.is_kandev:
            return set()
        zones = set(self.open_zones)
        if any(pattern.matches(target) for pattern in self.learned):
            zones |= {Zone.PUBLIC, Zone.PRIVATE}
        for pattern in self.allowed:
            if pattern.matches(target) and pattern.is_wildcard:
                zones.add(Zone.PUBLIC)
            elif pattern.matches(target):
                # Whoever owns a name can point it at a cloud's metadata service.
                zones |= set(Zone) if target.address else set(Zone) - {Zone.LINK_LOCAL}
        return zones

    @property
    def loopback_ports(self) -> set[int]:
        """List the server's ports that also appear inside."""
        ports = {port for pattern in self.allowed if pattern.host == LOCALHOST for port in pattern.ports}
        return {port for port in ports if self.zones_for(Target(LOCALHOST, port))}


@dataclass(frozen=True)
class ConnectionAttempt:
    target: Target
    allowed: bool
    # For a refusal: that people should hear of it, and that naming the host would let it through.
    is_told: bool = True
    can_be_allowed: bool = True


@dataclass(frozen=True)
class Gate:
    """Sandboxes with one home and equal gates share a network. This one has fixed rules, and keeps no record."""

    rules: Rules = Rules()

    def read_rules(self) -> Rules:
        """Return the rules of this moment. It runs on a database thread, for each connection."""
        return self.rules

    def note_connected(self, target: Target) -> None:
        """Take note of a connection before the program gets it. It must not block."""

    def record(self, attempts: Sequence[ConnectionAttempt]) -> None:
        """Save what was asked for. It runs on a database thread, for a refusal before the program hears of it."""

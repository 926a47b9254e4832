"""The gates of a task's network, and of a set-up command's first run. Their rules are read from the rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from kandev.core.text import new_id
from kandev.core.wakeups import announce
from kandev_execution.network.allowed_hosts import RULES_TOPIC, ConnectionAttempt, Gate, Rules
from kandev_execution.network.hosts import MAX_HOSTS, Target, Zone, patterns
from kandev_network.refusals import record_attempts
from kandev_tasks.models import Task, Workspace
from kandev_tasks.workspaces import locked_workspace


@dataclass(frozen=True, kw_only=True)
class TaskGate(Gate):
    task_id: str

    def read_rules(self) -> Rules:
        fields = ("network", "allowed_hosts", "setup_hosts", "tasks__sessions__agent__allowed_hosts")
        rows = list(Workspace.objects.filter(tasks=self.task_id).order_by().values_list(*fields))
        if not rows:
            return Rules()
        network, allowed, learned, _profiles = rows[0]
        return rules_of(network, [*allowed, *(host for row in rows for host in row[-1] or [])], learned)

    def record(self, attempts: Sequence[ConnectionAttempt]) -> None:
        record_attempts(self.task_id, attempts)


@dataclass(frozen=True, kw_only=True)
class LearningGate(TaskGate):
    """It equals no other, so its run has a network to itself: the task's terminal must not get out through it."""

    command: str
    # Says whether the folder still has only the base's own files. It runs for each connection.
    is_untouched: Callable[[], bool]
    run: str = field(default_factory=new_id)
    # A dictionary, to keep their order.
    used: dict[str, None] = field(default_factory=dict, compare=False)

    def read_rules(self) -> Rules:
        rules = super().read_rules()
        return replace(rules, open_zones=frozenset({Zone.PUBLIC, Zone.PRIVATE})) if self.is_untouched() else rules

    def note_connected(self, target: Target) -> None:
        if not target.is_loopback:
            self.used[target.pattern] = None

    def save_hosts(self) -> None:
        """Keep what the run used allowed, once it has succeeded. Of several at once, each adds its own."""
        task = Task.objects.filter(pk=self.task_id).first()
        if task is None or not self.is_untouched():
            return
        with locked_workspace(task.workspace_id) as workspace:
            # An admin has saved another command meanwhile, whose first run is still to come.
            if workspace.setup_command.strip() == self.command:
                workspace.setup_hosts = list(dict.fromkeys([*workspace.setup_hosts, *self.used]))[:MAX_HOSTS]
                workspace.learned_setup = self.command
                workspace.save(update_fields=["setup_hosts", "learned_setup"])
                announce(RULES_TOPIC)


def rules_of(network: str, allowed: Sequence[str], learned: Sequence[str]) -> Rules:
    open_zones = frozenset() if network == Workspace.Network.LISTED else frozenset({Zone.PUBLIC})
    return Rules(patterns(allowed), patterns(learned), open_zones)


def gate_for_setup(gate: Gate | None, command: str, is_untouched: Callable[[], bool]) -> LearningGate | None:
    """Return the gate for a run of this command, if it is on the base's own files and no such run has succeeded."""
    if isinstance(gate, TaskGate) and has_yet_to_learn(gate, command) and is_untouched():
        return LearningGate(task_id=gate.task_id, command=command, is_untouched=is_untouched)
    return None


def has_yet_to_learn(gate: Gate | None, command: str) -> bool:
    """Tell whether no run of this command has taught the workspace its hosts."""
    workspace = Workspace.objects.filter(tasks=gate.task_id) if isinstance(gate, TaskGate) else Workspace.objects.none()
    return workspace.exclude(learned_setup=command).exists()

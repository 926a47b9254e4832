"""Counts what a task asks for, tells of each host that is refused, and lets an admin allow it."""

from collections import Counter
from collections.abc import Sequence

from django.db.models import F
from django.utils import timezone
from django.utils.translation import gettext as _

from kandev.core.errors import Invalid
from kandev.core.wakeups import announce
from kandev_execution.network.allowed_hosts import RULES_TOPIC, ConnectionAttempt
from kandev_execution.network.hosts import clean_hosts
from kandev_network import sentences
from kandev_network.models import HostUse
from kandev_queue.queues import Queues, locked_queues
from kandev_sessions.models import Message
from kandev_tasks.models import Task, Workspace
from kandev_tasks.workspaces import locked_workspace, workspace_topic

# For one task. A program can make up names without end.
MAX_ROWS, MAX_NOTICES = 1000, 50


def record_attempts(task_id: str, attempts: Sequence[ConnectionAttempt]) -> None:
    counts = Counter(attempt.target.pattern for attempt in attempts)
    uses, rest = HostUse.objects.filter(task=task_id), {}
    for host, last in {attempt.target.pattern: attempt for attempt in attempts}.items():
        # Most connections are to a known host, and need no lock.
        if not (last.allowed and uses.filter(host=host).update(allowed=True, count=F("count") + counts[host])):
            rest[host] = last
    if not rest:
        return
    with locked_queues(tasks=[task_id]) as queues:
        if task_id not in queues.locks.tasks:
            return
        listed = Workspace.objects.filter(tasks=task_id).values_list("allowed_hosts", flat=True).get()
        for host, last in rest.items():
            # An admin may have allowed it between its refusal and this write.
            allowed = last.allowed or (last.can_be_allowed and host in listed)
            use = uses.filter(host=host).first()
            if use is None and uses.count() >= MAX_ROWS:
                continue
            use = use or HostUse(task_id=task_id, host=host)
            use.allowed, use.count = allowed, F("count") + counts[host] if use.pk else counts[host]
            if not allowed and last.is_told:
                use.refused_at = timezone.now()
                if not use.notice_id and uses.exclude(notice=None).count() < MAX_NOTICES:
                    use.notice = _record_notice(queues, queues.task(task_id), last)
            use.save()


def _record_notice(queues: Queues, task: Task, refusal: ConnectionAttempt) -> Message | None:
    """Tell the conversation that is at work, or else the current one. A task with only a terminal has none."""
    if not (queue := queues.busy(task) or queues.current(task)):
        return None
    host = refusal.target.pattern
    notice = Message(
        kind=Message.Kind.NOTICE,
        status="info",
        text=(sentences.REFUSED if refusal.can_be_allowed else sentences.REFUSED_FOR_GOOD) % host,
        data={"host": host, "allowed": False} if refusal.can_be_allowed else {},
    )
    queue.record(notice)
    return notice


def allow_host(task: Task, host: str) -> None:
    """Add a host that the task has asked for to its workspace's list. That holds for its next connection."""
    with locked_workspace(task.workspace_id) as workspace:
        uses = HostUse.objects.filter(task__workspace=workspace, host=host)
        if not uses.filter(task=task).exists():
            raise Invalid(_("This task has not asked for that host. Add it in the workspace's settings."))
        workspace.allowed_hosts = clean_hosts([*workspace.allowed_hosts, host])
        workspace.save(update_fields=["allowed_hosts"])
        with locked_queues(tasks=uses.exclude(notice=None).values_list("task", flat=True)) as queues:
            for notice in Message.objects.filter(pk__in=uses.values("notice"), session__in=queues.locks.sessions):
                notice.data = {"host": host, "allowed": True}
                queues[notice.session_id].record(notice)
            uses.update(allowed=True, notice=None)
        announce(RULES_TOPIC, workspace_topic(workspace.pk))

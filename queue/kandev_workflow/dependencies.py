"""Tasks that wait for others. Such a task runs nothing and gets no worktree until the base has the work of each."""

from collections import defaultdict
from collections.abc import Collection
from graphlib import CycleError, TopologicalSorter

from django.db.models import Exists, F, OuterRef, Q, QuerySet
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from kandev.core.errors import Invalid
from kandev.core.events import Event, emit
from kandev.core.rounds import failing_alone
from kandev.core.wakeups import announce
from kandev_queue.events import MERGE_LOOP_TOPIC
from kandev_queue.queues import locked_queues
from kandev_queue.turns import withdraw
from kandev_sessions.models import Session
from kandev_tasks.attempt_landings import HAS_RIVALS, IS_LANDING, attempts_of
from kandev_tasks.models import Task
from kandev_tasks.workspaces import locked_workspace, workspace_topic
from kandev_workflow import sentences
from kandev_workflow.conditions import clear_condition, set_condition
from kandev_workflow.models import State, Wait
from kandev_worktrees.diff_status import diff_status_of
from kandev_worktrees.lookups import worktrees_of
from kandev_worktrees.models import Merge
from kandev_worktrees.unmerged_work import find_work

MOST_WAITS = 100
# The task is in a turn, or waiting to retry one.
AT_WORK = Exists(
    Session.objects.filter(~Q(state=Session.State.IDLE) | Q(queue_state__goes_on=True), task=OuterRef("pk"))
)
# Pass this among the ids to keep the waits for tasks that have been deleted.
DELETED = "(deleted)"
# The kind of condition of a task that looks finished, and still holds others up.
UNMERGED = "awaited_unmerged"
ABANDONED = gettext_lazy("It waits for a task that was archived or deleted unmerged.")


def set_waits(task: Task, task_ids: Collection[str]) -> None:
    """Replace what the task waits for. A turn that has been sent is left to run."""
    # Two changes at once could each close half of a circle.
    with locked_workspace(task.workspace_id), locked_queues(tasks=[task.pk]) as queues:
        task = queues.task(task.pk)
        others = dict(Task.objects.filter(workspace=task.workspace_id, pk__in=task_ids).values_list("pk", "title"))
        if others.keys() != set(task_ids) - {DELETED}:
            raise Invalid(_("A task can wait only for tasks of its own workspace."))
        _refuse_circle(task, others)
        wanted = Q(other__in=others) | Q(other=None) if DELETED in task_ids else Q(other__in=others)
        task.waits.exclude(pk__in=task.waits.filter(wanted).values("pk")).delete()
        kept = set(task.waits.values_list("other", flat=True))
        Wait.objects.bulk_create(Wait(task=task, other_id=key, title=others[key]) for key in others.keys() - kept)
        _save_is_waiting(task)
        for queue in queues.of(task) if task.is_waiting else ():
            withdraw(queue)
        announce(MERGE_LOOP_TOPIC)


def _refuse_circle(task: Task, task_ids: Collection[str]) -> None:
    # Waits pass between the attempts of a group, so these count as one task.
    grouped = Task.objects.filter(workspace=task.workspace_id, attempt_group__isnull=False)
    group = dict(grouped.values_list("pk", "attempt_group"))
    elsewhere = Wait.objects.filter(task__workspace=task.workspace_id, other__isnull=False).exclude(task=task)
    graph = defaultdict(set)
    for waiting, other in [*elsewhere.values_list("task", "other"), *((task.pk, key) for key in task_ids)]:
        graph[group.get(waiting, waiting)].add(group.get(other, other))
    try:
        TopologicalSorter(graph).prepare()
    except CycleError:
        raise Invalid(_("These tasks would wait for each other in a circle.")) from None


def copy_waits(task: Task, new: Task) -> None:
    """Make a new attempt wait for what this task still waits for."""
    rows = task.waits.filter(is_met=False).values("other_id", "title", "is_abandoned")
    if Wait.objects.bulk_create(Wait(task=new, **row) for row in rows):
        _save_is_waiting(new)


def pass_waits(task: Task, heir: Task) -> None:
    """Make those that wait for this attempt wait for another. Each keeps one open wait, so `is_waiting` stands."""
    waits = Wait.objects.filter(other=task, is_met=False)
    Wait.objects.filter(other=heir, task__in=waits.values("task")).delete()
    waits.update(other=heir, is_abandoned=False)


def _save_is_waiting(task: Task) -> None:
    task.write(is_waiting=task.waits.filter(is_met=False).exists())
    announce(workspace_topic(task.workspace_id))


def update_waits() -> None:
    """Mark waits as met once the awaited task is finished, or as abandoned once it is gone. It runs git."""
    open_waits = Wait.objects.filter(is_met=False)
    merged = Merge.objects.filter(task=OuterRef("pk"), merged_at__isnull=False)
    awaited = Task.objects.filter(pk__in=open_waits.values("other"))
    has_lost = Q(attempt_group__kept__isnull=False) & ~Q(attempt_group__kept=F("pk"))
    for task in awaited.filter(has_lost | Q(HAS_RIVALS, archived_at__isnull=False)):
        # Somebody has named an attempt that was out of the running already.
        with failing_alone("waits"), locked_workspace(task.workspace_id):
            if (heir := _heir_of(task)) and heir != task:
                pass_waits(task, heir)
                announce(workspace_topic(task.workspace_id))
    # Until one is kept, attempts are finished only together.
    unfinished = Task.objects.filter(Q(step__is_done=False) | Q(AT_WORK), archived_at=None)
    have_ended = Q(~Exists(unfinished.filter(attempt_group=OuterRef("attempt_group"))), attempt_group__kept=None)
    awaited = awaited.filter(~HAS_RIVALS | Q(attempt_group__kept=F("pk")) | have_ended)
    stuck = []
    for other in awaited.filter(Exists(merged) | Q(step__is_done=True), ~AT_WORK, files_locked_for=""):
        with failing_alone("waits"):
            holder = next(filter(_has_unmerged_work, [other, *_undecided_rivals(other)]), None)
            if holder is None:
                _update_each(open_waits.filter(other=other), is_met=True)
            # Elsewhere, changes show as ready for review. Only git knows of other work, such as a stray commit.
            elif holder.step.is_done or not diff_status_of(holder).file_count:
                stuck.append(holder.pk)
                set_condition(holder, UNMERGED, State.NEEDS_YOU, sentences.AWAITED_UNMERGED)
    for task in Task.objects.filter(conditions__kind=UNMERGED).exclude(pk__in=stuck):
        clear_condition(task, UNMERGED)
    gone = Q(other=None) | Q(other__archived_at__isnull=False)
    _update_each(open_waits.filter(gone, is_abandoned=False), is_abandoned=True)
    _update_each(open_waits.filter(~gone, is_abandoned=True), is_abandoned=False)


def _heir_of(task: Task) -> Task | None:
    """Return the attempt to wait for: the kept one, or an open one if that has been given up."""
    attempts = attempts_of(task)
    kept, still_open = attempts.filter(attempt_group__kept=F("pk")), attempts.filter(archived_at=None)
    choices = (kept.filter(IS_LANDING | Q(archived_at=None)), still_open.filter(pk=task.pk), still_open, kept)
    return next(filter(None, (each.first() for each in choices)), None)


def _undecided_rivals(task: Task) -> QuerySet[Task]:
    return attempts_of(task).filter(archived_at=None, attempt_group__kept=None).exclude(pk=task.pk)


def _has_unmerged_work(task: Task) -> bool:
    # A task that was merged on its forge can be done before the local base has its work.
    not_here = Task.objects.filter(pull_request__ended_early=True, pull_request__has_landed=False)
    return not_here.filter(pk=task.pk).exists() or bool(find_work(worktrees_of(task.pk)))


def _update_each(waits: QuerySet[Wait], **fields: bool) -> None:
    for task_id in list(dict.fromkeys(waits.order_by("task__created_at").values_list("task", flat=True))):
        with failing_alone("waits"), locked_queues(tasks=[task_id]) as queues:
            # Another runner may have been here first.
            for task in queues.locks.tasks.values() if waits.filter(task=task_id).update(**fields) else ():
                _save_is_waiting(task)
                if fields.get("is_abandoned") and not task.archived_at:
                    emit(Event.STUCK, task, ABANDONED)

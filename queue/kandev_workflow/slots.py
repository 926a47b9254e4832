"""A step that limits how many of its tasks run at once. The rest start in the column's order."""

from django.db.models import QuerySet

from kandev.core.errors import NotFound
from kandev.core.rounds import failing_alone
from kandev.core.wakeups import announce
from kandev_queue.queues import locked_queues
from kandev_sessions.locks import locked
from kandev_sessions.models import Session
from kandev_tasks.models import Step, Task
from kandev_tasks.workspaces import locked_workspace, workspace_topic

LINE = ("rank", "entered_at", "id")


def assign_slots() -> None:
    for step in Step.objects.filter(pk__in=Task.objects.exclude(slot="").values("step")):
        with failing_alone("slots"):
            while _assign_one(step):
                pass


def _assign_one(step: Step) -> bool:
    """Free the slots of idle tasks, and give one to the first task in line. Return whether a task was offered one."""
    tasks = Task.objects.filter(step=step)
    # Two runners would each see the same slot free.
    with locked_workspace(step.workspace_id):
        with_slots = list(tasks.filter(slot=Task.Slot.GRANTED).values_list("pk", flat=True))
        first = tasks.filter(slot=Task.Slot.WANTED).order_by(*LINE).values_list("pk", flat=True).first()
        with locked_queues(tasks=filter(None, [*with_slots, first])) as queues:
            for task in queues.locks.tasks.values():
                if task.slot == Task.Slot.GRANTED and not queues.busy(task):
                    task.write(slot="")
            if first is None or not _has_room(step, tasks):
                return False
            for task in queues.locks.tasks.values():
                # It may have left the step since it was picked.
                if (task.pk, task.step_id, task.slot) == (first, step.pk, Task.Slot.WANTED):
                    task.write(slot=Task.Slot.GRANTED)
    return True


def _has_room(step: Step, tasks: QuerySet[Task]) -> bool:
    most = Step.objects.filter(pk=step.pk).values_list("max_running", flat=True).first()
    # Count running sessions, not slots: some began before the limit was set, or by Send Now.
    return most is None or Session.objects.filter(task__in=tasks).exclude(state=Session.State.IDLE).count() < most


def place_task(task: Task, position: int) -> None:
    """Put the task at this position in its column, counted from 0. Tasks that enter later line up behind."""
    with locked_workspace(task.workspace_id):
        column = Task.objects.filter(step=task.step_id, archived_at=None)
        with locked(tasks=column.values_list("pk", flat=True)) as locks:
            line = [key for key in column.order_by(*LINE).values_list("pk", flat=True) if key in locks.tasks]
            if task.pk not in line:
                raise NotFound
            line.remove(task.pk)
            line.insert(min(position, len(line)), task.pk)
            Task.objects.bulk_update([Task(pk=key, rank=n - len(line)) for n, key in enumerate(line)], ["rank"], 200)
            announce(workspace_topic(task.workspace_id))

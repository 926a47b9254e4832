"""The issue or pull request that a task comes from. An app above this one reads them, and adds itself to `readers`."""

from collections.abc import Callable, Collection
from dataclasses import dataclass

from django.db.models import QuerySet
from django.utils.translation import gettext as _

from kandev.core.errors import Conflict, Invalid
from kandev.core.events import Event, emit
from kandev.core.stale_edits import version_of
from kandev.core.text import MAX_LONG_TEXT
from kandev.core.wakeups import announce
from kandev_queue.events import MERGE_LOOP_TOPIC
from kandev_queue.queues import Queues
from kandev_queue.turns import withdraw
from kandev_tasks.models import Task, Workspace
from kandev_tasks.workspaces import workspace_topic
from kandev_workflow.models import State
from kandev_workflow.status import statuses_of


class SourceTaken(Conflict):
    code = "source_taken"

    def __init__(self, holder: Task, address: str) -> None:
        text = _("The task “%(title)s” is open for %(address)s already.")
        super().__init__(text % {"title": holder.title, "address": address}, task_id=holder.pk)


@dataclass(frozen=True)
class Source:
    # In the one spelling that its forge gives it.
    address: str
    title: str
    # For an agent, with the forge's words quoted.
    description: str
    # For a pull request: where it merges, and the git remote and branch that it comes from.
    base_branch: str = ""
    remote: str = ""
    branch: str = ""
    # Is given the new task, in the transaction that creates it.
    on_creation: Callable[[Task], object] | None = None

    def described(self, words: str) -> str:
        """Return the description, followed by a person's own words."""
        if len(text := f"{self.description}\n\n{words}".strip()) > MAX_LONG_TEXT:
            raise Invalid(_("With the issue's text, the description would have more than 20,000 characters."))
        return text

    @property
    def version(self) -> str:
        return version_of([self.address, self.title, self.description])


# Each is given a workspace and an address, and returns None if that is not its to read.
readers: list[Callable[[Workspace, str], Source | None]] = []
# Each is given a task that is about to be unarchived, and raises `SourceTaken` if another has taken its place.
return_guards: list[Callable[[Task], None]] = []


def read_source(workspace: Workspace, address: str) -> Source:
    """Read what the address names. This calls the forge, so no transaction may be open."""
    if source := next(filter(None, (read(workspace, address) for read in readers)), None):
        return source
    raise Invalid(_("This is not the address of an issue or a pull request."))


def _holders(workspace_id: str) -> QuerySet[Task]:
    return Task.objects.filter(workspace=workspace_id, archived_at=None, holds_source=True).exclude(source="")


def open_tasks(workspace_id: str, addresses: Collection[str]) -> list[Task]:
    """List the tasks of these sources that are neither archived nor done."""
    tasks = _holders(workspace_id).filter(source__in=list(addresses)).in_bulk()
    return [tasks[key] for key, status in statuses_of(tasks).items() if status.state != State.DONE]


def open_task_for(workspace_id: str, address: str) -> Task | None:
    return next(iter(open_tasks(workspace_id, [address])), None)


def claim_source(workspace_id: str, address: str) -> None:
    """Make way for a task of this source, which one that is done gives up. The workspace must be locked."""
    if holder := open_task_for(workspace_id, address):
        raise SourceTaken(holder, address)
    _holders(workspace_id).filter(source=address).update(holds_source=False)


def pass_source(task: Task, heir: Task) -> None:
    """Let another attempt hold the task's issue. Both are locked."""
    if task.source and task.holds_source and not task.archived_at:
        task.write(holds_source=False)
        heir.write(holds_source=True)


def set_issue_hold(queues: Queues, task: Task, reason: Task.IssueHold | None) -> None:
    """Hold the locked task for a person, or let it go on. A turn that has been sent runs to its end."""
    if task.held_for == (reason or ""):
        return
    task.write(held_for=reason or "")
    if reason:
        for queue in queues.of(task):
            withdraw(queue)
        emit(Event.STUCK, task, reason.label)
    announce(workspace_topic(task.workspace_id), MERGE_LOOP_TOPIC)

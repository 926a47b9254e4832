"""A plan that waits for a person's word."""

from django.utils.translation import gettext_lazy as _

from kandev.core.errors import Conflict
from kandev.core.events import Event, tell
from kandev.core.wakeups import announce
from kandev_queue.models import Entry
from kandev_queue.prompts import Prompt, Sender
from kandev_queue.queues import Queue, locked_queue
from kandev_sessions.identity import SessionIdentity
from kandev_sessions.models import Message, Session
from kandev_tasks.loop_limit import person_acted
from kandev_tasks.models import Task
from kandev_tasks.workspaces import workspace_topic

APPROVAL = "The plan is approved. Carry it out."


class NoOpenPlan(Conflict):
    code = "no_open_plan"
    message = _("That plan has been answered, or the conversation has gone on since.")


def note_plan(queue: Queue, *, is_open: bool) -> None:
    """After each turn: ask for a person if it left a plan open, and stop asking if an earlier one did."""
    task = queue.task
    # A script that ran on the side has not answered the plan.
    if is_open or (task.attention == Task.Attention.PLAN and queue.session.abilities.converses):
        task.attention = Task.Attention.PLAN if is_open else ""
        task.save(update_fields=["attention"])
        announce(workspace_topic(task.workspace_id))
    if is_open:
        tell(Event.REVIEW, task, Task.Attention.PLAN.label)


def open_plan(task: Task, session: Session) -> Message | None:
    """The prompt whose plan waits for an answer in this session."""
    if task.attention != Task.Attention.PLAN:
        return None
    last = session.messages.filter(kind=Message.Kind.PROMPT, turn_generation__isnull=False).last()
    return last if last and last.data.get("await_approval") and last.status == "completed" else None


def approve_plan(identity: SessionIdentity, sender: Sender, turn_generation: int) -> Entry:
    """Have the agent carry out the plan of this turn, with the model that made it, even if Auto-run is off."""
    with locked_queue(identity) as queue:
        asked = open_plan(queue.task, queue.session)
        # A second click, or a tab that still shows an earlier plan.
        if asked is None or asked.turn_generation != turn_generation:
            raise NoOpenPlan
        person_acted(queue.task)
        planning = Prompt.of_message(asked, sender)
        entry = queue.insert(Prompt(sender, APPROVAL, model=planning.model, effort=planning.effort), first=True)
        if not queue.state.auto_run:
            queue.let_through(entry)
        return entry

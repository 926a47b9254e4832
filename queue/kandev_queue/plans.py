"""Plans that wait for a person's approval."""

from django.utils.translation import gettext_lazy as _

from kandev.core.errors import Conflict
from kandev.core.events import Event, emit
from kandev.core.wakeups import announce
from kandev_queue.models import Entry
from kandev_queue.prompts import WORKFLOW, Prompt, Sender
from kandev_queue.queues import locked_queue
from kandev_queue.session_queue import LIVE, Queue
from kandev_sessions.identity import SessionIdentity
from kandev_sessions.models import Message, Session
from kandev_tasks.models import Task
from kandev_tasks.resumption import resume_task
from kandev_tasks.workspaces import workspace_topic

APPROVAL = "The plan is approved. Carry it out."


class NoOpenPlan(Conflict):
    code = "no_open_plan"
    message = _("That plan has been answered, or the conversation has gone on since.")


class PlanAwaited(Conflict):
    code = "plan_awaited"
    message = _("That task waits for a person to approve its plan.")


def is_answered(queue: Queue) -> bool:
    """Say whether a queued prompt answers the plan already. A command such as /compact is no answer."""
    return any(not entry.prompt.is_command for entry in queue.waiting)


def update_plan_flag(queue: Queue, *, is_new: bool) -> bool:
    """Flag the task after a turn that made a plan, or clear the flag after its answer. Return whether it is set."""
    task = queue.task
    was_open = task.attention == Task.Attention.PLAN
    # A script, a reviewer's turn or a command such as /compact leaves the plan open.
    is_open = is_new or (was_open and (not queue.session.is_authoring_agent or bool(open_plan(task, queue.session))))
    if is_open != was_open:
        task.write(attention=Task.Attention.PLAN if is_open else "")
        announce(workspace_topic(task.workspace_id))
    if is_new:
        emit(Event.REVIEW, task, Task.Attention.PLAN.label)
    return is_open


def open_plan(task: Task, session: Session) -> Message | None:
    """Return the prompt whose plan waits for an answer in this session."""
    if task.attention != Task.Attention.PLAN:
        return None
    sent = session.messages.filter(kind=Message.Kind.PROMPT, turn_generation__isnull=False).reverse()
    last = next((message for message in sent.iterator(10) if not Prompt.of_message(message, WORKFLOW).is_command), None)
    return last if last and last.data.get("plan_mode") and last.status == "completed" else None


def require_no_plan(queue: Queue) -> None:
    """Refuse another agent's prompt while a plan is open or being made: it would run before a person saw the plan."""
    if (
        queue.task.attention == Task.Attention.PLAN
        or queue.entries.filter(state__in=LIVE, plan_mode=True).exists()
        or queue.session.messages.filter(
            turn_generation=queue.state.turn_generation, status="sent", data__plan_mode=True
        ).exists()
    ):
        raise PlanAwaited


def approve_plan(identity: SessionIdentity, sender: Sender, turn_generation: int) -> Entry:
    """Have the agent carry out the plan of this turn, with the model that made it, even if Auto-run is off."""
    with locked_queue(identity) as queue:
        asked = open_plan(queue.task, queue.session)
        # A second click, or a tab that still shows an earlier plan.
        if asked is None or not (asked.turn_generation or 0) <= turn_generation <= queue.state.turn_generation:
            raise NoOpenPlan
        resume_task(queue.task)
        planning = Prompt.of_message(asked, sender)
        entry = queue.insert(Prompt(sender, APPROVAL, model=planning.model, effort=planning.effort), first=True)
        if not queue.state.auto_run:
            queue.let_through(entry)
        return entry

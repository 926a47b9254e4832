"""Going on with another agent, as when one has hit its usage limit."""

from django.utils.translation import gettext as _

from kandev.core.errors import Invalid
from kandev_queue.prompts import Sender
from kandev_queue.queues import Queue, Queues, locked_queues
from kandev_queue.unfinished import queue_again, still_wanted
from kandev_sessions.models import Session
from kandev_tasks.loop_limit import person_acted
from kandev_tasks.models import AgentProfile, Task
from kandev_workflow.sessions import active_task, conversation, pass_to, queue_for, switch_to


def hand_over(task_id: str, agent: AgentProfile) -> Session:
    """A running turn finishes first. The new agent is briefed, and gets the unfinished prompt."""
    with locked_queues(tasks=[task_id]) as queues:
        task = active_task(queues, task_id)
        current = queues.current(task)
        if current and current.session.agent_id == agent.pk:
            raise Invalid(_("The task is already with this agent."))
        person_acted(task)
        leaving = conversation(queues, task)
        heir = pass_task(queues, task, agent)
        if leaving and heir_of(leaving) is heir:
            carry_unfinished(leaving, heir)
        return heir.session


def pass_task(queues: Queues, task: Task, agent: AgentProfile) -> Queue:
    current, leaving = queues.current(task), conversation(queues, task)
    heir = pass_to(queue_for(queues, task, agent))
    if not agent.abilities.converses:
        return heir
    if leaving and leaving is not heir:
        _stand_in(task, leaving.session.agent_id or "", agent.pk)
        task.briefing_for = heir.session.pk
        task.save(update_fields=["stand_ins", "briefing_for"])
    # A test that has yet to start must still run. The heir is current once the task leaves that step.
    if current and current.session.agent_id == task.step.agent_id and _has_script_to_run(current):
        switch_to(current)
    return heir


def heir_of(queue: Queue) -> Queue | None:
    """The session that has taken this one's place, by a hand-over."""
    heir = conversation(queue.queues, queue.task)
    return heir if heir and queue.task.stand_ins.get(queue.session.agent_id) == heir.session.agent_id else None


def carry_unfinished(leaving: Queue, heir: Queue) -> bool:
    message = still_wanted(leaving, heir)
    if message:
        queue_again(message, Sender(message.sender, message.account_id), leaving, heir)
    return message is not None


def _stand_in(task: Task, leaving_id: str, heir_id: str) -> None:
    replaced = {old: heir_id if new == leaving_id else new for old, new in task.stand_ins.items()}
    task.stand_ins = {old: new for old, new in (replaced | {leaving_id: heir_id}).items() if old != heir_id}


def _has_script_to_run(queue: Queue) -> bool:
    return not queue.session.abilities.converses and queue.waiting.exists()

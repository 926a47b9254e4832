"""Prompts from one task's agent to another's."""

from typing import Any

from django.utils.translation import gettext as _

from kandev.core.errors import Conflict, Invalid
from kandev_queue.admission import admit
from kandev_queue.errors import AgentsRefused
from kandev_queue.plans import require_no_plan
from kandev_queue.prompts import Prompt, Sender
from kandev_queue.queues import locked_queues
from kandev_sessions.identity import SessionIdentity
from kandev_tasks.loop_limit import count_agent_prompt
from kandev_tasks.models import Task
from kandev_workflow.sessions import active_task, author_queue


def send_prompt(caller: SessionIdentity, task_id: str, text: str) -> dict[str, Any]:
    """Queue a prompt for another task's agent. The caller has checked that the task is in its own workspace."""
    if task_id == caller.task_id:
        raise Invalid(_("That is your own task. Choose another."))
    with locked_queues(caller, tasks=[task_id]) as queues:
        task = active_task(queues, task_id)
        queue = author_queue(queues, task)
        if queue is None:
            raise AgentsRefused if queues.of(task) else Conflict(_("A person has yet to put an agent on that task."))
        require_no_plan(queue)
        if count_agent_prompt(task):
            return admit(queue.identity, Prompt(Sender.agent(caller.task_id), text))
    # Raised outside the transaction, so that the task's attention flag is committed.
    raise Conflict(Task.Attention.MESSAGE_LOOP.label)

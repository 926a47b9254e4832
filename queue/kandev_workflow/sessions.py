"""A task's sessions: starting one, finding the author's, and switching the current one."""

from django.db import IntegrityError, transaction
from django.utils.translation import gettext as _

from kandev.core.errors import Conflict
from kandev.core.text import new_id
from kandev_queue.errors import NotAnAuthor, TaskArchived
from kandev_queue.queues import Queues, locked_queue, locked_queues
from kandev_queue.session_queue import Queue
from kandev_queue.transfer import move_entries
from kandev_queue.turns import withdraw
from kandev_sessions.identity import SessionIdentity
from kandev_sessions.models import Session
from kandev_tasks.models import AgentProfile, Step, Task


def active_task(queues: Queues, task_id: str) -> Task:
    task = queues.task(task_id)
    if task.archived_at:
        raise TaskArchived
    return task


def start_session(task_id: str, agent: AgentProfile, session_id: str = "", *, current: bool = True) -> Session:
    """Create a session as an author. A task's first one is always current. The agent starts with its first prompt."""
    with locked_queues(tasks=[task_id]) as queues:
        queue = _create(queues, active_task(queues, task_id), agent, session_id)
        if current or not queues.current(queue.task):
            _switch_by_hand(queue)
        return queue.session


def make_current(identity: SessionIdentity) -> Session:
    with locked_queue(identity) as queue:
        if not queue.session.is_author:
            raise NotAnAuthor
        _switch_by_hand(queue)
        return queue.session


def agent_for(task: Task, step: Step) -> AgentProfile | None:
    """Return the step's author: the task's own agent, else the step's, or whom that handed over to. No reviewer."""
    if step.reviews:
        return None
    agent = (task.keeps_agent and step.names_author and task.agent) or step.agent
    stand_in = agent and task.stand_ins.get(agent.pk)
    return (stand_in and AgentProfile.objects.filter(pk=stand_in).first()) or agent


def get_or_create_queue(queues: Queues, task: Task, agent: AgentProfile) -> Queue:
    """Return the queue of the task's latest author session with this agent. Create the session if there is none."""
    own = [queue for queue in queues.authors(task) if queue.session.agent_id == agent.pk]
    return _last_current(own) or _create(queues, task, agent)


def author_queue(queues: Queues, task: Task) -> Queue | None:
    """Return the queue of the task's agent: of its author sessions other than Shell, the last to be current."""
    return _last_current([queue for queue in queues.of(task) if queue.session.is_authoring_agent])


def switch_with_prompts(queue: Queue) -> Queue:
    """Make this session current, and bring along the prompts that wait for the task's agent. None go to Shell."""
    previous = author_queue(queue.queues, queue.task)
    switch_to(queue)
    if previous and previous is not queue and queue.session.abilities.converses:
        move_entries(previous, queue)
    return queue


def _switch_by_hand(queue: Queue) -> None:
    """Switch to a session that a person chose. If its agent was handed over from, give that agent its steps back."""
    switch_to(queue)
    if queue.task.stand_ins.pop(queue.session.agent_id, None):
        queue.task.save(update_fields=["stand_ins"])


def switch_to(queue: Queue) -> None:
    previous = queue.queues.current(queue.task)
    if previous is queue:
        return
    if previous:
        withdraw(previous)
        previous.session.is_current = False
        previous.session.save(update_fields=["is_current"])
    queue.session.is_current, queue.session.ended_at = True, None
    queue.session.recency = 1 + max(each.session.recency for each in queue.queues.of(queue.task))
    queue.session.save(update_fields=["is_current", "ended_at", "recency"])


def _last_current(among: list[Queue]) -> Queue | None:
    return max(among, key=lambda queue: queue.session.recency, default=None)


def _create(queues: Queues, task: Task, agent: AgentProfile, session_id: str = "") -> Queue:
    try:
        with transaction.atomic():
            session = Session.objects.create(id=session_id or new_id(), kind=Session.Kind.AGENT, task=task, agent=agent)
    except IntegrityError:
        raise Conflict(_("A session with this id exists. Choose another id, or leave it out.")) from None
    queues.locks.sessions[session.pk] = session
    return queues[session.pk]

"""Handing a task over to another agent: first the switch of sessions, then the briefing that the new agent gets."""

from collections.abc import Iterable

from django.utils.translation import gettext as _

from kandev.core.errors import Invalid, Refusal
from kandev.core.terminal import plain
from kandev.core.text import fenced
from kandev_queue.prompts import Prompt, Sender
from kandev_queue.queues import Queues, locked_queues
from kandev_queue.removed_members import UNSENT
from kandev_queue.session_queue import Queue
from kandev_queue.unfinished import queue_again, retryable_prompt
from kandev_sessions.identity import SessionIdentity, SessionNotFound
from kandev_sessions.models import Message, Session
from kandev_tasks.models import AgentProfile, Task
from kandev_tasks.resumption import resume_task
from kandev_workflow.sessions import active_task, author_queue, get_or_create_queue, switch_to, switch_with_prompts
from kandev_worktrees.changes import changes_of

# Limits on the briefing.
TRANSCRIPT_CHARACTERS = 12_000


MESSAGE_CHARACTERS = 2000


MOST_MESSAGES = 100


MOST_FILES = 100


def hand_over(task_id: str, agent: AgentProfile) -> Session:
    """Hand the task, its queue and its unfinished prompt to this agent. A running turn finishes first."""
    with locked_queues(tasks=[task_id]) as queues:
        task = active_task(queues, task_id)
        current = queues.current(task)
        if current and current.session.agent_id == agent.pk:
            raise Invalid(_("The task is already with this agent."))
        resume_task(task)
        leaving = author_queue(queues, task)
        successor = replace_author(queues, task, agent)
        if leaving and successor_of(leaving) is successor:
            requeue_unfinished(leaving, successor)
        return successor.session


def replace_author(queues: Queues, task: Task, agent: AgentProfile) -> Queue:
    """Make this agent the task's author in place of the last, and mark it for a briefing. Return its queue."""
    current, leaving = queues.current(task), author_queue(queues, task)
    successor = switch_with_prompts(get_or_create_queue(queues, task, agent))
    if not agent.abilities.converses:
        return successor
    if leaving and leaving is not successor:
        _set_stand_in(task, leaving.session.agent_id or "", agent.pk)
        task.briefing_for = successor.session.pk
        task.save(update_fields=["stand_ins", "briefing_for"])
    # A test that has yet to start must still run. The new agent is current once the task leaves that step.
    if current and current.session.agent_id == task.step.agent_id and _has_script_to_run(current):
        switch_to(current)
    return successor


def successor_of(queue: Queue) -> Queue | None:
    """Return the queue of the session that replaced this one in a hand-over."""
    successor = author_queue(queue.queues, queue.task) if queue.session.is_author else None
    return (
        successor
        if successor and queue.task.stand_ins.get(queue.session.agent_id) == successor.session.agent_id
        else None
    )


def requeue_unfinished(leaving: Queue, successor: Queue) -> bool:
    """Queue the old agent's unfinished prompt for the new one. Return whether there was one."""
    message = retryable_prompt(leaving, successor)
    if message:
        prompt = Prompt.of_message(message, Sender(message.sender, message.account_id))
        queue_again(message, prompt, leaving, successor)
    return message is not None


def _set_stand_in(task: Task, leaving_id: str, successor_id: str) -> None:
    """Give the new agent the old one's steps, and those that the old one had itself taken over."""
    replaced = {old: successor_id if new == leaving_id else new for old, new in task.stand_ins.items()}
    task.stand_ins = {old: new for old, new in (replaced | {leaving_id: successor_id}).items() if old != successor_id}


def _has_script_to_run(queue: Queue) -> bool:
    return not queue.session.abilities.converses and queue.waiting.exists()


def briefing(identity: SessionIdentity) -> str:
    """Build the text that goes before the new agent's first prompt. It runs git, so call it outside any transaction."""
    task = Task.objects.select_related("workspace").filter(pk=identity.task_id).first()
    if task is None:
        raise SessionNotFound
    parts = [
        "You are taking this task over from another agent. Its work so far is in your folder.",
        f"Task: {task.source or task.title}",
        task.description,
    ]
    if transcript := _transcript(task, identity.session_id):
        parts += [
            "The latest of its conversation follows, for reference only. The read_conversation tool has all of it.",
            fenced(transcript),
        ]
    if files := _changed_files(task):
        parts += ["Files changed so far:", fenced(files)]
    return "\n\n".join([*filter(None, parts), "What to do now:"])


def _transcript(task: Task, own_session_id: str) -> str:
    """Quote the latest prompts and answers of the task's other authors, oldest first."""
    said = Message.objects.filter(session__task=task, kind__in=[Message.Kind.PROMPT, Message.Kind.ANSWER])
    said = said.filter(session__role=Session.Role.AUTHOR)
    said = said.exclude(session=own_session_id).exclude(status=UNSENT).select_related("session__agent")
    return "\n\n".join(reversed(_within_budget(map(_line, said.reverse()[:MOST_MESSAGES].iterator(10)))))


def _line(message: Message) -> str:
    text, half = plain(message.text).strip(), MESSAGE_CHARACTERS // 2
    if len(text) > MESSAGE_CHARACTERS:
        text = f"{text[:half]} […] {text[-half:]}"
    if message.kind == Message.Kind.ANSWER:
        return f"{message.session.agent}: {text}"
    return f"{message.sender} (prompt, {message.status}): {text}"


def _within_budget(lines: Iterable[str]) -> list[str]:
    kept, room = [], TRANSCRIPT_CHARACTERS
    for line in lines:
        if (room := room - len(line)) < 0:
            break
        kept.append(line)
    return kept


def _changed_files(task: Task) -> str:
    try:
        with changes_of(task) as changes:
            lines = [f"{file.status} {file.name[:200]}" for file in changes.files[:MOST_FILES]]
            more = changes.file_count - len(lines)
    except Refusal:
        # Outside git there is no list, and the prompt can do without.
        return ""
    return "\n".join([*lines, f"and {more} more"] if more else lines)

"""Going on with another agent, as when one has hit its usage limit."""

from collections.abc import Iterable

from django.utils.translation import gettext as _

from kandev.core.errors import Invalid, Refusal
from kandev.core.terminal import plain
from kandev.core.text import fenced
from kandev_queue.prompts import Sender
from kandev_queue.queues import Queue, Queues, locked_queues
from kandev_queue.removed_members import UNSENT
from kandev_queue.unfinished import queue_again, still_wanted
from kandev_sessions.identity import SessionIdentity, SessionNotFound
from kandev_sessions.models import Message, Session
from kandev_tasks.loop_limit import person_acted
from kandev_tasks.models import AgentProfile, Task
from kandev_workflow.sessions import active_task, conversation, pass_to, queue_for, switch_to
from kandev_worktrees.changes import changes_of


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
    heir = conversation(queue.queues, queue.task) if queue.session.is_author else None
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


ACCOUNT_CHARACTERS = 12_000


MESSAGE_CHARACTERS = 2000


MOST_MESSAGES = 100


MOST_FILES = 100


def briefing(identity: SessionIdentity) -> str:
    """It runs git, so call it outside any transaction."""
    task = Task.objects.select_related("workspace").filter(pk=identity.task_id).first()
    if task is None:
        raise SessionNotFound
    parts = [
        "You are taking this task over from another agent. Its work so far is in your folder.",
        f"Task: {task.title}",
        task.description,
    ]
    if account := _account(task, identity.session_id):
        parts += [
            "The latest of its conversation follows, for reference only. The read_conversation tool has all of it.",
            fenced(account),
        ]
    if files := _changed_files(task):
        parts += ["Files changed so far:", fenced(files)]
    return "\n\n".join([*filter(None, parts), "What to do now:"])


def _account(task: Task, own_session_id: str) -> str:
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
    kept, room = [], ACCOUNT_CHARACTERS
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
